"""Small tensors that a rewrite brings with it. They live as long as its program, which is for ever:
a CUDA graph may hold their addresses."""

from typing import Sequence

import torch
from torch import Tensor

from ...ops import layout
from ...ops.torch_internals import find
from .graph import Node, Value

_inference_mode = find("inference_mode") or torch.set_grad_enabled


def _made(values: Value, dtype: torch.dtype, like: Node) -> Tensor:
    with _inference_mode(False):  # So that autograd may save it later.
        return torch.tensor(values, dtype=dtype, device=like.device)


def constant(values: Value, like: Node) -> Node:
    tensor = _made(values, layout.COMPUTE_DTYPES[like.dtype], like)
    return Node("constant", tensor.shape, [], tensor, tensor.dtype, tensor.device)


def positions(values: Sequence[int], like: Node) -> Tensor:
    """No node, since those are all floating-point."""
    return _made(values, torch.int64, like)
