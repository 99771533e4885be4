"""Our operators in the signatures of alias-free-gan-pytorch."""

from types import ModuleType
from typing import Optional, Sequence

from torch import Tensor

from ...compat.rosinality.upfirdn2d import four_sides
from ...ops.arguments import Padding, Scaling
from ...ops.filtered_lrelu import filtered_lrelu as _filtered_lrelu
from ...ops.upfirdn2d import upfirdn2d as _upfirdn2d
from ..common.family import Function
from ..common.fusing import with_kink
from ..rosinality.operators import USUAL_SLOPE


def upfirdn2d(
    input: Tensor,
    kernel: Tensor,
    up: Scaling,
    down: Scaling,
    pad: Sequence[int],
    flip_filter: bool,
    gain: float,
) -> Tensor:
    return _upfirdn2d(input, kernel, up, down, four_sides(pad), flip_filter, gain).contiguous()


def filtered_lrelu(module: ModuleType, original: Function) -> Function:
    """On the CPU it calls `fused_leaky_relu`, which there has only the usual slope."""

    def function(
        x: Tensor,
        bias: Optional[Tensor],
        up_filter: Optional[Tensor],
        down_filter: Optional[Tensor],
        up: int,
        down: int,
        padding: Padding,
        slope: float,
        clamp: Optional[float],
    ) -> Tensor:
        if slope != USUAL_SLOPE and not x.is_cuda:
            return original(x, bias, up_filter, down_filter, up, down, padding, slope, clamp)
        options = up, down, padding, 2**0.5, slope, clamp
        return with_kink(_filtered_lrelu(x, up_filter, down_filter, bias, *options))

    return function
