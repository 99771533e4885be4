"""The entry points of rosinality's `fused` and of NVlabs' `bias_act_plugin`."""

import math

import torch
from torch import Tensor

from ...ops import activations, arguments
from ...ops.activations import LINEAR, LRELU, SWISH
from ...ops.bias_act import FORWARD
from ...ops.bias_act.derivatives import GRADIENT
from ...ops.bias_act.reference import second_derivative
from ...ops.bias_act.spec import Spec, parse_activation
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
    name, limit = activations.NAMES[act], None if clamp < 0 else clamp
    spec = parse_activation(0 if bias is None else dim, name, alpha, gain, limit, True)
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
        y = (GRADIENT if grad == 1 else second_derivative)(spec, x, kept, bias)
    if factor is not None:
        y = y * factor
    return y if y.stride() == x.stride() else torch.empty_like(x).copy_(y)
