"""The one way in which the drop-in steps into the calls of a function that stays in use.

Loaders, pickles, child processes, `--local_rank`, refused calls and `--device cpu` all come here.
A function that we replace outright is for `rebinding`.
"""

import functools
from types import ModuleType
from typing import Any, Callable

_MARK = "_stylegan_ops_wrapped_by"


def wrap(holder: object, name: str, around: Callable[..., Any]) -> bool:
    """Turn each call of a module's function or a class's method into `around(original, ...)`.

    Returns False if there is no such function, or if `around`'s module has wrapped it before.
    """
    original = getattr(holder, name, None)
    marks = getattr(original, _MARK, ())  # Another library's `functools.wraps` copies them too.
    if original is None or around.__module__ in marks:
        return False

    @functools.wraps(original)
    def wrapper(*args: object, **kwargs: object) -> Any:
        return around(original, *args, **kwargs)

    setattr(wrapper, _MARK, (*marks, around.__module__))
    vars(wrapper)["__prepare_scriptable__"] = lambda: original  # What torch.jit.script compiles.
    if isinstance(holder, ModuleType):  # So that pickle finds it.
        wrapper.__module__, wrapper.__qualname__ = holder.__name__, name
    setattr(holder, name, wrapper)
    return True
