"""Our operators in the signatures of rosinality's `op` package and its copies."""

from types import FunctionType, ModuleType
from typing import Optional, Sequence

from torch import Tensor

from ...compat import rosinality
from ...ops.upfirdn2d import upfirdn2d
from ..common.family import Function
from ..common.fusing import editable
from ..nvlabs.operators import promotes_on_cpu

#: The only slope on which all copies agree: the CPU path of many ignores the one that is given.
USUAL_SLOPE = 0.2


def fused_act(module: ModuleType, original: FunctionType) -> Function:
    if not {"leaky_relu", "bias_leakyrelu_ref"} & set(original.__code__.co_names):
        return rosinality.fused_leaky_relu  # It has no path of its own for the CPU.

    def function(x: Tensor, bias: Optional[Tensor], slope: float, scale: float) -> Tensor:
        if not isinstance(x, Tensor) or x.is_cuda:
            return rosinality.fused_leaky_relu(x, bias, slope, scale)
        if slope != USUAL_SLOPE or promotes_on_cpu(x, bias):
            y: Tensor = original(x, bias, slope, scale)
            return y
        return editable(rosinality.fused_leaky_relu(x, bias, slope, scale))

    return function


def gpen_fused_act(module: ModuleType, original: Function) -> Function:
    """GPEN's string chooses between the kernel and plain PyTorch, whatever x's device."""

    def function(x: Tensor, bias: Tensor, slope: float, scale: float, device: str) -> Tensor:
        if not isinstance(x, Tensor) or (bias is not None and bias.dtype != x.dtype):
            return original(x, bias, slope, scale, device)
        return editable(rosinality.fused_leaky_relu(x, bias, slope, scale), device == "cpu")

    return function


def anycost_fused_act(x: Tensor, bias: Tensor, slope: float, scale: float) -> Tensor:
    """Anycost GAN runs a layer on its first channels alone."""
    return rosinality.fused_leaky_relu(x, bias[: x.shape[1]], slope, scale)


def early_upfirdn2d(x: Tensor, kernel: Tensor, up: int, down: int, pad: Sequence[int]) -> Tensor:
    """Early copies read two paddings, however many they are given."""
    return upfirdn2d(x, kernel, up, down, (pad[0], pad[1], pad[0], pad[1])).contiguous()


def anycost_upfirdn2d(module: ModuleType, original: Function) -> Function:
    """Its path for the CPU is in another file, and does not flip the filter."""

    def function(x: Tensor, kernel: Tensor, up: int, down: int, pad: Sequence[int]) -> Tensor:
        is_ours = isinstance(x, Tensor) and x.is_cuda
        return (early_upfirdn2d if is_ours else original)(x, kernel, up, down, pad)

    return function


def gpen_upfirdn2d(
    x: Tensor, kernel: Tensor, up: int, down: int, pad: Sequence[int], device: str
) -> Tensor:
    return early_upfirdn2d(x, kernel, up, down, pad)
