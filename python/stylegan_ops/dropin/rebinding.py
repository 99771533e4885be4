"""Puts our functions into a repository's modules, under the names that pickles know them by."""

import functools
import importlib
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, Callable, Dict, Iterable, List, Optional, Sequence, Tuple

from .. import settings
from . import replacements
from .replacements import Replacement

if TYPE_CHECKING:
    from .recognition import Reading

#: The name of the entry that each function is, whether it is ours or a recognised one of theirs.
RECOGNISED: Dict[Any, str] = {}


def _written(module: ModuleType, function: Any) -> Optional[FunctionType]:
    """The module's own function: this one, or the one that it decorates."""
    if not isinstance(function, FunctionType):
        return None
    if function.__globals__ is vars(module):
        return function
    for cell in function.__closure__ or ():
        inner = cell.cell_contents
        if isinstance(inner, FunctionType) and inner.__name__ == function.__name__:
            return inner if inner.__globals__ is vars(module) else None
    return None


def _place(module: ModuleType, target: str) -> Tuple[Any, str]:
    """The module or class that holds a function. NVlabs' decorator makes a subclass of a class."""
    owner, _, name = target.rpartition(".")
    if not owner:
        return module, name
    classes = getattr(vars(module).get(owner), "__mro__", ())
    return next((each for each in classes if name in vars(each)), object), name


def _get(module: ModuleType, target: str) -> Any:
    holder, name = _place(module, target)
    return vars(holder).get(name)


def is_recognised(value: Any) -> bool:
    return isinstance(value, FunctionType) and value in RECOGNISED


def replace(module: ModuleType, target: str, function: Callable[..., Any], entry: str) -> None:
    """Bind a copy of `function` in the place of a module's function or method.

    A copy rather than a wrapper, so that a call costs nothing more. It says that it belongs to the
    module, and so a pickle that refers to it names the repository and not us.
    """
    holder, name = _place(module, target)
    original = _written(module, vars(holder)[name])
    is_alike = original and original.__code__.co_argcount == function.__code__.co_argcount
    defaults = original.__defaults__ if original and is_alike else function.__defaults__
    copy = FunctionType(
        function.__code__, function.__globals__, name, defaults, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    copy.__module__, copy.__qualname__ = module.__name__, target
    copy.__doc__ = original and original.__doc__
    RECOGNISED[copy] = entry
    setattr(holder, name, copy)


def _meets(module: ModuleType, name: str, accepted: Sequence[str]) -> bool:
    first, *others = name.split(".")
    if first not in vars(module):
        return True
    value = vars(module)[first]
    for attribute in others:
        value = getattr(value, attribute, None)
    return is_recognised(value) and RECOGNISED[value] in accepted


class _Work:
    """The rebinding of one module."""

    def __init__(self, module: ModuleType, reading: "Reading") -> None:
        self._module, self._reading = module, reading
        self._rebound: List[str] = []
        self._kept = {
            target: reason
            for target, reason in reading.unknown().items()
            if not is_recognised(_get(module, target))
        }

    def _obstacle(self, entry: Replacement, original: Any) -> Optional[str]:
        written = _written(self._module, original)
        is_decorated = self._reading.source.is_decorated(entry.target)
        if written is None or (written is not original and not is_decorated):
            return "the program has put another in its place"
        return self._reading.obstacle(entry, functools.partial(_meets, self._module))

    def apply(self, entry: Replacement) -> None:
        if entry not in self._reading.matches:
            return
        original = _get(self._module, entry.target)
        if is_recognised(original):
            return
        obstacle = self._obstacle(entry, original)
        if obstacle is not None:
            self._kept[entry.target] = obstacle
            return
        self._kept.pop(entry.target, None)
        if entry.build is None:
            RECOGNISED[original] = entry.name
            return
        where, _, builder = entry.build.partition(":")
        build = getattr(importlib.import_module(f"stylegan_ops.{where}"), builder)
        function = build(self._module, original)
        if function is not None:
            replace(self._module, entry.target, function, entry.name)
            self._rebound.append(entry.target)

    def report(self) -> None:
        where = vars(self._module).get("__file__", "the source in a pickle")
        if self._rebound:
            settings.report(f"rebound {', '.join(self._rebound)} in {where}")
        for reason in dict.fromkeys(self._kept.values()):
            targets = ", ".join(target for target in self._kept if self._kept[target] == reason)
            each = "each of " if ", " in targets else ""
            settings.report(f"{each}{targets} in {where} keeps its own code: {reason}")


def rebind(modules: Iterable[Tuple[ModuleType, "Reading"]]) -> None:
    """Replace the recognised functions of modules that have run. Their classes stay."""
    pending = [_Work(module, reading) for module, reading in modules]
    for entry in replacements.wanted():  # In this order, since one module may need another.
        for work in pending:
            work.apply(entry)
    for work in pending:
        work.report()
