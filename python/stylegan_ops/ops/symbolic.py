"""Lets `torch.fx.symbolic_trace` see a public function as one node."""

import sys
from typing import Any, Callable

from . import torch_internals


def node_for(function: Callable[..., Any], *arguments: Any) -> Any:
    """The proxy of `function(*arguments)` if torch.fx is tracing one of them, or else None."""
    if torch_internals.is_compiling() or "torch.fx" not in sys.modules:
        return None
    for argument in arguments:
        for item in argument if isinstance(argument, (list, tuple)) else (argument,):
            if isinstance(item, sys.modules["torch.fx"].Proxy):
                return item.tracer.create_proxy("call_function", function, _plain(arguments), {})
    return None


def _plain(value: Any) -> Any:
    """A graph's code can't spell NumPy's scalars."""
    if isinstance(value, (list, tuple)):
        return tuple(map(_plain, value))
    return value.item() if type(value).__module__ == "numpy" else value
