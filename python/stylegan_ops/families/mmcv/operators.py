"""Our operators in mmcv's signatures."""

from types import ModuleType
from typing import Optional

from torch import Tensor

from ...ops.arguments import Padding, Scaling
from ...ops.filtered_lrelu import filtered_lrelu as _filtered_lrelu
from ...ops.upfirdn2d import upfirdn2d as _upfirdn2d
from ..common.family import Function
from ..common.fusing import with_kink
from ..nvlabs import operators as nvlabs


def upfirdn2d(
    input: Tensor,
    filter: Optional[Tensor],
    up: Scaling,
    down: Scaling,
    padding: Padding,
    flip_filter: bool,
    gain: float,
    use_custom_op: bool,
) -> Tensor:
    impl = "cuda" if use_custom_op else "ref"
    return _upfirdn2d(input, filter, up, down, padding, flip_filter, gain, impl)


def filtered_lrelu(
    input: Tensor,
    filter_up: Optional[Tensor],
    filter_down: Optional[Tensor],
    bias: Optional[Tensor],
    up: int,
    down: int,
    padding: Padding,
    gain: float,
    slope: float,
    clamp: Optional[float],
    flip_filter: bool,
    use_custom_op: bool,
) -> Tensor:
    options = gain, slope, clamp, flip_filter, "cuda" if use_custom_op else "ref"
    y = _filtered_lrelu(input, filter_up, filter_down, bias, up, down, padding, *options)
    return with_kink(y)


def bias_act(module: ModuleType, original: Function) -> Function:
    ours = nvlabs.bias_act(module, lambda *args: original(*args[:-1], args[-1] == "cuda"))

    def function(
        input: Tensor,
        bias: Optional[Tensor],
        dim: int,
        act: str,
        alpha: Optional[float],
        gain: Optional[float],
        clamp: Optional[float],
        use_custom_op: bool,
    ) -> Tensor:
        return ours(input, bias, dim, act, alpha, gain, clamp, "cuda" if use_custom_op else "ref")

    return function
