"""The states of torch in which a program may run."""

from functools import partial
from typing import Callable, Hashable, Optional, Tuple

import torch

from ...ops import torch_internals as internals
from ...reads.modes import is_foreign_mode_on

_is_stream_capturing: Callable[[], bool] = (
    internals.find("cuda.is_current_stream_capturing") or bool
)
_may_autocast: Callable[[], bool] = internals.find("_C._is_any_autocast_enabled") or (lambda: True)
_is_cuda_started: Callable[[], bool] = torch.cuda.is_initialized


def _autocast_on(device: str) -> Tuple[Callable[[], object], Callable[[], object]]:
    """Whether it is on, and its dtype. The older functions warn where the newer ones exist."""
    if hasattr(torch, "get_autocast_dtype"):
        return partial(torch.is_autocast_enabled, device), partial(torch.get_autocast_dtype, device)
    switch, kind = (
        ("is_autocast_cpu_enabled", "cpu") if device == "cpu" else ("is_autocast_enabled", "gpu")
    )
    return internals.find(switch) or bool, internals.find(f"get_autocast_{kind}_dtype") or str


_AUTOCASTS = _autocast_on("cuda"), _autocast_on("cpu")


def is_eager() -> bool:
    """torch's compiler is shown the program's own code."""
    return not internals.is_compiling()


def obstacle() -> Optional[str]:
    """Why none may run now."""
    if internals.is_tracing():
        return "torch is tracing it"
    if internals.is_transforming() or internals.is_forward_ad_on():
        return "it runs under a transform of torch's"
    if internals.dispatch_modes() or is_foreign_mode_on():
        return "it runs under a function or dispatch mode"
    return None


def autocast_state() -> Hashable:
    """None if autocast is off."""
    if not _may_autocast():
        return None
    state = [is_on() and dtype() for is_on, dtype in _AUTOCASTS]
    return tuple(state) if any(each is not False for each in state) else None


def is_capturing() -> bool:
    return _is_cuda_started() and _is_stream_capturing()
