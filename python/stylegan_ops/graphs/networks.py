"""The drop-in's `--graphs`: replays recognised generators, as `layers/table.py` lists them."""

import functools
from types import ModuleType
from typing import Any, Callable, List, Optional

import torch
from torch.nn import Module

from .. import settings
from ..dropin.rebinding import RECOGNISED
from ..layers.rosinality_generator import generator
from ..ops import torch_internals as internals
from . import replayer
from .errors import NotCapturable

_CONTAINERS = (Module, torch.nn.Sequential, torch.nn.ModuleList, torch.nn.Identity)
_OPERATOR_MODULES = ("bias_act", "conv2d_gradfix", "conv2d_resample", "filtered_lrelu", "upfirdn2d")


def _review(source: ModuleType, network: Module) -> List[Any]:
    """Nobody has vouched for a layer that we don't know: it may print, count or read a global.

    Returns the repository's functions and activations, which a program may patch at any time.
    """
    for name, layer in network.named_modules():
        is_known = type(layer).forward in RECOGNISED or type(layer) in _CONTAINERS
        if layer is not network and (not is_known or "forward" in vars(layer)):
            raise NotCapturable(f"its layer {name} ({type(layer).__name__}) is not recognised")
    operators = [vars(source).get(name) for name in _OPERATOR_MODULES]
    modules = [source, *(each for each in operators if isinstance(each, ModuleType))]
    return [*modules, getattr(operators[0], "activation_funcs", None)]


def network(module: ModuleType, original: Callable[..., Any]) -> Optional[Callable[..., Any]]:
    if not settings.graphs():
        return None
    review = functools.partial(_review, module)

    def forward(self: Module, *args: Any, **kwargs: Any) -> Any:
        return replayer.call(self, original, args, kwargs, review)

    return forward


def rosinality_generator(module: ModuleType, original: Callable[..., Any]) -> Callable[..., Any]:
    """This one is replaced without `--graphs` too."""
    eager, review = generator(module, original), functools.partial(_review, module)

    def forward(self: Module, *args: Any, **kwargs: Any) -> Any:
        if internals.is_compiling() or not settings.graphs():
            return eager(self, *args, **kwargs)
        return replayer.call(self, eager, args, kwargs, review)

    return forward
