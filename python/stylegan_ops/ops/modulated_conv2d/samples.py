"""Small calls of `modulated_conv2d` for `doctor`, `bench` and the tests."""

from ..registry import Sample

_IMAGES = {"x": (2, 32, 16, 24), "styles": (2, 32)}

SAMPLES = (
    Sample(
        "modulated",
        {
            "x": (1, 16, 8, 8),
            "weight": (16, 16, 3, 3),
            "styles": (1, 16),
            "b": (16,),
            "noise": (8, 8),
        },
        {"padding": 1, "act": "lrelu", "clamp": 256},
        rounds_before_kink=True,
    ),
    Sample(
        "up2",
        dict(_IMAGES, weight=(16, 32, 3, 3), b=(16,), noise=(32, 48), f=(4, 4)),
        {"up": 2, "padding": 1, "flip_weight": False, "act": "lrelu"},
        rounds_before_kink=True,
    ),
    Sample("torgb", dict(_IMAGES, weight=(3, 32, 1, 1), b=(3,)), {"demodulate": False}),
    Sample("general", dict(_IMAGES, weight=(5, 32, 2, 3), f=(4, 4)), {"down": 2, "padding": 1}),
)
