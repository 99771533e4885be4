"""Runs each operator on a device and compares it with plain PyTorch in float64 on the CPU."""

import contextlib
from typing import Iterator, List, NamedTuple, Tuple

import torch
from torch import Tensor

import stylegan_ops

from ..ops import registry

# Relative L2 errors, many times what rounding gives.
_TOLERANCES = {torch.float32: 1e-4, torch.float16: 1e-2}
# For a gradient where rounding moves a few values across a kink.
_KINK_TOLERANCE = 8e-2


class Outcome(NamedTuple):
    error: float  # the largest relative error of a float32 result
    fault: str  # empty when all is right


def _noise(shape: Tuple[int, ...]) -> Tensor:
    """The same on every call, and exact in float16."""
    generator = torch.Generator().manual_seed(len(shape))
    return (torch.rand(shape, generator=generator) - 0.5).half().float()


def _run(
    operator: str, sample: registry.Sample, dtype: torch.dtype, device: str, impl: str
) -> List[Tensor]:
    tensors = {name: (_noise(shape) / 2).to(device) for name, shape in sample.tensors.items()}
    x = (2 * tensors.pop("x")).to(dtype)
    with torch.enable_grad():
        function = getattr(stylegan_ops, operator)
        y = function(x.requires_grad_(), impl=impl, **tensors, **sample.options)
        (gradient,) = torch.autograd.grad(y, x, _noise(y.shape).to(y.dtype).to(y.device))
    return [y.detach().cpu().double(), gradient.cpu().double()]


@contextlib.contextmanager
def _without_tf32() -> Iterator[None]:
    """With it, a float32 convolution is no more exact than a float16 one."""
    cudnn = torch.backends.cudnn
    before, cudnn.allow_tf32 = getattr(cudnn, "allow_tf32", False), False
    try:
        yield
    finally:
        cudnn.allow_tf32 = before


@_without_tf32()
def run(operator: str, device: str, impl: str) -> Outcome:
    worst = 0.0
    for sample in registry.samples(operator):
        expected = _run(operator, sample, torch.float64, "cpu", "ref")
        for dtype, tolerance in _TOLERANCES.items():
            results = _run(operator, sample, dtype, device, impl)
            errors = [float((a - b).norm() / b.norm()) for a, b in zip(results, expected)]
            limits = tolerance, _KINK_TOLERANCE if sample.rounds_before_kink else tolerance
            for what, error, limit in zip(("result", "gradient"), errors, limits):
                if not error <= limit:
                    call = dict(sample.tensors, **sample.options)
                    return Outcome(worst, f"its {dtype} {what} is off by {error:.1e} for {call}")
            if dtype is torch.float32:
                worst = max(worst, errors[0])
    return Outcome(worst, "")
