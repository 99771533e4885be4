"""The checked options of filtered_lrelu, and the sizes that follow from them."""

import math
from typing import NamedTuple, Sequence, Tuple

from .. import upfirdn2d
from ..upfirdn2d.spec import Filter


class Spec(NamedTuple):
    up: int
    down: int
    pad_x0: int
    pad_x1: int
    pad_y0: int
    pad_y1: int
    flip: bool
    gain: float
    slope: float
    clamp: float  # infinity for none
    sign_x: int  # where sample (0, 0) lies among the signs that READ_SIGNS reads
    sign_y: int


def sizes(spec: Spec, shape: Sequence[int], fu: Filter, fd: Filter) -> Tuple[Tuple[int, int], ...]:
    """Height and width of the result, and of the upsampled samples that it depends on."""
    up, down, x0, x1, y0, y1 = spec[:6]
    _, _, height, width = shape
    (up_x, up_y), (down_x, down_y) = upfirdn2d.taps(fu), upfirdn2d.taps(fd)
    last_y = (height * up + y0 + y1 - up_y - down_y + 1) // down
    last_x = (width * up + x0 + x1 - up_x - down_x + 1) // down
    return (last_y + 1, last_x + 1), (last_y * down + down_y, last_x * down + down_x)


def adjoint(
    spec: Spec, input_shape: Sequence[int], result_shape: Sequence[int], fu: Filter, fd: Filter
) -> Spec:
    """The gradient is the same operator with the resamplings exchanged, reading the signs."""
    up, down, x0, _, y0, _, flip, gain, slope, _, sign_x, sign_y = spec
    (up_x, up_y), (down_x, down_y) = upfirdn2d.taps(fu), upfirdn2d.taps(fd)
    _, _, height, width = input_shape
    _, _, out_height, out_width = result_shape
    return Spec(
        up=down,
        down=up,
        pad_x0=up_x + down_x - 2 - x0,
        pad_x1=width * up - out_width * down + x0 - up + 1,
        pad_y0=up_y + down_y - 2 - y0,
        pad_y1=height * up - out_height * down + y0 - up + 1,
        flip=not flip,
        gain=gain * up**2 / down**2,
        slope=slope,
        clamp=math.inf,
        sign_x=sign_x - (up_x - 1) + x0,
        sign_y=sign_y - (up_y - 1) + y0,
    )
