"""Small calls of `upfirdn2d` for `doctor`, `bench` and the tests."""

from ..registry import Sample

_IMAGES = (2, 8, 24, 40)

SAMPLES = (
    Sample("blur", {"x": (1, 8, 9, 9), "f": (4, 4)}, {"padding": 1}),
    Sample("blur-even", {"x": _IMAGES, "f": (4, 4)}, {"padding": 1}),
    Sample("up2", {"x": _IMAGES, "f": (4, 4)}, {"up": 2, "padding": [2, 1, 2, 1]}),
    Sample("down2-sep12", {"x": _IMAGES, "f": (12,)}, {"down": 2, "padding": 5}),
    Sample("general", {"x": _IMAGES, "f": (3, 5)}, {"up": 3, "down": [2, 1]}),
)
