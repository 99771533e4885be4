"""The entry points of rosinality's `fused` and of NVlabs' `bias_act_plugin`."""

import math
from typing import Optional

import torch
from torch import Tensor

from ...ops import activations, arguments, layout
from ...ops.activations import LINEAR, LRELU, SWISH
from ...ops.bias_act import FORWARD, GRADIENT, Spec
from . import operands


def fused_bias_act(
    input: Tensor, bias: Tensor, refer: Tensor, act: int, grad: int, alpha: float, scale: float
) -> Tensor:
    """A leaky ReLU (act 3) of `input + bias`, by its own sign (grad 0) or `refer`'s (grad 1)."""
    arguments.check_tensor("input", input)
    x = input.contiguous()
    b, sign = operands.bias(bias, x, 1), operands.matching("refer", refer, x)
    alpha, scale = arguments.real("alpha", alpha), arguments.real("scale", scale)
    y: Tensor
    if grad == 2 and act in (LINEAR, LRELU):
        y = torch.zeros_like(x)
    elif act != LRELU or grad not in (0, 1):
        y = FORWARD(Spec(1, LINEAR, 0.0, scale, math.inf, True), x, b)
    elif grad == 0:
        y = FORWARD(Spec(1, LRELU, alpha, scale, math.inf, True), x, b)
    elif sign is None:
        y = FORWARD(Spec(1, LINEAR, 0.0, scale * alpha, math.inf, True), x, b)
    else:
        if b is not None:
            x = FORWARD(Spec(1, LINEAR, 0.0, 1.0, math.inf, True), x, b)
        # The kernel would read the sign from refer / scale.
        y = GRADIENT(Spec(1, LRELU, alpha, abs(scale), math.inf, True), x, sign.contiguous(), None)
        y = -y if scale < 0 else y
    return y


def bias_act(
    x: Tensor,
    b: Tensor,
    xref: Tensor,
    yref: Tensor,
    dy: Tensor,
    grad: int,
    dim: int,
    act: int,
    alpha: float,
    gain: float,
    clamp: float,
) -> Tensor:
    """The activation (grad 0), or x times its first or second derivative; with x's strides."""
    arguments.check_tensor("x", x)
    if act not in activations.BY_ID or grad not in (0, 1, 2):
        raise ValueError(f"act must be 1 to 9 and grad 0 to 2, got {act!r} and {grad!r}")
    bias, factor = operands.bias(b, x, dim), operands.matching("dy", dy, x)
    scalars = arguments.real("alpha", alpha), arguments.real("gain", gain)
    limit = arguments.limit(None if clamp < 0 else clamp)
    spec = Spec(0 if bias is None else dim, act, *scalars, limit, True)
    y: Tensor
    if grad == 0:
        y = FORWARD(spec, x, bias)
    else:
        if act == SWISH:
            kept = operands.matching("xref", xref, x)
        else:
            kept, bias = operands.matching("yref", yref, x), None
        if kept is None and (act != LINEAR or limit == 0):
            kept = torch.zeros_like(x)
        y = GRADIENT(spec, x, kept, bias) if grad == 1 else _curved(spec, x, kept, bias)
    if factor is not None:
        y = y * factor
    return y if y.stride() == x.stride() else torch.empty_like(x).copy_(y)


def _curved(spec: Spec, x: Tensor, kept: Optional[Tensor], b: Optional[Tensor]) -> Tensor:
    """x * gain * A''. No StyleGAN uses a curved activation, so this has no kernel."""
    if kept is None or spec.act <= LRELU:
        return torch.zeros_like(x)
    y = kept.to(layout.COMPUTE_DTYPES[x.dtype])
    if spec.act == SWISH:
        shape = [-1 if axis == spec.dim else 1 for axis in range(x.dim())]
        t = y if b is None else y + b.to(y.dtype).reshape(shape)
        s = torch.sigmoid(t)
        y, curvature = spec.gain * t * s, s * (1 - s) * (2 + t * (1 - 2 * s))
    else:
        a = y / spec.gain if spec.gain else torch.zeros_like(y)
        curvature = activations.slope_at_output(spec.act, a, spec.alpha) * _growth(spec.act, a)
    result = x.to(y.dtype) * spec.gain * curvature
    if spec.clamp != math.inf:
        result = torch.where(y.abs() < spec.clamp, result, torch.zeros_like(result))
    return result.to(x.dtype)


def _growth(act: int, a: Tensor) -> Tensor:
    """A''(t) / A'(t), given a = A(t)."""
    if act == activations.TANH:
        return -2 * a
    if act == activations.SIGMOID:
        return 1 - 2 * a
    if act == activations.SOFTPLUS:
        return torch.exp(-a)
    return (a < 0).to(a.dtype)  # elu and selu
