"""Finds out who asks for a missing name: source code, an unpickler, or a mere probe."""

import builtins
import collections
import dis
import functools
import inspect
from types import BuiltinFunctionType, CodeType, FrameType
from typing import Iterable, Iterator, List, NamedTuple, Optional, Set, Tuple, cast

_UNPICKLES = {"load", "loads", "find_class"}
_ASKS = {"hasattr", "getattr", "find_spec", "import_module", "__import__"}
_ROWS = (list, tuple)


def _offset(frame: FrameType) -> int:
    """Of the current instruction. Before Python 3.11, `f_lasti` may point at a prefix of it."""
    code, offset = frame.f_code.co_code, frame.f_lasti
    while code[offset] == dis.EXTENDED_ARG:
        offset += 2
    return offset


def instruction(frame: FrameType) -> str:
    """What a frame is doing: ``np.float`` is a lookup, and ``hasattr(np, "float")`` a call."""
    return dis.opname[frame.f_code.co_code[_offset(frame)]]


@functools.lru_cache(maxsize=256)
def _loads_on(code: CodeType, line: int) -> List[dis.Instruction]:
    loads, current = [], None
    starts = dict(dis.findlinestarts(code))
    for each in dis.get_instructions(code):
        current = starts.get(each.offset, current)
        if current == line and each.opname.startswith("LOAD_") and "CONST" not in each.opname:
            loads.append(each)
    return loads


def _compiled_in(value: object) -> Iterator[str]:
    """The names of the compiled functions that a value is, or holds as a table or a partial."""
    held = [*value.values()] if type(value) is dict else value if type(value) in _ROWS else [value]
    for each in cast(Iterable[object], held):
        function = each.func if type(each) is functools.partial else each
        if type(function) is BuiltinFunctionType:
            yield function.__name__


def _called_on_the_line(frame: FrameType) -> Set[str]:
    """A function that is written in C leaves no frame. So these are the names on the current line,
    and the own names of the compiled functions that they stand for."""
    names: Set[str] = set()
    variables = collections.ChainMap(dict(frame.f_locals), frame.f_globals)
    value = None
    for load in _loads_on(frame.f_code, frame.f_lineno):
        for name in map(str, load.argval if isinstance(load.argval, tuple) else [load.argval]):
            if load.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                value = inspect.getattr_static(value, name, None)
            else:
                value = variables.get(name)
            names.update([name], _compiled_in(value))
    return names


def is_unpickling(frame: FrameType) -> bool:
    """Whether what a frame has called is an unpickler, which looks up the names in a file."""
    if frame.f_globals.get("__name__") == "pickle":
        return True
    names = _called_on_the_line(frame)
    return bool(names & _UNPICKLES) and not names & _ASKS


def is_scripting(frame: FrameType) -> bool:
    """Whether it has called TorchScript's compiler, which looks up the names in source code."""
    is_torchs = str(frame.f_globals.get("__name__")).startswith("torch.jit.")
    return is_torchs and not _called_on_the_line(frame) & _ASKS


class Import(NamedTuple):
    frame: FrameType
    module: str
    names: Tuple[str, ...]  # Those after ``from module import``.


def import_under_way(frame: Optional[FrameType], wanted: str) -> Optional[Import]:
    """The statement or unpickler for which a finder was called. None for `find_spec` and such."""
    hook = getattr(builtins.__import__, "__code__", None)  # Debuggers put their own there.

    def is_importing(frame: FrameType) -> bool:
        return (
            frame.f_code.co_filename.startswith("<frozen importlib._boot") or frame.f_code is hook
        )

    while frame is not None and not is_importing(frame):
        frame = frame.f_back
    while frame is not None and is_importing(frame):
        frame = frame.f_back
    if frame is None:
        return None
    if instruction(frame) != "IMPORT_NAME":
        return Import(frame, wanted, ()) if is_unpickling(frame) else None
    end = _offset(frame)
    *_, names, module = (
        each.argval
        for each in dis.get_instructions(frame.f_code)
        if each.offset <= end and each.opcode != dis.EXTENDED_ARG
    )
    return Import(frame, module, names if isinstance(names, tuple) else ())
