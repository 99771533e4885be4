"""Sends the calls of a repository's known functions to ours, while their assumptions hold."""

import functools
from types import ModuleType
from typing import TYPE_CHECKING, Dict, Iterable, List, Optional, Sequence, Tuple

from .. import families, settings
from ..families.common import counts, running
from ..families.common.counts import Function
from ..families.common.running import Home, Known
from ..families.traced import replaced, sources
from ..ops.compiling import constant_when_compiled
from ..reads.redirect import Redirect, copy_of
from ..recognition import candidates, syntax
from ..recognition.reading import Reading
from ..recognition.replacement import Replacement
from . import tracing
from .mends import lookups

if TYPE_CHECKING:
    from ..families.common.assumptions import Assumptions


# The functions that a family has taken, with their meanings.
_taken: Dict[object, Replacement] = {}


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


def _or_original(ours: Function, original: Function) -> Function:
    """For an operator. Ours has no effect before it refuses, and the original may take more."""

    @functools.wraps(ours)
    def operator(*arguments: object) -> object:
        try:
            return ours(*arguments)
        except (TypeError, ValueError):
            pass
        return original(*arguments)

    return operator


def _why_not(first: object, *others: object) -> str:
    """Why a replacement has fallen back, as far as its first argument shows."""
    from ..reads.modules import has_hooks

    parts = list(getattr(first, "modules", list)())[1:]  # Of a layer, or what takes its place.
    hooked = next(filter(has_hooks, parts), None)
    if hooked is not None:
        return f"its {type(hooked).__name__} has a hook"
    return "our version does not serve these operands, options or submodules"


def _redirect(module: ModuleType, known: Known, assumptions: "Assumptions") -> None:
    from ..families.common.checks import is_in_dynamo

    meaning, original, hold = known.meaning, known.original, assumptions.hold
    count = counts.counter(known.function) if settings.verbose() else None
    fallback = copy_of(original) if count else original
    built = families.builder_of(meaning)(module, fallback)
    if count:  # Only now, so that the builder has seen the repository's code.
        counts.note_fallbacks(fallback, _why_not)
    ours = _or_original(built, fallback) if meaning.is_operator else built

    @constant_when_compiled
    def decide(kind: Optional[type] = None) -> bool:
        if hold(kind):
            return True
        if count is not None:
            count(assumptions.objection or "a subclass or a mode of torch's changes what it does")
        return False

    def applies(kind: Optional[type] = None) -> bool:
        if not is_in_dynamo():
            return hold(kind) or decide(kind)
        answer = decide(kind)
        assumptions.show_to_compiler()
        return answer

    ours = counts.counting(ours, count) if count else ours
    code = Redirect(known.function, original, ours, applies, is_method=known.owner is not None).code
    known.remember()
    if meaning.is_operator:
        replaced.OPERATORS[id(code)] = replaced.Operator(built, hold)
    else:
        replaced.LAYERS[id(code)] = meaning.target


class _Work:
    """The rebinding of one module."""

    def __init__(self, module: ModuleType, reading: Reading, has_just_run: bool) -> None:
        # A later `install()` must not take what the program has changed since for the original.
        home = None if has_just_run else running.home_of(vars(module))
        if home is None or not set(reading.matches) <= set(home.reading.matches):
            tracing.release(module)
            home = Home(vars(module), reading)
        self._module, self.home = module, home
        self._rebound: List[str] = []
        self._kept = reading.unknown()
        for each in reading.matches:
            if each.target not in self.home.known:
                self._kept[each.target] = "the program has put another in its place"

    def apply(self, known: Known) -> None:
        from ..families.common.assumptions import Assumptions  # It imports torch.

        def meets(name: str, accepted: Sequence[Replacement]) -> bool:
            kind = self.home.variables.get(name.partition(".")[0])
            meaning = _taken.get(getattr(kind, "forward", None))
            return meaning in accepted or not isinstance(kind, type)

        assumptions, target = Assumptions(known, _find_home), known.meaning.target
        assumptions.judge()
        objection = assumptions.objection or known.meaning.unknown_part(meets)
        if objection is not None:
            self._kept[target] = objection
            return
        _taken[known.function] = known.meaning
        if not known.is_served:
            _redirect(self._module, known, assumptions)
            self._rebound.append(target)

    def finish(self) -> None:
        """What no family has taken is left to be traced."""
        variables = vars(self._module)
        traced = tracing.attach_all(self._module, _taken, self.home.reading.verdict is not None)
        if traced and "__file__" not in variables:
            sources.note_text(variables, self.home.reading.text)
        if traced or self.home.known:
            lookups.note_stylegan()
        where = variables.get("__file__", "the source in a pickle")
        if self._rebound:
            settings.report(f"rebound {', '.join(self._rebound)} in {where}")
        if traced:
            settings.report(f"will trace {', '.join(traced)} in {where}")
        kept = candidates.still_kept(self._kept, traced)
        for reason in dict.fromkeys(kept.values()):
            targets = ", ".join(target for target in kept if kept[target] == reason)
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
        work.finish()
