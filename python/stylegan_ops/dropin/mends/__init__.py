"""What else stops StyleGAN repositories on a current Python and torch, mended in memory.

This is imported while Python starts, so it does not import torch. See docs/mends.md.
"""

import atexit
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Callable

from ... import settings
from .. import patching

if TYPE_CHECKING:
    from torch.nn.parallel import DistributedDataParallel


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


def _init_ddp(
    original: Callable[..., None], self: "DistributedDataParallel", *args: object, **kwargs: object
) -> None:
    from . import ranks

    original(self, *args, **kwargs)
    ranks.note(self, bool(kwargs.get("init_sync", True)))


def mend_torch(torch: ModuleType) -> None:
    from . import checkpoints

    checkpoints.mend(torch)
    patching.wrap(torch.nn.parallel.DistributedDataParallel, "__init__", _init_ddp)
    if settings.device() == "cpu":
        from . import cpu

        cpu.activate()
