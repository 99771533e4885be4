"""Mends for a repository's own modules, where they lean on parts of torch that have changed."""

import contextlib
import threading
import warnings
from types import ModuleType
from typing import Any, Callable, List, Tuple

import torch

from ..rebinding import replace

Announce = Callable[[], None]
Sample = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def _examine(theirs: Sample, ours: Sample) -> Tuple[bool, bool]:
    """Whether a `grid_sample` means what ours does, and whether its second derivative works.

    One that warns has turned itself off, and does not count as working.
    """
    options: Any = {"dtype": torch.float32, "device": "cpu"}
    image = torch.tensor([[[[1, 2], [4, 7]]]], requires_grad=True, **options)
    grid = torch.tensor([[[[0.25, -0.125], [-0.875, 0.75]]]], **options)

    def second_derivative(sample: Sample) -> torch.Tensor:
        (first,) = torch.autograd.grad(sample(image, grid).pow(3).sum(), image, create_graph=True)
        return torch.autograd.grad(first.sum(), image)[0]

    is_same = works = False
    with warnings.catch_warnings(record=True) as caught, contextlib.suppress(Exception):
        warnings.simplefilter("always")
        is_same = torch.allclose(theirs(image, grid), ours(image, grid))
        works = torch.allclose(second_derivative(theirs), second_derivative(ours)) and not caught
    return is_same, works


def grid_sample(module: ModuleType, announce: Announce) -> None:
    """Sample with our function where the module's own has no working second derivative."""
    from ...compat import sampling

    names = vars(module)
    original = names.get("grid_sample")
    if original is None:
        return
    findings: List[Tuple[bool, bool]] = []

    def examine() -> None:
        findings.append(_examine(original, sampling.grid_sample))

    def mended(*args: Any, **kwargs: Any) -> Any:
        given = {**dict(zip(("input", "grid"), args)), **kwargs}
        if len(args) > 2 or set(given) != {"input", "grid"} or not names.get("enabled", True):
            return original(*args, **kwargs)
        if not findings:
            # Not on import, where it would start CUDA too early; and in a thread of its own, which
            # is free of the caller's grad mode, autocast, tracer and transforms.
            thread = threading.Thread(target=examine)
            thread.start()
            thread.join()
            if findings[0] == (True, False):
                announce()
        is_same, works = findings[0]
        # Even those that work have no second derivative for the grid.
        if is_same and (not works or given["grid"].requires_grad):
            return sampling.grid_sample(**given)
        return original(*args, **kwargs)

    replace(module, "grid_sample", mended)


def _has_operator(name: str) -> bool:
    try:
        return hasattr(torch.ops.aten, name)
    except RuntimeError:  # How old releases say no.
        return False


def convolutions(module: ModuleType, announce: Announce) -> None:
    """From torch 1.11 on, use its plain convolutions, whose derivatives are right and fast.

    That release removed the operators from which these modules build their own.
    """
    if not _has_operator("convolution_backward") or not hasattr(module, "conv2d"):
        return
    from ...compat import convolution

    switches = [name for name in ("_should_use_custom_op", "could_use_op") if hasattr(module, name)]
    for name in switches:
        replace(module, name, lambda *args, **kwargs: False)
    if not switches:
        replace(module, "conv2d", convolution.conv2d)
        replace(module, "conv_transpose2d", convolution.conv_transpose2d)
    announce()


def cuda_version_check(module: ModuleType, announce: Announce) -> None:
    """Answer for a check that splits `torch.version.cuda`, in a torch that has none."""
    if torch.version.cuda is None and hasattr(module, "is_custom_kernel_supported"):
        replace(module, "is_custom_kernel_supported", lambda: True)
        announce()
