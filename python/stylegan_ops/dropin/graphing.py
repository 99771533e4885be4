"""`--graphs`: offers graphs to every network that holds a StyleGAN layer or operator.

The outermost such module gets the first chance. If it can't be captured, each module that it calls
gets one, and so on inwards. Whether a graph is safe is for `graphs` to find out: this only keeps
the rest of a program, such as its loss networks, out of it.
"""

import functools
import weakref
from types import FunctionType
from typing import Any, Callable, Dict, Set

from torch.nn import Module

from .. import reads
from ..graphs import replayer
from ..graphs.kinds import scope
from ..ops import torch_internals as internals
from ..reads import libraries, modules, redirect

_WORDS = (
    *("ModulatedConv", "modulated_conv", "upfirdn2d", "filtered_lrelu"),
    *("bias_act", "fused_leaky_relu", "FusedLeakyReLU"),
)

_holds_stylegan: Dict[int, bool] = {}  # For each module that is alive and has been called.


def start() -> None:
    """From now on, see each call of a module. Doing it again changes nothing."""
    original: Callable[..., Any] = Module.__call__
    if any(libraries.home_of(each) == __name__ for each in libraries.unwrapped(original)):
        return

    @functools.wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        if internals.is_compiling() or scope.is_covered or not _is_candidate(args[0]):
            return original(*args, **kwargs)
        module, forward = args[0], type(args[0]).forward
        if not modules.has_hooks(module):
            return replayer.call(module, forward, args[1:], kwargs, is_optional=True)

        def replayed(*args: Any, **kwargs: Any) -> Any:
            vars(module).pop("forward", None)
            return replayer.call(module, forward, args, kwargs, is_optional=True)

        vars(module)["forward"] = replayed  # torch runs the module's own hooks around this.
        try:
            return original(*args, **kwargs)
        finally:
            if vars(module).get("forward") is replayed:
                del vars(module)["forward"]

    Module.__call__ = call  # type: ignore[method-assign]


def _is_candidate(module: Module) -> bool:
    attributes, kind = vars(module), type(module)
    if "forward" in attributes or "_is_replica" in attributes or hasattr(kind, "_is_graphed"):
        return False
    if (
        attributes.get("_compiled_call_impl")
        or type(getattr(kind, "forward", None)) is not FunctionType
    ):
        return False
    if scope.is_searching:
        return bool(module._modules) or not libraries.is_library(kind.__module__)
    if id(module) not in _holds_stylegan:
        weakref.finalize(module, _holds_stylegan.pop, id(module), None).atexit = False
        _holds_stylegan[id(module)] = any(map(_is_stylegan, _classes_in(module)))
    return _holds_stylegan[id(module)]


def _classes_in(network: Module) -> Set[type]:
    """`modules()` would fail on one that can't be hashed."""
    found, pending = {id(network): type(network)}, [network]
    while pending:
        for child in pending.pop()._modules.values():
            if child is not None and id(child) not in found:
                found[id(child)] = type(child)
                pending.append(child)
    return set(found.values())


@functools.lru_cache(maxsize=1024)
def _is_stylegan(kind: type) -> bool:
    """Whether its name or its code, or that of the functions it calls, names one of StyleGAN's
    parts or is ours. So a fork counts even if none of it is recognised."""
    forward = getattr(kind, "forward", None)
    functions = reads.walk.functions_in(forward)
    found = list(reads.follow(functions))
    names = " ".join([kind.__name__, *(read.key for read in found)])
    values = [forward, *functions, *(read.value for read in found)]
    return any(word in names for word in _WORDS) or any(map(_is_ours, values))


def _is_ours(value: object) -> bool:
    is_rebound = isinstance(value, FunctionType) and redirect.redirect_of(value) is not None
    package, part, *_ = [*libraries.home_of(value).split("."), ""]
    return is_rebound or (package == libraries.OURS and part != "dropin")  # Not a mere mend.
