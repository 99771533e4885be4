import contextlib

with contextlib.suppress(ImportError):
    from . import fused_act_ext


def fused_leaky_relu(input, bias, negative_slope=0.2, scale=1):
    """Without a gradient."""
    return fused_act_ext.fused_bias_act(input, bias, bias[:0], 3, 0, negative_slope, scale)
