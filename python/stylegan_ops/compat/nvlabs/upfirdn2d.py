"""Resampling with a filter, and the private helpers that upstream's other modules borrow."""

from typing import Optional, Tuple

from torch import Tensor

from ...ops import arguments
from ...ops.filters import downsample2d, filter2d, setup_filter, upsample2d
from ...ops.upfirdn2d import upfirdn2d

__all__ = ["downsample2d", "filter2d", "setup_filter", "upfirdn2d", "upsample2d"]


def _init() -> bool:
    """Upstream compiles its plugin here. There is nothing to compile."""
    return True


def _parse_scaling(scaling: arguments.Scaling) -> Tuple[int, int]:
    """Return (x, y)."""
    return arguments.factors("scaling", scaling)


def _parse_padding(padding: arguments.Padding) -> Tuple[int, int, int, int]:
    """Return (x0, x1, y0, y1)."""
    return arguments.paddings(padding)


def _get_filter_size(f: Optional[Tensor]) -> Tuple[int, int]:
    """Return (width, height)."""
    width, height = (1, 1) if f is None else arguments.filter_size("f", f, f)
    return int(width), int(height)
