from . import bias_act, upfirdn2d

PLUGIN = "filtered_lrelu_plugin", "filtered_lrelu.cu"


# fmt: off
def filtered_lrelu(x, fu=None, fd=None, b=None, up=1, down=1, padding=0, gain=2**0.5, slope=0.2,
                   clamp=None, flip_filter=False, impl="cuda"):
    x = upfirdn2d.upfirdn2d(bias_act.bias_act(x, b), fu, up, 1, padding, flip_filter, up * up)
    x = bias_act.bias_act(x, None, 1, "lrelu", slope, gain, clamp)
    return upfirdn2d.upfirdn2d(x, fd, 1, down, 0, flip_filter)
# fmt: on
