"""Small tensors that a rewrite brings with it. They live as long as its program, which is for ever:
a CUDA graph may hold their addresses."""

import torch

from ...ops import layout
from ...ops.torch_internals import find
from .graph import Node, Value

_inference_mode = find("inference_mode") or torch.set_grad_enabled


def constant(values: Value, like: Node) -> Node:
    with _inference_mode(False):  # So that autograd may save it later.
        tensor = torch.tensor(values, dtype=layout.COMPUTE_DTYPES[like.dtype], device=like.device)
    return Node("constant", tensor.shape, [], tensor, tensor.dtype, tensor.device)
