"""upfirdn2d with rosinality's way of writing the padding."""

from typing import Sequence

from torch import Tensor

from ...ops import upfirdn2d as _operator
from ...ops.arguments import Scaling

__all__ = ["upfirdn2d"]


def upfirdn2d(
    input: Tensor, kernel: Tensor, up: Scaling = 1, down: Scaling = 1, pad: Sequence[int] = (0, 0)
) -> Tensor:
    """Upsample, pad, convolve with `kernel` and downsample; the result is contiguous.

    `pad` is `(x0, x1, y0, y1)`, or `(before, after)` for both axes.
    """
    return _operator.upfirdn2d(input, kernel, up, down, four_sides(pad)).contiguous()


def four_sides(pad: Sequence[int]) -> Sequence[int]:
    if not hasattr(pad, "__len__") or len(pad) not in (2, 4):
        raise ValueError(f"pad must be (before, after) or (x0, x1, y0, y1), got {pad!r}")
    return (pad[0], pad[1], pad[0], pad[1]) if len(pad) == 2 else tuple(pad)
