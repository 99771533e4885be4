"""What can go wrong in the native layer, and how users hear of it."""

import warnings
from typing import Dict

from ..settings import is_on


class KernelsUnavailableError(RuntimeError):
    """The kernels can't be used on some device. Operators raise it only in strict mode."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"stylegan-ops can't use its kernels: {self.cause}. To mend it: {self.remedy}"


class FallbackWarning(RuntimeWarning):
    """The kernels can't be used, so the slower plain PyTorch reference runs."""


_reported: Dict[str, object] = {}


def is_strict() -> bool:
    return is_on("STYLEGAN_OPS_STRICT")


def report(error: KernelsUnavailableError) -> None:
    """Raise in strict mode; otherwise warn, once for each cause."""
    if is_strict():
        raise KernelsUnavailableError(error.cause, error.remedy) from None
    first = object()
    if _reported.setdefault(error.cause, first) is first:
        warnings.warn(
            f"{error}\nUntil then the operators use plain PyTorch, which is right but slower.",
            FallbackWarning,
            stacklevel=2,
        )
