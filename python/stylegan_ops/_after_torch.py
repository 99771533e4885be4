"""Has the operators loaded once torch has been imported, without importing it."""

import contextlib
import sys
from importlib import util
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Callable, Optional

_OPERATORS = (f"{__package__}.ops.", f"{__package__}.native.")


class _Finder:
    """Lets the other finders find torch, and follows its loader with the function."""

    def __init__(self, function: Callable[[], None]) -> None:
        self._function = function
        self._is_searching = False

    def find_spec(
        self, name: str, path: object = None, target: object = None
    ) -> Optional[ModuleSpec]:
        if name != "torch" or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = util.find_spec(name)
        finally:
            self._is_searching = False
        # Our faults must not fail `import torch`, here or below. The operators then load on use.
        with contextlib.suppress(Exception):
            from .dropin.startup._stylegan_ops_startup import run_after

            return spec and run_after(spec, self._follow_up)
        return spec

    def _follow_up(self, torch: ModuleType) -> None:
        if any(_is_importing(name) for name in list(sys.modules) if name.startswith(_OPERATORS)):
            return  # One of their own modules imported torch, and is only halfway through.
        with contextlib.suppress(Exception):  # It is raised again when an operator is used.
            self._function()


def _is_importing(name: str) -> bool:
    return bool(getattr(getattr(sys.modules[name], "__spec__", None), "_initializing", False))


def call(function: Callable[[], None]) -> None:
    """Call `function` now if torch is there, or else right after its import.

    In the middle of torch's own import, neither is possible.
    """
    if sys.modules.get("torch") is None:
        sys.meta_path.insert(0, _Finder(function))
    elif not _is_importing("torch"):
        function()
