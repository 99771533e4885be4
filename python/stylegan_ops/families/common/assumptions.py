"""Whether a known function would still do what we recognised. Nothing else decides that.

It would while all that it reads is as recognition assumed: each function of the program's was
compiled from a text that a known digest covers, each variable is as the import left it, and each
function of a library is the library's own. That is judged once. After that a call only compares
the places that were read with what they held, and a difference has it judged anew.
"""

import builtins
import inspect
import sys
import threading
from types import CodeType, FunctionType, ModuleType
from typing import Callable, Dict, Iterator, List, Optional, Sequence, Set, Tuple, Type

import torch
from torch.nn import Module

from ...ops.compiling import constant_when_compiled
from ...ops.torch_internals import is_compiling
from ...reads import MISSING, Read, Reads, bytecode, follow, libraries, modes, walk
from ...reads.modules import MACHINERY
from ...recognition.replacement import Replacement
from . import running
from .family import MODES
from .running import Home, Known

#: Gives the home of a function's module, which it reads if nobody has yet.
FindHome = Callable[[Dict[str, object]], Optional[Home]]

# What arithmetic and indexing look up on a tensor.
_OPERATORS = (
    "__add__",
    "__sub__",
    "__mul__",
    "__rmul__",
    "__truediv__",
    "__matmul__",
    "__getitem__",
)
# No result depends on this module, and programs patch it for quiet.
_HARMLESS = "warnings"
_DATA = (bool, int, float, str, tuple, type(None))

#: The meanings of our own functions, where they are lent to a repository's code.
OURS: Dict[object, Replacement] = {}


def _resolve(variables: Dict[str, object], name: str) -> object:
    first, *others = name.split(".")
    value = variables.get(first, MISSING)
    for key in others:
        value = vars(value).get(key, MISSING) if isinstance(value, ModuleType) else MISSING
    return value


class _Judgement:
    """One walk over all that a function reads, up to the first objection."""

    def __init__(self, known: Known, find_home: FindHome) -> None:
        self.reads: List[Read] = []
        self._known, self._find_home = known, find_home
        self._attributes = set(_OPERATORS)
        self.objection = self._walk()

    def _walk(self) -> Optional[str]:
        obstacle = self._obstacle(self._known)
        for read in self._all_reads():
            self.reads.append(read)
            if not self._is_as_assumed(read):
                return obstacle or f"it relies on {read.name}, which is changed or not recognised"
        return obstacle

    def _all_reads(self) -> Iterator[Read]:
        functions, owner = [self._known.function], self._known.owner
        code = self._known.original.__code__
        if owner is not None:
            for name in sorted(bytecode.names_in(code).own_attributes & set(vars(owner))):
                yield from walk.attribute(owner, name, f"{owner.__name__}.{name}", code)
                functions += walk.functions_in(vars(owner)[name])
            for name in sorted(MACHINERY):
                yield from walk.attribute(Module, name, f"torch.nn.Module.{name}", code)
        yield from follow(functions, self._ignores, self._enters)
        for name in sorted(self._attributes):
            if callable(getattr(torch.Tensor, name, None)):
                yield next(walk.attribute(torch.Tensor, name, f"torch.Tensor.{name}", code))

    def _ignores(self, function: FunctionType, path: bytecode.Path) -> bool:
        """An operator's switches count for its whole module, and a layer's only for itself."""
        home, names = self._find_home(function.__globals__), ["_plugin", _HARMLESS]
        for known in home.known.values() if home else ():
            if known.meaning.is_operator or function.__code__ is known.original.__code__:
                names += known.meaning.ignores
        if path[0] in vars(builtins) and path[0] not in function.__globals__:
            return True
        return (".".join(path) + ".").startswith(tuple(f"{each}." for each in names))

    def _enters(self, read: Read, function: FunctionType) -> bool:
        """Not a plugin's loader, nor what a program has added to a table: a call looks that up."""
        if isinstance(read.value, dict):
            home = running.home_of(read.holder)
            return home is not None and home.covers(function.__code__)
        return not self._loads_plugin(read)

    def _loads_plugin(self, read: Read) -> bool:
        home = running.home_of(read.holder)
        return home is not None and any(
            read.key in each.plugin_names(home.reading.source) for each in home.reading.matches
        )

    def _is_as_assumed(self, read: Read) -> bool:
        holder, key, value = read[:3]
        if isinstance(holder, FunctionType):
            return self._is_as_written(holder, key, read.reader)
        if libraries.is_library(read.home):
            return libraries.is_own(read.home, key, value)
        home = running.home_of(holder)
        if home is not None:
            if self._loads_plugin(read):  # We may have supplied it after the import.
                return value is home.at_import.get(key, value)
            if value is not home.at_import.get(key, MISSING):
                return False
            if key in home.reading.source.imports and not callable(value):
                return isinstance(value, (ModuleType, *_DATA))
        # The walk goes on into functions and classes. Any other callable would be unknown code.
        return all(
            isinstance(each, (FunctionType, type))
            or not callable(each)
            or libraries.is_compiled(each)
            for each in libraries.unwrapped(value)
        )

    def _is_as_written(self, function: FunctionType, key: str, code: CodeType) -> bool:
        home = self._find_home(function.__globals__)
        if home is None:
            return False
        if key != "__code__":  # Ours gets the defaults of the function that it replaces.
            earlier = home.defaults.get(function, function.__defaults__)
            return function is self._known.function or function.__defaults__ == earlier
        names = bytecode.names_in(code)
        self._attributes |= names.own_attributes | names.other_attributes
        known = running.known_as(function)
        return home.covers(code) and (known in (None, self._known) or not self._obstacle(known))

    def _obstacle(self, known: Known) -> Optional[str]:
        def meets(name: str, accepted: Sequence[Replacement]) -> bool:
            value = _resolve(known.home.variables, name)
            if value is MISSING or (type(value) is FunctionType and OURS.get(value) in accepted):
                return True
            # A decorator's own code is judged when the walk comes to it.
            callee = running.known_as(self._read_behind(value, name.rpartition(".")[2]))
            return callee is not None and callee.meaning in accepted and callee.is_served

        return known.home.reading.obstacle(known.meaning, meets)

    def _read_behind(self, value: object, name: str) -> object:
        function = running.decorated(value, name)
        if isinstance(function, FunctionType):
            self._find_home(function.__globals__)
        return function


def _functions_among(reads: Sequence[Read]) -> Tuple[Tuple[ModuleType, str], ...]:
    """Those that a module holds, each as that module and a name."""
    places = {(read.home, read.key): read for read in reads if inspect.isroutine(read.value)}
    return tuple(
        (sys.modules[home], key)
        for (home, key), read in places.items()
        if getattr(sys.modules.get(home), "__dict__", None) is read.holder
    )


def _never() -> bool:
    return False


class Assumptions:
    """Those of one known function."""

    def __init__(self, known: Known, find_home: FindHome) -> None:
        self._known, self._find_home = known, find_home
        # Both are kept, so that a patch that comes and goes is judged once.
        self._are_as_when_met: Callable[[], bool] = _never
        self._are_as_when_broken: Callable[[], bool] = _never
        #: Why they did not hold, when they were last judged.
        self.objection: Optional[str] = None
        names = bytecode.names_in(known.original.__code__).own_attributes
        written = known.home.reading.source.members(known.meaning.target.partition(".")[0])
        # With one of these a class would compute what the method reads, as a parametrization does.
        self._not_in_subclass = names | (MACHINERY - {"__call__"})
        self._not_in_owner = self._not_in_subclass - (names & set(written))
        self._functions: Tuple[Tuple[ModuleType, str], ...] = ()
        _places[known] = len(_every)
        _every.append(self)

    def judge(self) -> bool:
        judgement = _Judgement(self._known, self._find_home)
        self.objection, holds = judgement.objection, Reads(judgement.reads).holds
        if self.objection is None:
            self._are_as_when_met = holds
            self._functions = self._functions or _functions_among(judgement.reads)
        else:
            self._are_as_when_broken = holds
        return self.objection is None

    def show_to_compiler(self) -> None:
        """torch.compile asks `hold` only once, but compiles anew when what it has seen changes."""
        for module, name in self._functions:
            callable(getattr(module, name))

    def hold(self, kind: Optional[type] = None) -> bool:
        """`kind` is the class of `self`, for a method."""
        held = thread.held
        if held is None:
            return self._check(kind)
        if (self, kind) not in held:
            if not self._check(kind):
                return False
            held.add((self, kind))
        return True

    def _check(self, kind: Optional[type]) -> bool:
        if not self._are_as_when_met() and (self._are_as_when_broken() or not self.judge()):
            return False
        if kind is not None:
            for each in kind.__mro__[:-2]:  # All but Module and object.
                names = self._not_in_owner if each is self._known.owner else self._not_in_subclass
                if not names.isdisjoint(each.__dict__):
                    return False
        return not modes.is_foreign_mode_on() or MODES in self._known.meaning.ignores


class _Thread(threading.local):
    #: Under a seal, the assumptions that have been found to hold, each with the class of `self`.
    held: Optional[Set[Tuple[Assumptions, Optional[type]]]] = None


thread = _Thread()

# All that have been made. The compiler can follow an index into a list, but not a key of ours.
_every: List[Assumptions] = []
_places: Dict[Optional[Known], int] = {}


@constant_when_compiled
def is_unchanged(function: object) -> bool:
    """Whether a call of this function would do what we recognised. Ours always do."""
    place = _places.get(running.known_as(function))
    if place is None:
        return type(function) is FunctionType and function in OURS
    return _every[place].hold()


@constant_when_compiled
def _place_if_held(kind: type, meaning: str) -> Optional[int]:
    known = running.known_as(getattr(kind, "forward", None))
    if known is None or known.meaning.name != meaning or kind.__call__ is not Module.__call__:
        return None
    place = _places.get(known)
    return place if place is not None and _every[place].hold(kind) else None


def meaning_of(kind: Type[Module]) -> Optional[str]:
    """The meaning that instances of this class run as, if any."""
    known = running.known_as(kind.forward)
    return known.meaning.name if known and runs_as(kind, known.meaning.name) else None


def runs_as(kind: Type[Module], meaning: str) -> bool:
    """Whether a call of an instance of this class, hooks aside, would do what that meaning says."""
    place = _place_if_held(kind, meaning)
    if place is not None and is_compiling():
        callable(kind.forward)
        _every[place].show_to_compiler()
    return place is not None
