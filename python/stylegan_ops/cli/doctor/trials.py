"""Runs each operator on a device and compares it with plain PyTorch in float64 on the CPU."""

from typing import Any, Dict, List, NamedTuple, Tuple

import torch
from torch import Tensor

import stylegan_ops

# Relative L2 errors, many times what rounding gives.
_TOLERANCES = {torch.float32: 1e-4, torch.float16: 1e-2}
# Rounding moves a few of filtered_lrelu's hidden samples across a kink, which changes their
# derivative outright.
_KINK_TOLERANCE = 8e-2

_IMAGES = (2, 8, 24, 40)
# A tuple is the shape of a tensor. The networks' calls come first, as they have kernels of their
# own; the last call of each operator takes the general ones.
_CALLS: Dict[str, List[Dict[str, Any]]] = {
    "bias_act": [{"b": (8,), "act": "lrelu", "clamp": 256}, {"b": (40,), "dim": 3, "act": "swish"}],
    "upfirdn2d": [
        {"f": (4, 4), "padding": 1},
        {"f": (4, 4), "up": 2, "padding": [2, 1, 2, 1]},
        {"f": (12,), "down": 2, "padding": 5},
        {"f": (3, 5), "up": 3, "down": [2, 1]},
    ],
    "filtered_lrelu": [
        {"fu": (12,), "fd": (12,), "b": (8,), "up": 2, "down": 2, "padding": 10, "clamp": 256},
        {"fu": (24,), "fd": (12, 12), "b": (8,), "up": 4, "down": 2, "padding": -6},
        {"fu": (5,), "fd": (2, 3), "up": 3},
    ],
}


class Outcome(NamedTuple):
    error: float  # the largest relative error of a float32 result
    fault: str  # empty when all is right


def _noise(shape: Tuple[int, ...]) -> Tensor:
    """The same on every call, and exact in float16."""
    generator = torch.Generator().manual_seed(len(shape))
    return (torch.rand(shape, generator=generator) - 0.5).half().float()


def _run(operator: str, call: Dict[str, Any], x: Tensor, impl: str) -> List[Tensor]:
    arguments = dict(call)
    for name, shape in call.items():
        if isinstance(shape, tuple):
            arguments[name] = (_noise(shape) / 2).to(x.device)
    with torch.enable_grad():
        y = getattr(stylegan_ops, operator)(x.requires_grad_(), impl=impl, **arguments)
        (gradient,) = torch.autograd.grad(y, x, _noise(y.shape).to(y.dtype).to(y.device))
    return [y.detach().cpu().double(), gradient.cpu().double()]


def run(operator: str, device: str, impl: str) -> Outcome:
    worst = 0.0
    for call in _CALLS[operator]:
        expected = _run(operator, call, _noise(_IMAGES).double(), "ref")
        for dtype, tolerance in _TOLERANCES.items():
            results = _run(operator, call, _noise(_IMAGES).to(dtype).to(device), impl)
            errors = [float((a - b).norm() / b.norm()) for a, b in zip(results, expected)]
            limits = tolerance, _KINK_TOLERANCE if operator == "filtered_lrelu" else tolerance
            for what, error, limit in zip(("result", "gradient"), errors, limits):
                if not error <= limit:
                    return Outcome(worst, f"its {dtype} {what} is off by {error:.1e} for {call}")
            if dtype is torch.float32:
                worst = max(worst, errors[0])
    return Outcome(worst, "")
