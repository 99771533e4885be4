"""The entry points of rosinality's `upfirdn2d` and of NVlabs' `upfirdn2d_plugin`."""

from typing import Any

from torch import Tensor

from ...ops import arguments
from ...ops import upfirdn2d as _operator


def upfirdn2d(
    x: Tensor,
    f: Tensor,
    upx: int,
    upy: int,
    downx: int,
    downy: int,
    padx0: int,
    padx1: int,
    pady0: int,
    pady1: int,
    flip: bool = False,
    gain: float = 1,
) -> Tensor:
    """Resample [N, C, H, W] with a filter of rank 2, keeping the memory format."""
    arguments.check_tensor("the filter", f)
    if f.dim() != 2:
        raise ValueError(f"the filter must have rank 2, got shape {list(f.shape)}")
    padding = (padx0, padx1, pady0, pady1)
    return _operator.upfirdn2d(x, f, (upx, upy), (downx, downy), padding, flip, gain)


def major_minor(input: Tensor, *rest: Any) -> Tensor:
    """The same on [major, H, W, minor], with a contiguous result."""
    arguments.check_tensor("input", input)
    if input.dim() != 4:
        raise ValueError(f"input must have shape [major, H, W, minor], got {list(input.shape)}")
    if input.shape[3] == 1:  # As it always is. A channel stride of 1 would look channels-last.
        return upfirdn2d(input[:, None, :, :, 0], *rest)[:, 0, :, :, None].contiguous()
    return upfirdn2d(input.permute(0, 3, 1, 2), *rest).permute(0, 2, 3, 1).contiguous()
