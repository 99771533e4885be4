"""Repairs functions that no table knows, and that lean on parts of torch that have changed.

Text only picks the functions to look at. One is passed over only once it has been seen to fail,
and to agree with ours wherever it works.
"""

import re
from types import FunctionType, ModuleType
from typing import Callable, List, NamedTuple, Sequence

from .. import settings
from ..reads.redirect import redirect_of
from . import patching

# Comparing calls a function, which may have side effects. So it is kept for code that uses one of
# torch's private operators in a form that is gone, or that has the switch of a gradfix module.
_SWITCH = r"^enabled\b"
_SAMPLER = "grid_sampler_2d_backward"
_OLD_SAMPLER = rf"aten::{_SAMPLER}|{_SAMPLER}\(.{{0,200}}False\)|{_SWITCH}"
_CONVOLUTION = r"convolution_(transpose_)?backward"
_OLD_CONVOLUTION = rf"{_CONVOLUTION}_weight|{_SWITCH}"


class Repair(NamedTuple):
    name: str
    target: str
    signs: Sequence[str]  # Patterns that the module's code must all have.


REPAIRS = (
    Repair("grid-sample", "grid_sample", [_SAMPLER, _OLD_SAMPLER]),
    Repair("conv2d-gradfix", "conv2d", [_CONVOLUTION, _OLD_CONVOLUTION]),
    Repair("conv2d-gradfix", "conv_transpose2d", [_CONVOLUTION, _OLD_CONVOLUTION]),
    Repair("cuda-version", "is_custom_kernel_supported", [r"version\.cuda"]),
)


def due(text: str) -> List[Repair]:
    """The repairs that a module may need."""
    code = re.sub(r"#.*", "", text)
    return [
        repair
        for repair in REPAIRS
        if all(
            re.search(sign, code, re.MULTILINE)
            for sign in (rf"^(def )?{repair.target} ?[(=]", *repair.signs)
        )
    ]


def _version_check(announce: Callable[[], None]) -> Callable[..., object]:
    """It takes `torch.version.cuda` apart, and so fails on a torch that has none."""
    import torch

    def is_custom_kernel_supported(original: Callable[[], bool]) -> bool:
        try:
            return original()
        except (AttributeError, IndexError):
            if torch.version.cuda is not None:
                raise
        announce()
        return True

    return is_custom_kernel_supported


def _apply(module: ModuleType, repair: Repair) -> None:
    original = vars(module).get(repair.target)
    if not callable(original) or (isinstance(original, FunctionType) and redirect_of(original)):
        return

    def announce() -> None:
        settings.report(f"mended '{repair.name}' in {vars(module).get('__file__')}")

    if repair.name == "cuda-version":
        around = _version_check(announce)
    else:
        from . import comparison

        around = comparison.ours_where_broken(module, repair.target, announce)
    patching.wrap(module, repair.target, around)


def apply(module: ModuleType, text: str) -> None:
    for repair in due(text):
        _apply(module, repair)
