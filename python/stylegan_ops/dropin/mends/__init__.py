"""What else stops StyleGAN repositories on a current Python and torch, mended in memory.

This is imported while Python starts, so it does not import torch. See docs/mends.md.
"""

import atexit
import sys
from types import ModuleType

from ... import settings


def _explain_uncaught_error() -> None:
    error = getattr(sys, "last_value", None)
    if error is not None and not hasattr(sys, "ps1"):  # At a prompt, it did not end the program.
        from . import known_errors

        line = known_errors.explain(error)
        if line:
            settings.tell(line)


def start() -> None:
    """Have a known error explained if the program dies of it.

    That is done at exit, so that `sys.excepthook` stays the program's to inspect or replace.
    """
    atexit.unregister(_explain_uncaught_error)
    atexit.register(_explain_uncaught_error)


def mend_torch(torch: ModuleType) -> None:
    from . import checkpoints, ranks

    checkpoints.mend(torch)
    ranks.mend()
    if settings.device() == "cpu":
        from . import cpu

        cpu.activate()
