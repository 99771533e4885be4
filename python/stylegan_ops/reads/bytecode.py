"""The names that a code object loads and assigns, on every Python from 3.6."""

import dis
import functools
from types import CodeType
from typing import FrozenSet, Iterator, List, NamedTuple, Optional, Set, Tuple

#: A global name and the attributes that follow it: `F.conv2d` is ("F", "conv2d").
Path = Tuple[str, ...]

_LOADS_GLOBAL = ("LOAD_GLOBAL", "LOAD_NAME")  # The second is for the body of a class.
_LOADS_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD")


class Names(NamedTuple):
    paths: Tuple[Path, ...]
    #: Those that it loads from its first parameter, which in a method is `self`.
    own_attributes: FrozenSet[str]
    #: Those that it loads from anything but that and a path.
    other_attributes: FrozenSet[str]
    assigned_globals: FrozenSet[str]


def nested(code: CodeType) -> Iterator[CodeType]:
    """A code object, and those of the functions, classes and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def _local_loaded_by(instruction: dis.Instruction) -> Optional[str]:
    """From Python 3.13 one instruction may name two variables, and loads the second last."""
    if "LOAD_FAST" not in instruction.opname and instruction.opname != "LOAD_DEREF":
        return None
    name = instruction.argval
    return str(name[-1] if isinstance(name, tuple) else name)


@functools.lru_cache(maxsize=4096)
def names_in(code: CodeType) -> Names:
    """Of this code and all that is nested in it, whichever branches would run."""
    first = code.co_varnames[0] if code.co_argcount else ""
    paths: List[List[str]] = []
    own: Set[str] = set()
    other: Set[str] = set()
    assigned: Set[str] = set()
    for each in nested(code):
        is_on_path, local = False, None
        for instruction in dis.get_instructions(each):
            operation, name = instruction.opname, instruction.argval
            if operation == "EXTENDED_ARG":
                continue
            if operation in _LOADS_ATTRIBUTE:
                if is_on_path:
                    paths[-1].append(name)
                else:
                    (own if local == first else other).add(name)
            else:
                is_on_path = operation in _LOADS_GLOBAL
                if is_on_path:
                    paths.append([name])
                elif operation in ("STORE_GLOBAL", "DELETE_GLOBAL"):
                    assigned.add(name)
            local = _local_loaded_by(instruction)
    distinct = tuple(dict.fromkeys(map(tuple, paths)))
    return Names(distinct, frozenset(own), frozenset(other), frozenset(assigned))
