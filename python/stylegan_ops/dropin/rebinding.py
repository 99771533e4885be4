"""Sends the calls of a repository's known functions to ours, while their assumptions hold."""

import functools
from types import ModuleType
from typing import Callable, Dict, Iterable, List, Optional, Tuple

from .. import families, settings
from ..families.common import running
from ..families.common.running import Home, Known
from ..ops.compiling import constant_when_compiled
from ..reads.redirect import Redirect
from ..recognition import syntax
from ..recognition.reading import Reading
from .mends import lookups


def read(path: Optional[str], text: str) -> Reading:
    return Reading(families.catalogue(settings.ops_only()), path, text)


def _find_home(variables: Dict[str, object]) -> Optional[Home]:
    """The import hook passes over a file of helpers. It is read when a known function calls it."""
    home, path = running.home_of(variables), variables.get("__file__")
    if home is not None or not isinstance(path, str):
        return home
    try:
        return Home(variables, read(path, syntax.read(path)))
    except (OSError, SyntaxError, ValueError):  # It has no source, or that has changed.
        return None


def _or_original(
    ours: Callable[..., object], original: Callable[..., object]
) -> Callable[..., object]:
    """For an operator. Ours has no effect before it refuses, and the original may take more."""

    @functools.wraps(ours)
    def operator(*arguments: object) -> object:
        try:
            return ours(*arguments)
        except (TypeError, ValueError):
            pass
        return original(*arguments)

    return operator


def _redirect(module: ModuleType, known: Known, hold: Callable[[Optional[type]], bool]) -> None:
    ours = families.builder_of(known.meaning)(module, known.original)
    if known.meaning.is_operator:
        ours = _or_original(ours, known.original)

    @constant_when_compiled
    def applies(kind: Optional[type] = None) -> bool:
        return hold(kind)

    Redirect(known.function, known.original, ours, applies, is_method=known.owner is not None)
    known.remember()


class _Work:
    """The rebinding of one module."""

    def __init__(self, module: ModuleType, reading: Reading, has_just_run: bool) -> None:
        # A later `install()` must not take what the program has changed since for the original.
        home = None if has_just_run else running.home_of(vars(module))
        if home is None or not set(reading.matches) <= set(home.reading.matches):
            home = Home(vars(module), reading)
        self._module, self.home = module, home
        self._rebound: List[str] = []
        self._kept = reading.unknown()
        for each in reading.matches:
            if each.target not in self.home.known:
                self._kept[each.target] = "the program has put another in its place"

    def apply(self, known: Known) -> None:
        from ..families.common.assumptions import Assumptions  # It imports torch.

        lookups.note_stylegan()
        assumptions, target = Assumptions(known, _find_home), known.meaning.target
        if not assumptions.judge():
            self._kept[target] = str(assumptions.objection)
        elif not known.is_served:
            _redirect(self._module, known, assumptions.hold)
            self._rebound.append(target)

    def report(self) -> None:
        where = vars(self._module).get("__file__", "the source in a pickle")
        if self._rebound:
            settings.report(f"rebound {', '.join(self._rebound)} in {where}")
        for reason in dict.fromkeys(self._kept.values()):
            targets = ", ".join(target for target in self._kept if self._kept[target] == reason)
            each = "each of " if ", " in targets else ""
            settings.report(f"{each}{targets} in {where} keeps its own code: {reason}")


def rebind(modules: Iterable[Tuple[ModuleType, Reading]], have_just_run: bool = True) -> None:
    """Do so for modules that have run. Their functions and classes stay the same objects."""
    pending = [_Work(module, reading, have_just_run) for module, reading in modules]
    for meaning in families.catalogue(settings.ops_only()).replacements:  # One may need another.
        for work in pending:
            known = work.home.known.get(meaning.target)
            if known is not None and known.meaning is meaning:
                work.apply(known)
    for work in pending:
        work.report()
