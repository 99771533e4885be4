"""Registers a primitive with torch's dispatcher, which is how torch.compile and export see it."""

import inspect
import threading
from typing import Callable, NamedTuple, Optional, Sequence, Tuple, Type

import torch
from torch import Tensor

from .autograd import Context
from .plans import Result, Run

IS_POSSIBLE = hasattr(getattr(torch, "library", None), "register_autograd")


def _open_library() -> "torch.library.Library":
    # torch passes its caller's file name to C++, and fails on a path that the locale can't decode.
    source = "(lambda: torch.library.Library('stylegan_ops', 'DEF'))()"
    library: torch.library.Library = eval(compile(source, "<stylegan_ops>", "eval"))
    return library


_LIBRARY = _open_library() if IS_POSSIBLE else None

# `register_fake` asks `inspect` for its caller's module, which would look at every loaded module
# to find it. That takes longer the more are loaded, and wakes other packages' lazy modules.
inspect.modulesbyfile[inspect.getabsfile(_open_library)] = __name__


class _Thread(threading.local):
    # Most releases of torch.compile trace a backward pass without saying that they are compiling.
    is_in_backward = False


THREAD = _Thread()


class Op(NamedTuple):
    """A primitive as a registered op. Saved programs hold its name and schema: keep both."""

    schema: str  # the tensors, and then the spec's fields
    spec: Type[NamedTuple]  # the class of the named tuple
    allocate: Run  # (spec, *tensors) -> an empty result, with the kernels' strides


def register(
    name: str,
    op: Op,
    compute: Run,
    save: Callable[..., None],
    backward: Callable[..., Tuple[Optional[Tensor], ...]],
) -> Optional[Run]:
    """The op, or None on a torch too old for it.

    `compute` takes `(spec, *tensors)`. `save` and `backward` are those of a `Primitive`.
    """
    if _LIBRARY is None:
        return None
    schema, spec, allocate = op
    fields = spec._fields

    def regroup(arguments: Sequence[object]) -> Tuple[object, ...]:
        return (spec._make(arguments[-len(fields) :]), *arguments[: -len(fields)])

    def setup_context(ctx: Context, inputs: Sequence[object], output: Result) -> None:
        ctx.spec, *tensors = regroup(inputs)
        save(ctx, output, ctx.spec, *tensors)

    def differentiate(ctx: Context, *gradients: Optional[Tensor]) -> Tuple[Optional[Tensor], ...]:
        earlier, THREAD.is_in_backward = THREAD.is_in_backward, True
        try:
            return (*backward(ctx, *gradients), *[None] * len(fields))
        finally:
            THREAD.is_in_backward = earlier

    qualified = "stylegan_ops::" + name
    _LIBRARY.define(name + schema)  # type: ignore[no-untyped-call]
    implement: Callable[..., None] = _LIBRARY.impl
    implement(name, lambda *values: compute(*regroup(values)), "CompositeExplicitAutograd")
    torch.library.register_fake(qualified, lambda *values: allocate(*regroup(values)), lib=_LIBRARY)
    torch.library.register_autograd(
        qualified, differentiate, setup_context=setup_context, lib=_LIBRARY
    )
    registered: Run = getattr(torch.ops.stylegan_ops, name).default
    return registered
