"""The checked options of upfirdn2d, and the sizes that follow from them."""

from typing import NamedTuple, Sequence, Tuple, Union

from torch import Tensor

from ...native.descriptions import Description
from .. import arguments

Filter = Union[Tensor, Description, None]


class Spec(NamedTuple):
    up_x: int
    up_y: int
    down_x: int
    down_y: int
    pad_x0: int
    pad_x1: int
    pad_y0: int
    pad_y1: int
    flip: bool
    gain: float


def taps(f: Filter) -> Tuple[int, int]:
    """The width and height of a checked filter, or of its description."""
    if f is None:
        return 1, 1
    shape = f.shape if isinstance(f, Description) else arguments.shape_of(f)
    return shape[-1], shape[0]


def result_size(spec: Spec, shape: Sequence[int], f: Filter) -> Tuple[int, int]:
    """The result's height and width, for an input of this shape."""
    up_x, up_y, down_x, down_y, x0, x1, y0, y1, _, _ = spec
    taps_x, taps_y = taps(f)
    return (
        (shape[2] * up_y + y0 + y1 - taps_y) // down_y + 1,
        (shape[3] * up_x + x0 + x1 - taps_x) // down_x + 1,
    )


def adjoint(spec: Spec, input_shape: Sequence[int], result_shape: Sequence[int], f: Filter) -> Spec:
    """The resampling that takes the result's gradient to the input's."""
    up_x, up_y, down_x, down_y, x0, _, y0, _, flip, gain = spec
    taps_x, taps_y = taps(f)
    x1 = input_shape[3] * up_x - result_shape[3] * down_x + x0 - up_x + 1
    y1 = input_shape[2] * up_y - result_shape[2] * down_y + y0 - up_y + 1
    x0, y0 = taps_x - 1 - x0, taps_y - 1 - y0
    return Spec(down_x, down_y, up_x, up_y, x0, x1, y0, y1, not flip, gain)
