"""Replays a module's calls as CUDA graphs, with the answers of eager calls. See docs/graphs.md.

replayer.py  the way in for each call of a module
forward.py   that call as work for a graph; calls.py says what makes two calls alike
backward.py  the backward passes through a replay, as more such work; history.py runs them
kinds.py     decides for each kind of work whether to run it eagerly, to capture it or to replay it
trial.py     watches eager runs, until they show that a graph could take their place
graph.py     one graph, with the copies into and out of it; tensors.py makes those
uploads.py   takes copies from the host out of a graph
memory.py    which graphs share memory, and how much they may hold
cuda.py      all use of torch's interface to CUDA
"""

import copyreg
import functools
from typing import Any, Type, TypeVar

from torch.nn import Module

from . import replayer

__all__ = ["graphed"]

M = TypeVar("M", bound=Module)


def graphed(module: M) -> M:
    """From now on, replay the module's repeated calls as CUDA graphs. Returns the same module.

    The fourth call of one kind is captured, with its backward pass if it needs one. Whatever
    changes in the arguments, the module or torch's settings, a call gives what an eager one would.
    Calls that can't be captured run eagerly, and `STYLEGAN_OPS_VERBOSE=1` says why. Copies and
    pickles of the module are plain modules.

    module  a `torch.nn.Module`. A call that prints, counts or reads a clock stays eager
    """
    if not isinstance(module, Module):
        raise TypeError(f"module must be a torch.nn.Module, got {type(module).__name__}")
    if "forward" in vars(module):
        raise TypeError(
            "module must take `forward` from its class, but has an attribute of that name. "
            "Wrap it: graphed(torch.nn.Sequential(module))"
        )
    if not vars(type(module)).get("_is_graphed"):
        plain: Any = type(module)
        module.__class__ = _graphed_class(plain)
    return module


@functools.lru_cache(maxsize=None)
def _graphed_class(plain: Type[Any]) -> Any:
    """A subclass, since whatever is put on the instance would be copied and pickled with it."""

    @functools.wraps(plain.forward)
    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        return replayer.call(self, plain.forward, args, kwargs)

    def reduce(self: object, protocol: int) -> object:
        twin = object.__new__(plain)
        vars(twin).update(vars(self))
        maker, arguments, *others = twin.__reduce_ex__(protocol)
        # pickle insists that `__newobj__` be given the object's own class.
        if maker.__name__ == "__newobj__":
            maker, arguments = copyreg._reconstructor, (plain, object, None)  # type: ignore[attr-defined]
        return (maker, arguments, *others)

    members = {"forward": forward, "__reduce_ex__": reduce, "_is_graphed": True}
    return type(plain.__name__, (plain,), {**members, "__module__": plain.__module__})
