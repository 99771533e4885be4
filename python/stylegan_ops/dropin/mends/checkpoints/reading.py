"""Reads a pickle of tensors and plain data, and calls nothing that the file names.

Python's unpicklers can't be used: they allocate what a length or a memo index asks for, and set
attributes on any class that they are given. This one takes time and memory in proportion to the
file. What it builds is in `values`.
"""

import pickletools
from typing import BinaryIO, Callable, Dict, List

from . import values
from .values import DamagedError, check, expect

_NUMBERS = "BININT BININT1 BININT2 LONG1 BINFLOAT"
_TEXTS = "BINUNICODE SHORT_BINUNICODE BINBYTES SHORT_BINBYTES"
_LITERALS = frozenset(f"{_NUMBERS} {_TEXTS}".split())
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_EMPTY: Dict[str, Callable[[], object]] = {"EMPTY_LIST": list, "EMPTY_DICT": dict, "EMPTY_SET": set}
#: How many items an instruction takes from the stack, of those that need no mark.
_TAKES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3, "APPEND": 1, "SETITEM": 2}
_TAKES_ALL = ("TUPLE", "APPENDS", "SETITEMS", "ADDITEMS")


class Reader:
    """A part of a file, from its present position, that is never asked for more than it holds."""

    def __init__(self, file: BinaryIO, size: int, encoding: str) -> None:
        self._file = file
        self._left = size
        self._encoding = encoding  # Of Python 2's strings.
        self._builder = values.Builder(allowance=size)

    def read(self, count: int) -> bytes:
        data = self._file.read(count) if 0 <= count <= self._left else b""
        check(len(data) == count, "it ends too early")
        self._left -= count
        return data

    def readline(self) -> bytes:
        line = self._file.readline(self._left)
        self._left -= len(line)
        check(line.endswith(b"\n"), "it ends too early")
        return line

    def integer(self, width: int = 8) -> int:
        return int.from_bytes(self.read(width), "little", signed=True)

    def pickle(self, persistent: Callable[[object], object] = values.no_reference) -> object:
        """The next pickle. `persistent` gives the object behind a reference to outside it."""
        try:
            return self._unpickle(persistent)
        except (ValueError, LookupError, TypeError) as error:
            raise DamagedError(f"its pickle is malformed: {error}") from None

    def _unpickle(self, persistent: Callable[[object], object]) -> object:
        builder = self._builder
        stack: List[object] = []
        below_marks: List[List[object]] = []
        memo: Dict[object, object] = {}
        for opcode, argument, _ in pickletools.genops(self):  # type: ignore[arg-type]
            name = opcode.name
            if name in _LITERALS:
                stack.append(argument)
            elif name in _CONSTANTS:
                stack.append(_CONSTANTS[name])
            elif name in _EMPTY:
                stack.append(_EMPTY[name]())
            elif name in ("BINSTRING", "SHORT_BINSTRING"):
                data = str(argument).encode("latin-1")
                stack.append(data if self._encoding == "bytes" else data.decode(self._encoding))
            elif name in ("BINPUT", "LONG_BINPUT", "MEMOIZE"):
                memo[len(memo) if argument is None else argument] = stack[-1]
            elif name in ("BINGET", "LONG_BINGET"):
                stack.append(memo[argument])
            elif name == "MARK":
                below_marks.append(stack)
                stack = []
            elif name in _TAKES or name in _TAKES_ALL:
                if name in _TAKES:
                    items = [stack.pop() for _ in range(_TAKES[name])][::-1]
                else:
                    items, stack = stack, below_marks.pop()
                if name.startswith("TUPLE"):
                    stack.append(tuple(items))
                elif name.startswith("APPEND"):
                    expect(stack[-1], list).extend(items)
                elif name == "ADDITEMS":
                    expect(stack[-1], set).update(map(builder.key, items))
                else:
                    check(len(items) % 2 == 0, "a key has no value")
                    expect(stack[-1], dict).update(zip(map(builder.key, items[::2]), items[1::2]))
            elif name == "GLOBAL":
                stack.append(values.named(*str(argument).split(" ", 1)))
            elif name == "STACK_GLOBAL":
                attribute, module = expect(stack.pop(), str), expect(stack.pop(), str)
                stack.append(values.named(module, attribute))
            elif name in ("REDUCE", "NEWOBJ"):
                arguments = expect(stack.pop(), tuple)
                stack.append(builder.call(stack.pop(), arguments))
            elif name == "BUILD":
                state = stack.pop()
                builder.set_state(stack[-1], state)
            elif name == "BINPERSID":
                stack.append(persistent(stack.pop()))
            else:
                check(name in ("PROTO", "FRAME", "STOP"), f"its pickle has the instruction {name}")
        check(len(stack) == 1 and not below_marks, "its pickle does not end with one object")
        return stack[0]
