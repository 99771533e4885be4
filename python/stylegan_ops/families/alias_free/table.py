"""The operators of rosinality's alias-free-gan-pytorch."""

from ...recognition.replacement import Replacement

UPFIRDN2D = Replacement(
    "alias-free.upfirdn2d",
    "upfirdn2d(input, kernel, up, down, pad, flip_filter, gain)",
    plugin="upfirdn2d",
)
FILTERED_LRELU = Replacement(
    "alias-free.filtered_lrelu",
    "filtered_lrelu(x, bias, up_filter, down_filter, up, down, padding, negative_slope, clamp)",
    plugin="filtered_lrelu_plugin",
)
