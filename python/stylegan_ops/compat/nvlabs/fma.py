"""A fused multiply-add."""

import torch
from torch import Tensor

__all__ = ["fma"]


def fma(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """Return `a * b + c`, with broadcasting."""
    return torch.addcmul(c, a, b)
