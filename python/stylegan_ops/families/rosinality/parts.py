"""The submodules round a convolution, in the terms of our operator.

Here the blur and the activation are modules of their own. They are fused into the convolution only
while they can be skipped; otherwise each is called as before.
"""

from typing import NamedTuple, Optional, Tuple, Union

from torch import Tensor

from ...ops import torch_internals as internals
from ...ops.arguments import shape_of
from ..common.checks import NUMBERS, are_ordinary, can_skip, is_planar
from . import table
from .attributes import Blur, FusedLeakyReLU
from .operators import USUAL_SLOPE


class Resampling(NamedTuple):
    """A layer's blur, stride and padding, as `conv2d_resample` takes them."""

    f: Optional[Tensor]
    up: int
    down: int
    padding: Union[int, Tuple[int, ...]]


class Epilogue(NamedTuple):
    b: Optional[Tensor] = None
    act: str = "linear"
    alpha: Optional[float] = None
    gain: float = 1.0


NO_EPILOGUE = Epilogue()


def suits(x: Tensor, weight: Tensor, scale: float) -> bool:
    """Whether the original's result has the dtype and memory format that ours has."""
    return (
        are_ordinary((x, weight))
        and isinstance(scale, NUMBERS)
        and x.is_contiguous()
        and is_planar(weight)
        and (x.dtype == weight.dtype or internals.is_autocast_on(x))
    )


def padded(padding: int) -> Optional[Resampling]:
    """For a convolution without a blur. torch's pair of paddings is (y, x), and ours (x, y)."""
    return Resampling(None, 1, 1, padding) if type(padding) is int else None


def blurred(blur: Blur, up: int, down: int, weight: Tensor) -> Optional[Resampling]:
    """For a blur after a transposed convolution or before a strided one. None if it must run."""
    if not can_skip(blur, table.BLUR):
        return None
    f, pad = blur.kernel, blur.pad
    shape, (height, width) = shape_of(f), shape_of(weight)[-2:]
    if len(shape) != 2 or shape[0] != shape[1] or len(pad) != 2 or height != width:
        return None
    before, after = pad[0] - (shape[0] - 1) // 2, pad[1] - (shape[0] - 2) // 2
    if up == 2:
        before, after = before + width - 2, after + width - 2
    return Resampling(f, up, down, before if before == after else (before, after) * 2)


def activation(layer: FusedLeakyReLU, x: Tensor) -> Optional[Epilogue]:
    """None if it must run."""
    if not can_skip(layer, table.FUSED_LEAKY_RELU):
        return None
    b, slope = layer.bias, layer.negative_slope
    if not (x.is_cuda or slope == USUAL_SLOPE) or (b is not None and b.dtype != x.dtype):
        return None
    return Epilogue(b, "lrelu", slope, layer.scale)
