"""StyleGAN's operators for PyTorch, with prebuilt CUDA and CPU kernels."""

from typing import Any

from .native import record as _record
from .ops.bias_act import bias_act
from .ops.conv2d_resample import conv2d_resample
from .ops.filtered_lrelu import filtered_lrelu
from .ops.filters import downsample2d, filter2d, setup_filter, upsample2d
from .ops.upfirdn2d import upfirdn2d

__all__ = [
    "__version__",
    "bias_act",
    "conv2d_resample",
    "downsample2d",
    "filter2d",
    "filtered_lrelu",
    "install",
    "setup_filter",
    "upfirdn2d",
    "upsample2d",
]

__version__ = _record.version()


def install(**options: Any) -> None:
    """Make StyleGAN repositories in this process use our kernels instead of compiling theirs."""
    from . import dropin

    dropin.install(**options)
