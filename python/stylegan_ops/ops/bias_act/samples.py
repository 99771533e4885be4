"""Small calls of `bias_act` for `doctor`, `bench` and the tests."""

from ..registry import Sample

SAMPLES = (
    Sample("bias_act", {"x": (1, 8, 8, 8), "b": (8,)}, {"act": "lrelu"}),
    Sample("clamped", {"x": (2, 8, 24, 40), "b": (8,)}, {"act": "lrelu", "clamp": 256}),
    Sample("curved", {"x": (2, 8, 24, 40), "b": (40,)}, {"dim": 3, "act": "swish"}),
)
