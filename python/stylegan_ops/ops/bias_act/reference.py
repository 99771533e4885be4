"""bias_act and its derivatives in plain PyTorch."""

import math
from typing import Optional

import torch
from torch import Tensor

from .. import activations, layout
from ..activations import LINEAR, LRELU, RELU, SWISH
from .spec import Spec, needs_input


def forward(spec: Spec, x: Tensor, b: Optional[Tensor]) -> Tensor:
    t = layout.with_bias(x, b, spec.dim)
    if spec.nvlabs_numerics and spec.act == RELU:
        t = torch.where(t > 0, t, torch.zeros_like(t))
    y = activations.BY_ID[spec.act].function(t, spec.alpha)
    if spec.gain != 1:
        y = y * spec.gain
    if spec.clamp <= torch.finfo(y.dtype).max:
        limited = y.detach().clamp(-spec.clamp, spec.clamp)
        if spec.nvlabs_numerics:
            limited = torch.where(limited == limited, limited, torch.full_like(y, -spec.clamp))
            if spec.act == LINEAR:
                zero = y - y.detach()  # with a derivative of 1
                limited = limited + torch.where(zero == 0, zero, torch.zeros_like(y))
        y = torch.where(y.abs() < spec.clamp, y, limited)
    return layout.as_result(y, x)


def gradient(spec: Spec, dy: Tensor, kept: Optional[Tensor], b: Optional[Tensor]) -> Tensor:
    """dy times the slope at `kept`; see `derivatives.GRADIENT`."""
    wide = layout.COMPUTE_DTYPES[dy.dtype]
    dx = dy.to(wide) * spec.gain
    if kept is None:
        return layout.as_result(dx, dy)
    clamp = torch.full((), spec.clamp, dtype=torch.float64, device="cpu").to(wide)
    if needs_input(spec):
        t = layout.with_bias(kept.to(wide), b, spec.dim)
        y = activations.BY_ID[spec.act].function(t, spec.alpha) * spec.gain
        dx = dx * activations.slope_at_input(spec.act, t, spec.alpha)
    else:
        y = kept.to(wide)
        a = y / spec.gain if spec.gain else torch.zeros_like(y)
        dx = dx * activations.slope_at_output(spec.act, a, spec.alpha)
        if not spec.nvlabs_numerics:  # a limited result was stored as the rounded clamp
            clamp = clamp.to(kept.dtype).to(wide)
    if spec.clamp != math.inf:
        dx = torch.where(y.abs() < clamp, dx, torch.zeros_like(dx))
    return layout.as_result(dx, kept)


def second_derivative(
    spec: Spec, dy: Tensor, kept: Optional[Tensor], b: Optional[Tensor]
) -> Tensor:
    """dy times the derivative of that slope by the input, for NVlabs' plugin."""
    if kept is None or spec.act <= LRELU:
        return torch.zeros_like(dy)
    with torch.enable_grad():
        point = kept.detach().to(layout.COMPUTE_DTYPES[dy.dtype]).requires_grad_()
        slope = gradient(spec, torch.ones_like(point), point, b)
        (change,) = torch.autograd.grad(slope, point, dy.to(point.dtype))
    if spec.act != SWISH:  # `point` is the result, which itself changes by the slope
        change = change * slope.detach()
    return change.to(dy.dtype)
