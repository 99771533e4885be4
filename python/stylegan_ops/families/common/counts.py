"""Under `--verbose`, counts which calls of each function were ours, and ends the run with a table.

Otherwise nothing here is put in a call's way. Calls that torch compiles are not counted.
"""

import atexit
import collections
import threading
from types import FunctionType
from typing import Callable, Counter, Dict, List, Optional

from ... import settings
from ...reads.redirect import Redirect, copy_of

Function = Callable[..., object]

_REASONS_SHOWN = 3


class _Thread(threading.local):
    def __init__(self) -> None:
        #: For each counted call that is under way, why it is not ours.
        self.reasons: List[Optional[str]] = []


_thread = _Thread()
_tallies: Dict[str, Counter[Optional[str]]] = {}


def _report() -> None:
    lines = table()
    if lines:
        settings.report("\n".join(lines))


def counter(function: FunctionType) -> Callable[[Optional[str]], None]:
    """Takes for each call the reason why it was not ours, or None."""
    if not _tallies:
        atexit.register(_report)
    name = f"{function.__globals__.get('__name__')}.{function.__qualname__}"
    tally = _tallies.setdefault(name, collections.Counter())
    return lambda reason: tally.update((reason,))


def fall_back(reason: str) -> None:
    """The innermost counted call goes on in the program's own code."""
    if _thread.reasons:
        _thread.reasons[-1] = reason


def counting(ours: Function, count: Callable[[Optional[str]], None]) -> Function:
    """A replacement, each of whose calls counts as ours unless it falls back."""

    from ...ops.torch_internals import is_compiling

    def counted(*args: object, **kwargs: object) -> object:
        if is_compiling():
            return ours(*args, **kwargs)
        _thread.reasons.append(None)
        try:
            return ours(*args, **kwargs)
        finally:
            count(_thread.reasons.pop())

    return counted


def note_fallbacks(fallback: FunctionType, why: Callable[..., str]) -> None:
    """From now on, a call of this copy of an original is a fallback. `why` gets its arguments."""
    from ...ops.torch_internals import is_compiling

    original = copy_of(fallback)

    def noted(*args: object, **kwargs: object) -> object:
        fall_back(why(*args))
        return original(*args, **kwargs)

    Redirect(fallback, original, noted, lambda: not is_compiling(), is_method=False)


def table() -> List[str]:
    """Nothing if no counted function was called."""
    rows = []
    for name, tally in sorted(_tallies.items()):
        reasons = [(reason, n) for reason, n in tally.most_common() if reason is not None]
        kept = sum(n for _, n in reasons)
        if tally:
            rows.append(f"{tally[None]:>9} {kept:>9}  {name}")
            rows += (f"{'':21}  {n}: {reason}" for reason, n in reasons[:_REASONS_SHOWN])
    heading = ["the calls of this run", f"{'ours':>9} {'not ours':>9}  function, and why not"]
    return heading + rows if rows else []
