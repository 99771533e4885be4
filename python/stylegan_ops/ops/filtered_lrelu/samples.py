"""Small calls of `filtered_lrelu` for `doctor`, `bench` and the tests."""

from ..registry import Sample

_IMAGES = (2, 8, 24, 40)

SAMPLES = (
    Sample(
        "flrelu-up2",
        {"x": (1, 2, 10, 10), "fu": (12,), "fd": (12,), "b": (2,)},
        {"up": 2, "down": 2, "padding": [9, 8, 9, 8], "clamp": 256},
        rounds_before_kink=True,
    ),
    Sample(
        "flrelu-up4-radial",
        {"x": _IMAGES, "fu": (24,), "fd": (12, 12), "b": (8,)},
        {"up": 4, "down": 2, "padding": -6},
        rounds_before_kink=True,
    ),
    Sample("general", {"x": _IMAGES, "fu": (5,), "fd": (2, 3)}, {"up": 3}, rounds_before_kink=True),
)
