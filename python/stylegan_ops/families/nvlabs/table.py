"""NVlabs' torch_utils and augmentation, which StyleGAN2-ADA and StyleGAN3 share."""

from ...recognition.replacement import Replacement
from ..common.family import MODES


def _helper(function: str, sign: str = "") -> Replacement:
    return Replacement(f"nvlabs.{function}", function, sign=sign, is_helper=True)


ASSERT_SHAPE = _helper("assert_shape")  # It reaches `suppress_tracer_warnings` too.
PROFILED_FUNCTION = _helper("profiled_function")
CONSTANT = _helper("constant", sign="_constant_cache")

ON_MISC = {
    "misc.assert_shape": [ASSERT_SHAPE],
    "misc.profiled_function": [PROFILED_FUNCTION],
}

#: What a conv2d_gradfix module asks to choose between torch's convolution and its own.
GRADFIX_SWITCHES = (
    *("enabled", "weight_gradients_disabled", "digit_version", "is_rocm_pytorch"),
    MODES,
)
CONV2D_SIGNATURE = "conv2d(input, weight, bias, stride, padding, dilation, groups)"
CONV_TRANSPOSE2D_SIGNATURE = (
    "conv_transpose2d(input, weight, bias, stride, padding, output_padding, groups, dilation)"
)

CONV2D = Replacement(
    "nvlabs.conv2d", CONV2D_SIGNATURE, sign="_should_use_custom_op", ignores=GRADFIX_SWITCHES
)
CONV_TRANSPOSE2D = Replacement(
    "nvlabs.conv_transpose2d",
    CONV_TRANSPOSE2D_SIGNATURE,
    sign="_should_use_custom_op",
    ignores=GRADFIX_SWITCHES,
)

ON_CONV2D = {"conv2d_gradfix.conv2d": [CONV2D]}

_BIAS_ACT = "bias_act(x, b, dim, act, alpha, gain, clamp, impl)"
BIAS_ACT = Replacement("nvlabs.bias_act", _BIAS_ACT, ON_MISC, "bias_act_plugin")
IMAGINAIRE_BIAS_ACT = Replacement("imaginaire.bias_act", "_" + _BIAS_ACT, plugin="bias_act_plugin")

ON_BIAS_ACT = {"bias_act.bias_act": [BIAS_ACT]}

_FILTERING = "padding, flip_filter, gain, impl)"
UPFIRDN2D = Replacement(
    "nvlabs.upfirdn2d",
    "upfirdn2d(x, f, up, down, " + _FILTERING,
    {**ON_MISC, **ON_CONV2D},
    "upfirdn2d_plugin",
)

_ON_OWN_UPFIRDN2D = {"upfirdn2d": [UPFIRDN2D]}
_ON_UPFIRDN2D = {"upfirdn2d.upfirdn2d": [UPFIRDN2D]}

FILTER2D = Replacement("nvlabs.filter2d", "filter2d(x, f, " + _FILTERING, _ON_OWN_UPFIRDN2D)
UPSAMPLE2D = Replacement(
    "nvlabs.upsample2d", "upsample2d(x, f, up, " + _FILTERING, _ON_OWN_UPFIRDN2D
)
DOWNSAMPLE2D = Replacement(
    "nvlabs.downsample2d", "downsample2d(x, f, down, " + _FILTERING, _ON_OWN_UPFIRDN2D
)
FILTERED_LRELU = Replacement(
    "nvlabs.filtered_lrelu",
    "filtered_lrelu(x, fu, fd, b, up, down, padding, gain, slope, clamp, flip_filter, impl)",
    {**_ON_UPFIRDN2D, **ON_BIAS_ACT},
    "filtered_lrelu_plugin",
)
CONV2D_RESAMPLE = Replacement(
    "nvlabs.conv2d_resample",
    "conv2d_resample(x, w, f, up, down, padding, groups, flip_weight, flip_filter)",
    {**_ON_UPFIRDN2D, **ON_CONV2D, "conv2d_gradfix.conv_transpose2d": [CONV_TRANSPOSE2D]},
)
FMA = Replacement("nvlabs.fma", "fma(a, b, c)")

AUGMENT_PIPE = Replacement(
    "nvlabs.AugmentPipe",
    "AugmentPipe.forward",
    {"misc.constant": [CONSTANT]},
    # Ours calls the first three too, and leaves filtering, with its convolution, to the original.
    ignores=(
        *("upfirdn2d.upsample2d", "upfirdn2d.downsample2d", "grid_sample_gradfix.grid_sample"),
        "conv2d_gradfix.conv2d",
    ),
)
