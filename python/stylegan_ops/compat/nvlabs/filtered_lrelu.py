"""StyleGAN3's filtered leaky ReLU."""

from ...ops.filtered_lrelu import filtered_lrelu
from .upfirdn2d import _get_filter_size, _init, _parse_padding

__all__ = ["_get_filter_size", "_init", "_parse_padding", "filtered_lrelu"]
