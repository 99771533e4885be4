"""From functions to all that they read, through the program's functions that they call."""

from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Callable, Dict, Iterable, Iterator, List, Set, Tuple

from . import bytecode, libraries
from .redirect import original_of
from .snapshot import MISSING, Read, look

Ignores = Callable[[FunctionType, bytecode.Path], bool]

_HEAP_TYPE = 1 << 9  # Only a class with this flag can be changed.
_DEEPEST_TABLE = 2  # NVlabs keep their activations in a dict of dicts.

# `vars` makes a new view of a class each time, and places count by identity.
_class_variables: Dict[type, "MappingProxyType[str, object]"] = {}


def _variables(owner: object) -> List[Tuple[object, str]]:
    """Where the attributes of a module or a class are looked up, each with its module's name."""
    if isinstance(owner, type):
        kinds = [kind for kind in owner.__mro__ if kind.__flags__ & _HEAP_TYPE]
        return [(_class_variables.setdefault(k, vars(k)), str(k.__module__)) for k in kinds]
    if issubclass(type(owner), ModuleType):
        variables = ModuleType.__getattribute__(owner, "__dict__")  # A lazy module stays unloaded.
        return [(variables, str(variables.get("__name__")))]
    return []


def attribute(owner: object, key: str, name: str, reader: CodeType) -> Iterator[Read]:
    """The places that decide an attribute of a module or a class. The last has its value."""
    for holder, home in _variables(owner):
        read = Read(holder, key, look(holder, key), name, home, reader)
        yield read
        if read.value is not MISSING:
            return


def _along(path: bytecode.Path, function: FunctionType) -> Iterator[Read]:
    """A path ends early at an object that is no module or class: its attributes are its state."""
    variables, code, home = function.__globals__, function.__code__, libraries.home_of(function)
    read = Read(variables, path[0], look(variables, path[0]), path[0], home, code)
    yield read
    for key in path[1:]:
        found = list(attribute(read.value, key, f"{read.name}.{key}", code))
        if not found:
            return
        yield from found
        read = found[-1]
    if issubclass(type(read.value), ModuleType):  # As in `(F if plain else gradfix).conv2d`.
        names = bytecode.names_in(code)
        for key in sorted({*names.other_attributes, *(k for p in names.paths for k in p[1:])}):
            yield from attribute(read.value, key, f"{read.name}.{key}", code)


def _of_function(function: FunctionType, ignores: Ignores) -> Iterator[Read]:
    original = original_of(function)
    code, home = original.__code__, libraries.home_of(function)
    for key in "__code__", "__defaults__", "__kwdefaults__":
        if getattr(function, key) is not None:
            yield Read(function, key, getattr(function, key), function.__name__, home, code)
    for variable, cell in zip(code.co_freevars, original.__closure__ or ()):
        yield Read(cell, "cell_contents", look(cell, "cell_contents"), variable, home, code)
    for path in bytecode.names_in(code).paths:
        if not ignores(original, path):
            yield from _along(path, original)


def _of_class(kind: type, reader: CodeType) -> Iterator[Read]:
    for key, member in list(vars(kind).items()):
        if functions_in(member, 0):
            yield from attribute(kind, key, f"{kind.__name__}.{key}", reader)


def functions_in(value: object, depth: int = _DEEPEST_TABLE) -> List[FunctionType]:
    """The program's functions that an object is or wraps, or that a dict holds."""
    if isinstance(value, dict) and depth:
        return [f for each in list(dict.values(value)) for f in functions_in(each, depth - 1)]
    if isinstance(value, property):
        value = value.fget
    functions = [each for each in libraries.unwrapped(value) if isinstance(each, FunctionType)]
    return [each for each in functions if not libraries.is_library(libraries.home_of(each))]


def follow(
    functions: Iterable[FunctionType],
    ignores: Ignores = lambda function, path: False,
    enters: Callable[[Read, FunctionType], bool] = lambda read, function: True,
) -> Iterator[Read]:
    """All that these functions read, whichever branches would run.

    That is their code, defaults, cells and globals, the attributes of the modules and classes that
    they name, and the same of the program's functions and classes among those. A library's are not
    entered. A function that is redirected counts with its original.

    ignores  the paths in a function's code that don't count
    enters   whether to go on into a function that was found in a place
    """
    pending: List[Iterator[Read]] = []
    seen: Set[int] = set()

    def visit(value: object, reads: Iterator[Read]) -> None:
        if id(value) not in seen:
            seen.add(id(value))
            pending.append(reads)

    for function in functions:
        visit(function, _of_function(function, ignores))
    for reads in pending:  # It grows meanwhile.
        for read in reads:
            yield read
            value = read.value
            if isinstance(value, type) and not libraries.is_library(libraries.home_of(value)):
                visit(value, _of_class(value, read.reader))
            for function in functions_in(value):
                if enters(read, function):
                    visit(function, _of_function(function, ignores))
