"""Lets `torch.fx.symbolic_trace` see a public function as one node."""

import sys
from typing import Any, Callable, Optional

from torch import Tensor

from . import torch_internals


def node_for(function: Callable[..., object], *arguments: object) -> Optional[Tensor]:
    """The proxy of `function(*arguments)` if torch.fx is tracing one of them, or else None."""
    if torch_internals.is_compiling() or "torch.fx" not in sys.modules:
        return None
    for argument in arguments:
        for item in argument if isinstance(argument, (list, tuple)) else (argument,):
            if isinstance(item, sys.modules["torch.fx"].Proxy):
                create: Callable[..., Tensor] = item.tracer.create_proxy  # which poses as one
                return create("call_function", function, _plain(arguments), {})
    return None


def _plain(value: Any) -> object:
    """A graph's code can't spell NumPy's scalars."""
    if isinstance(value, (list, tuple)):
        return tuple(map(_plain, value))
    return value.item() if type(value).__module__ == "numpy" else value
