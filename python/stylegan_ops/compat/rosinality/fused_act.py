"""A bias, a leaky ReLU and a scale in one pass."""

from typing import Optional

import torch
from torch import Tensor

from ...ops import arguments, bias_act, symbolic

__all__ = ["FusedLeakyReLU", "fused_leaky_relu"]


def fused_leaky_relu(
    input: Tensor, bias: Optional[Tensor] = None, negative_slope: float = 0.2, scale: float = 2**0.5
) -> Tensor:
    """Return `scale * leaky_relu(input + bias)`, contiguous. The bias lies along axis 1."""
    if not isinstance(input, Tensor) or input.is_sparse:
        node: Optional[Tensor] = symbolic.node_for(
            fused_leaky_relu, input, bias, negative_slope, scale
        )
        if node is not None:
            return node
        arguments.check_tensor("input", input)
    return bias_act.apply(
        input.contiguous(), bias, 1, "lrelu", negative_slope, scale, None, "cuda", False
    )


class FusedLeakyReLU(torch.nn.Module):
    """`fused_leaky_relu` with a learnt bias of `channel` values, which starts at zero."""

    def __init__(
        self, channel: int, bias: bool = True, negative_slope: float = 0.2, scale: float = 2**0.5
    ) -> None:
        super().__init__()
        if isinstance(bias, float):
            raise TypeError(
                f"bias must be True or False, got {bias!r}. Older copies of FusedLeakyReLU take "
                f"the slope in this place: write negative_slope={bias!r}"
            )
        self.bias = torch.nn.Parameter(torch.zeros(channel)) if bias else None
        self.negative_slope = negative_slope
        self.scale = scale

    def forward(self, input: Tensor) -> Tensor:
        return fused_leaky_relu(input, self.bias, self.negative_slope, self.scale)
