"""Mends for a repository's own modules, where they lean on parts of torch that have changed."""

import warnings
from types import ModuleType
from typing import Any, Callable, List

import torch

from ..rebinding import replace

Announce = Callable[[], None]
Sample = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def _has_second_derivative(sample: Sample) -> bool:
    """Try a `grid_sample` on one pixel. A warning counts as failure: it has turned itself off."""
    options: Any = {"dtype": torch.float32, "device": "cpu"}
    image = torch.full((1, 1, 1, 1), 3.0, requires_grad=True, **options)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            cube = sample(image, torch.zeros(1, 1, 1, 2, **options)).pow(3).sum()
            (first,) = torch.autograd.grad(cube, image, create_graph=True)
            (second,) = torch.autograd.grad(first.sum(), image)
        except Exception:
            return False
    return not caught and second.item() == 18


def grid_sample(module: ModuleType, announce: Announce) -> None:
    """Sample with our function where the module's own has no working second derivative."""
    from ...compat import sampling

    names = vars(module)
    original = names.get("grid_sample")
    if original is None:
        return
    works: List[bool] = []  # Found out at the first call that needs a gradient.

    def mended(input: torch.Tensor, grid: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        if args or kwargs or not names.get("enabled", True):
            return original(input, grid, *args, **kwargs)
        if sampling.needs_own_backward(input, grid):
            if not works:
                works.append(_has_second_derivative(original))
                if not works[0]:
                    announce()
            if works[0] and not grid.requires_grad:  # None of them has it for the grid.
                return original(input, grid)
        return sampling.grid_sample(input, grid)

    replace(module, "grid_sample", mended)


def convolutions(module: ModuleType, announce: Announce) -> None:
    """From torch 1.11 on, use its plain convolutions, whose derivatives are right and fast.

    That release removed the operators from which these modules build their own.
    """
    if not hasattr(torch.ops.aten, "convolution_backward") or not hasattr(module, "conv2d"):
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
