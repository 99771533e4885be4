"""Gives the result of a plan its autograd history."""

from typing import Any, Callable, Optional, Tuple

import torch
from torch import Tensor

from . import torch_internals

Backward = Callable[..., Tuple[Optional[Tensor], ...]]


def make_apply(name: str, save: Callable[..., None], backward: Backward) -> Callable[..., Any]:
    """A function of `(*tensors, plan)`. `save` and `backward` are those of a `Primitive`."""

    def forward(ctx: Any, *operands: Any) -> Any:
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
