"""The code that a call runs, and of the program's code also the lines."""

import gc
import sys
from types import CodeType, FrameType
from typing import Callable, Dict, NamedTuple, Optional, Set, Tuple, TypeVar

from .. import libraries

T = TypeVar("T")

_STEPS_PER_LINE = 3  # One usually launches a kernel or two.
_GENERATED_FILES = ("<stylegan_ops", "<launch of")


class Line(NamedTuple):
    code: CodeType
    number: int

    def __str__(self) -> str:
        return f"{self.code.co_filename}:{self.number} ({self.code.co_name})"


def _is_programs(frame: FrameType) -> bool:
    home = str(frame.f_globals.get("__name__"))
    is_generated = frame.f_code.co_filename.startswith(_GENERATED_FILES)
    return not (is_generated or home.startswith("namedtuple_") or libraries.is_library(home))


def running_line() -> Optional[Line]:
    """The innermost line of the program that this thread is running."""
    frame: Optional[FrameType] = sys._getframe()
    while frame is not None and not _is_programs(frame):
        frame = frame.f_back
    return None if frame is None else Line(frame.f_code, frame.f_lineno)


class Ran:
    """One code object, as it ran with one set of globals."""

    def __init__(self, frame: FrameType) -> None:
        self.code, self.variables = frame.f_code, frame.f_globals
        self.home = str(self.variables.get("__name__"))
        self.is_programs = _is_programs(frame)
        self.lines: Set[int] = set()


class Trace:
    def __init__(self) -> None:
        self.ran: Dict[Tuple[int, int], Ran] = {}
        #: The calls, and the program's lines: a measure of the host's work that no load disturbs.
        self.steps = 0
        #: The call imported a module. Later calls won't, so nothing of it is kept.
        self.has_imported = False

    def run(self, call: Callable[[], T]) -> T:
        """A debugger or a coverage tool misses this call, and goes on after it."""
        earlier, was_collecting = sys.gettrace(), gc.isenabled()
        gc.disable()  # Finalisers are no part of the call.
        sys.settrace(self._on_call)
        try:
            return call()
        finally:
            sys.settrace(earlier)
            if was_collecting:
                gc.enable()

    def covers(self, other: "Trace") -> bool:
        """Whether this ran all that the other did, of the program's code and of torch's layers."""
        return not other.has_imported and all(
            key in self.ran and ran.lines <= self.ran[key].lines
            for key, ran in other.ran.items()
            if ran.is_programs or ran.home.startswith("torch.nn.")
        )

    def _on_call(self, frame: FrameType, event: str, argument: object) -> Optional[Callable]:  # type: ignore[type-arg]
        if frame.f_code.co_name == "<module>" and "__spec__" in frame.f_globals:
            sys.settrace(None)
            self.has_imported, self.ran = True, {}
            return None
        self.steps += 1
        key = id(frame.f_code), id(frame.f_globals)
        ran = self.ran.get(key) or self.ran.setdefault(key, Ran(frame))
        return self._on_line if ran.is_programs else None

    def _on_line(self, frame: FrameType, event: str, argument: object) -> Optional[Callable]:  # type: ignore[type-arg]
        if event == "line":
            self.steps += _STEPS_PER_LINE
            self.ran[id(frame.f_code), id(frame.f_globals)].lines.add(frame.f_lineno)
        return self._on_line
