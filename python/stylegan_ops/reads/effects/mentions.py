"""The names on those lines of a code object that ran."""

import dis
import functools
import sys
from types import CodeType
from typing import Dict, Iterator, List, NamedTuple, Optional, Set, Tuple

GLOBAL, ATTRIBUTE, IMPORT = "global", "attribute", "import"

_NAMES_GLOBAL = ("LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL", "DELETE_GLOBAL")
_LOADS_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")
_ASSIGNS_ATTRIBUTE = ("STORE_ATTR", "DELETE_ATTR")
_JUMPS = frozenset(dis.hasjrel + dis.hasjabs)


class Mention(NamedTuple):
    kind: str
    #: A global name comes with the attributes that follow it, as in ("F", "conv2d").
    path: List[str]
    line: int
    assigns: bool


@functools.lru_cache(maxsize=4096)
def _parse(code: CodeType) -> Tuple[List[Mention], List[Tuple[int, int]]]:
    """All mentions, and the pairs of lines of which the first jumps into the second's middle."""
    starts = dict(dis.findlinestarts(code))
    mentions: List[Mention] = []
    lines: Dict[int, int] = {}
    jumps: List[Tuple[int, int]] = []
    line = code.co_firstlineno
    path: Optional[List[str]] = None
    for instruction in dis.get_instructions(code):
        operation, name = instruction.opname, instruction.argval
        line = lines[instruction.offset] = starts.get(instruction.offset) or line
        if instruction.is_jump_target:  # As in `(F if plain else gradfix).conv2d`.
            path = None
        if operation == "EXTENDED_ARG":
            continue
        if operation in _LOADS_ATTRIBUTE and path is not None:
            path.append(name)
        else:
            path = [name] if operation in _NAMES_GLOBAL else None
            if path is not None:
                mentions.append(Mention(GLOBAL, path, line, not operation.startswith("LOAD")))
        if operation in _LOADS_ATTRIBUTE + _ASSIGNS_ATTRIBUTE:
            mentions.append(Mention(ATTRIBUTE, [name], line, operation in _ASSIGNS_ATTRIBUTE))
        elif operation == "IMPORT_NAME":
            mentions.append(Mention(IMPORT, [name], line, False))
        elif instruction.opcode in _JUMPS and name not in starts:
            jumps.append((line, name))
    return mentions, [(source, lines[target]) for source, target in jumps]


def anywhere(code: CodeType) -> List[Mention]:
    return _parse(code)[0]


def on_lines(code: CodeType, lines: Set[int]) -> Iterator[Mention]:
    mentions, jumps = _parse(code)
    if sys.version_info < (3, 10):  # These tell of no line that is entered in its middle.
        lines = set(lines)
        for source, target in jumps:
            if source in lines:
                lines.add(target)
    return (mention for mention in mentions if mention.line in lines)
