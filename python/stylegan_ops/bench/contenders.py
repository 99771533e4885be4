"""The implementations that the benchmark compares."""

import functools
import importlib
from typing import Any, Callable, Dict

import torch
from torch import Tensor

import stylegan_ops

OURS, PLAIN, COMPILED = "ours", "plain", "compiled"
OPERATORS = ("bias_act", "upfirdn2d", "filtered_lrelu")

Contender = Callable[[str], Callable[..., Tensor]]  # from an operator's name to its function


def ours(op: str) -> Callable[..., Tensor]:
    function: Callable[..., Tensor] = getattr(stylegan_ops, op)
    return function


def plain(op: str) -> Callable[..., Tensor]:
    return functools.partial(ours(op), impl="ref")


def compiled(op: str) -> Callable[..., Tensor]:
    torch.compiler.reset()  # or it gives up after a few shapes
    return torch.compile(plain(op), dynamic=False, fullgraph=True)


def peer(name: str) -> Contender:
    """A module with the three functions, or with a submodule for each, like torch_utils.ops."""
    module = importlib.import_module(name)
    functions: Dict[str, Any] = {}
    for op in OPERATORS:
        found: Any = getattr(module, op, None) or importlib.import_module(f"{name}.{op}")
        functions[op] = found if callable(found) else getattr(found, op)
    return functions.__getitem__
