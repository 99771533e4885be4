"""torch's function and dispatch modes, through which a program sees and edits every operation."""

from typing import Callable, List

from ..ops.compiling import constant_when_compiled
from ..ops.torch_internals import find
from . import libraries

_count_function_modes: Callable[[], int] = find("_C._len_torch_function_stack") or int
_count_dispatch_modes: Callable[[], int] = find("_C._len_torch_dispatch_stack") or int
_function_mode: Callable[[int], object] = find("_C._get_function_stack_at")
_dispatch_mode: Callable[[int], object] = find("_C._get_dispatch_stack_at")


def _active() -> List[object]:
    functions = map(_function_mode, range(_count_function_modes()))
    return [*functions, *map(_dispatch_mode, range(_count_dispatch_modes()))]


@constant_when_compiled
def is_foreign_mode_on() -> bool:
    """torch's own modes don't count: they trace, or set the default device."""
    if not (_count_function_modes() or _count_dispatch_modes()):
        return False
    return not all(libraries.is_library(libraries.home_of(mode)) for mode in _active())
