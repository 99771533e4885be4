"""What else stops StyleGAN repositories on a current Python and torch, mended in memory.

hooks.py calls what this file exports. It is imported while Python starts, so it does not import
torch. See docs/mends.md.
"""

import atexit
import sys
from types import ModuleType

from .. import settings
from . import local_rank, lookups, removed
from .lookups import stand_in

__all__ = ["LIBRARY_MODULES", "mend_library", "stand_in", "start"]

LIBRARY_MODULES = frozenset(
    removed.home(row) for _, row in removed.rows() if not isinstance(row, removed.Gone)
) | {"argparse", "torch"}


def _explain_uncaught_error() -> None:
    error = getattr(sys, "last_value", None)
    if error is not None and not hasattr(sys, "ps1"):  # At a prompt, it did not end the program.
        from .. import known_errors

        line = known_errors.explain(error)
        if line:
            settings.tell(line)


def start() -> None:
    """Have a known error explained if the program dies of it.

    That is done at exit, so that `sys.excepthook` stays the program's to inspect or replace.
    """
    atexit.unregister(_explain_uncaught_error)
    atexit.register(_explain_uncaught_error)


def _allow_namespaces(torch: ModuleType) -> None:
    """rosinality's checkpoints hold their options, in an object that has no code to run."""
    if hasattr(torch.serialization, "add_safe_globals"):
        import argparse

        if argparse.Namespace not in torch.serialization.get_safe_globals():
            torch.serialization.add_safe_globals([argparse.Namespace])


def mend_library(module: ModuleType) -> None:
    """Mend one of `LIBRARY_MODULES` that has run. Doing it again changes nothing."""
    lookups.watch(module)
    if module.__name__ == "argparse":
        local_rank.mend(module)
    elif module.__name__ == "torch":
        _allow_namespaces(module)
        if settings.device() == "cpu":
            from . import cpu

            cpu.activate()
