"""mmcv's operators. Their plugin is mmcv's own compiled part, which needs no verdict."""

from ...recognition.replacement import Replacement

FUSED_ACT = Replacement(
    "mmcv.fused_act", "fused_bias_leakyrelu(input, bias, negative_slope, scale)"
)
BIAS_ACT = Replacement(
    "mmcv.bias_act",
    "bias_act(input, bias, dim, act, alpha, gain, clamp, use_custom_op)",
    sign="load_ext",
)
UPFIRDN2D = Replacement(
    "mmcv.upfirdn2d",
    "upfirdn2d(input, filter, up, down, padding, flip_filter, gain, use_custom_op)",
    sign="load_ext",
    ignores=("conv2d",),  # Only its plain path calls this, a switch before torch's convolution.
)
FILTERED_LRELU = Replacement(
    "mmcv.filtered_lrelu",
    "filtered_lrelu(input, filter_up, filter_down, bias, up, down, padding, gain, slope, clamp,"
    " flip_filter, use_custom_op)",
    {"upfirdn2d": [UPFIRDN2D], "bias_act": [BIAS_ACT]},
    sign="load_ext",
)
