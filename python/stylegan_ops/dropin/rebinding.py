"""Puts our functions into a repository's modules, under the names that pickles know them by."""

import inspect
from types import FunctionType, ModuleType
from typing import Any, Callable

from . import settings

_MARK = "_stylegan_ops"


def replace(module: ModuleType, name: str, function: Callable[..., Any]) -> bool:
    """Bind a copy of `function` to a name of the module. False if that was done before.

    A copy rather than a wrapper, so that a call costs nothing more. It says that it belongs to the
    module, and so a pickle that refers to it names the repository and not us.
    """
    original = getattr(module, name, None)
    if hasattr(original, _MARK):
        return False
    defaults = function.__defaults__
    count = function.__code__.co_argcount
    if inspect.isfunction(original) and original.__code__.co_argcount == count:
        defaults = original.__defaults__
    copy = FunctionType(
        function.__code__, function.__globals__, name, defaults, function.__closure__
    )
    copy.__module__, copy.__qualname__ = module.__name__, name
    copy.__doc__ = original.__doc__
    setattr(copy, _MARK, True)
    setattr(module, name, copy)
    return True


def rebind(module: ModuleType, dialect: str) -> None:
    """Replace the functions of a recognised module. Its classes stay, and call the new ones."""
    from . import dialects

    functions = dialects.functions(dialect, module)
    names = [name for name, function in functions.items() if replace(module, name, function)]
    if names:
        settings.report(f"rebound {', '.join(names)} in {module.__file__}")
