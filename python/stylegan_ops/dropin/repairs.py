"""Repairs functions that no table knows, and that lean on parts of torch that have changed.

Text only picks the functions to look at. One is passed over only once it has been seen to fail,
and to agree with ours wherever it works.
"""

import re
from types import ModuleType
from typing import Any, Callable, List, NamedTuple

from . import rebinding, settings

_REMOVED_CONVOLUTION = r"convolution_(transpose_)?backward"


class Repair(NamedTuple):
    name: str
    target: str
    sign: str  # A pattern in the module's text.


REPAIRS = (
    Repair("grid-sample", "grid_sample", r"grid_sampler_2d_backward"),
    Repair("conv2d-gradfix", "conv2d", _REMOVED_CONVOLUTION),
    Repair("conv2d-gradfix", "conv_transpose2d", _REMOVED_CONVOLUTION),
    Repair("cuda-version", "is_custom_kernel_supported", r"version\.cuda"),
)


def due(text: str) -> List[Repair]:
    """The repairs that a module may need."""
    return [
        repair
        for repair in REPAIRS
        if re.search(repair.sign, text)
        and re.search(rf"^(def )?{repair.target} ?[(=]", text, re.MULTILINE)
    ]


def _version_check(original: Callable[[], bool], announce: Callable[[], None]) -> Any:
    """It takes `torch.version.cuda` apart, and so fails on a torch that has none."""
    import torch

    def is_custom_kernel_supported() -> bool:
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
    if not callable(original) or rebinding.is_recognised(original):
        return

    def announce() -> None:
        settings.report(f"mended '{repair.name}' in {vars(module).get('__file__')}")

    if repair.name == "cuda-version":
        function = _version_check(original, announce)
    else:
        from . import comparison

        function = comparison.ours_where_broken(module, repair.target, announce)
    rebinding.replace(module, repair.target, function, repair.name)


def apply(module: ModuleType, text: str) -> None:
    for repair in due(text):
        _apply(module, repair)
