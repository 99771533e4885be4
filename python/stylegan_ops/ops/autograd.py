"""Gives the result of a plan its autograd history."""

from typing import Any, Callable, Optional, Sequence, Tuple

import torch
from torch import Tensor

from . import torch_internals
from .plans import Result, Run

# A node of autograd's, with whatever attributes its forward pass set. torch has no type for it.
Context = Any
Backward = Callable[..., Tuple[Optional[Tensor], ...]]


def is_recorded(tensors: Sequence[Optional[Tensor]]) -> bool:
    """Whether autograd will save tensors for a call on these, and no graph is being made of it."""
    return (
        torch.is_grad_enabled()
        and not (torch_internals.is_compiling() or torch_internals.is_tracing())
        and any(tensor is not None and tensor.requires_grad for tensor in tensors)
    )


def make_apply(name: str, save: Callable[..., None], backward: Backward) -> Run:
    """A function of `(*tensors, plan)`. `save` and `backward` are those of a `Primitive`."""

    def forward(ctx: Context, *operands: Any) -> Result:
        tensors, (spec, run, _) = operands[:-1], operands[-1]
        ctx.spec = spec
        result = run(*tensors)
        save(ctx, result, spec, *tensors)
        return result

    methods = {
        "forward": staticmethod(forward),
        "backward": staticmethod(lambda ctx, *gradients: (*backward(ctx, *gradients), None)),
    }
    title = name.title().replace("_", "")
    return torch_internals.direct_apply(type(title, (torch.autograd.Function,), methods))
