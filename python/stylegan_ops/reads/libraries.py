"""Tells the code of libraries from the program's, and a library's own functions from patches."""

import os
import sys
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Iterator

OURS = __name__.partition(".")[0]

_KNOWN = ("torch", "numpy", "scipy", OURS)
_STANDARD_LIBRARY = os.path.dirname(getattr(os, "__file__", None) or os.devnull) + os.sep
_COMPILED = (BuiltinFunctionType, type(str.join), type(str.__add__), type(vars(dict)["fromkeys"]))


def package_of(module: str) -> str:
    return module.partition(".")[0]


def is_library(module: str) -> bool:
    """Whether a module is of Python, torch, NumPy, SciPy or this package. Their code is taken to
    do what it is documented to."""
    package = package_of(module)
    if package in _KNOWN or package in sys.builtin_module_names:
        return True
    path = str(getattr(sys.modules.get(package), "__file__", None))
    return path.startswith(_STANDARD_LIBRARY) and "-packages" + os.sep not in path


def home_of(value: object) -> str:
    """The module whose code a call of this runs. `functools.wraps` can't disguise that."""
    if isinstance(value, FunctionType):
        return str(value.__globals__.get("__name__"))
    return str((value if isinstance(value, type) else type(value)).__module__)


def is_compiled(value: object) -> bool:
    return isinstance(value, _COMPILED)


def unwrapped(value: object) -> Iterator[object]:
    """A method's function or any other object, and each that it says it wraps."""
    if isinstance(value, (MethodType, staticmethod, classmethod)):
        value = value.__func__
    yield value
    if isinstance(value, FunctionType) and "__wrapped__" in vars(value):
        yield from unwrapped(vars(value)["__wrapped__"])


def is_own(module: str, name: str, value: object) -> bool:
    """Whether what a library has under a name is what it came with, or one of our mends."""
    if not callable(value):
        return True
    *wrappers, inner = unwrapped(value)
    makers = package_of(module), OURS
    if not all(package_of(home_of(each)) in (*makers, "contextlib") for each in wrappers):
        return False
    if not is_compiled(inner) and package_of(home_of(inner)) not in makers:
        return False
    if name.endswith("__") or isinstance(inner, type) or package_of(home_of(inner)) == OURS:
        return True
    # Not `torch.randn = torch.zeros`.
    return str(getattr(inner, "__name__", name)).replace("_", "") == name.replace("_", "")
