"""The implementations that the benchmark compares."""

import functools
import importlib
from importlib.util import find_spec
from typing import Any, Callable, Dict, Optional

import torch
from torch import Tensor

import stylegan_ops

from ..ops import registry
from . import modulated

OURS, PLAIN, COMPILED, GROUPED, BARE = "ours", "plain", "compiled", "grouped", "bare-conv"

Function = Callable[..., Tensor]
Contender = Callable[[str], Optional[Function]]  # from an operator's name; None if it has none


def ours(op: str) -> Function:
    function: Function = getattr(stylegan_ops, op)
    return function


def plain(op: str) -> Function:
    return functools.partial(ours(op), impl="ref")


def compiled(op: str) -> Function:
    torch.compiler.reset()  # or it gives up after a few shapes
    return torch.compile(plain(op), dynamic=False, fullgraph=True)


BUILT_IN: Dict[str, Contender] = {
    PLAIN: plain,
    COMPILED: compiled,
    GROUPED: lambda op: modulated.grouped if op == modulated.OPERATOR else None,
    BARE: lambda op: modulated.bare if op == modulated.OPERATOR else None,
}


def peer(name: str) -> Contender:
    """A module with the operators' functions, or a submodule for each, like torch_utils.ops."""
    module = importlib.import_module(name)
    functions: Dict[str, Function] = {}
    for op in registry.OPERATORS:
        found: Any = getattr(module, op, None)
        if found is None and hasattr(module, "__path__") and find_spec(f"{name}.{op}"):
            found = importlib.import_module(f"{name}.{op}")
        if found is not None:
            functions[op] = found if callable(found) else getattr(found, op)
    if not functions:
        raise ImportError(f"it has none of {', '.join(registry.OPERATORS)}")
    return functions.get
