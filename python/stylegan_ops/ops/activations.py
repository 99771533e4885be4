"""The nine activations in plain PyTorch, with the kernels' one-sided derivatives at the kinks."""

import math
from typing import Callable, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

LINEAR, RELU, LRELU, TANH, SIGMOID, ELU, SELU, SOFTPLUS, SWISH = range(1, 10)

SELU_SCALE = 1.0507009873554805
SELU_ALPHA = 1.6732632423543772


class Activation(NamedTuple):
    id: int
    alpha: float
    gain: float
    function: Callable[[Tensor, float], Tensor]


ACTIVATIONS = {
    "linear": Activation(LINEAR, 0.0, 1.0, lambda t, _: t),
    "relu": Activation(RELU, 0.0, math.sqrt(2), lambda t, _: torch.relu(t)),
    "lrelu": Activation(LRELU, 0.2, math.sqrt(2), lambda t, a: functional.leaky_relu(t, a)),
    "tanh": Activation(TANH, 0.0, 1.0, lambda t, _: torch.tanh(t)),
    "sigmoid": Activation(SIGMOID, 0.0, 1.0, lambda t, _: torch.sigmoid(t)),
    "elu": Activation(ELU, 0.0, 1.0, lambda t, _: torch.where(t < 0, functional.elu(t), t)),
    "selu": Activation(
        SELU, 0.0, 1.0, lambda t, _: torch.where(t < 0, torch.selu(t), t * SELU_SCALE)
    ),
    # The default threshold, 20, is only exact enough for float32.
    "softplus": Activation(SOFTPLUS, 0.0, 1.0, lambda t, _: functional.softplus(t, 1, 40)),
    "swish": Activation(SWISH, 0.0, math.sqrt(2), lambda t, _: t * torch.sigmoid(t)),
}
BY_ID = {activation.id: activation for activation in ACTIVATIONS.values()}
NAMES = {activation.id: name for name, activation in ACTIVATIONS.items()}


def slope_at_output(act: int, a: Tensor, alpha: float) -> Tensor:
    """A'(t), given a = A(t). Swish has none: it is not monotonic."""
    one = torch.ones_like(a)
    if act == TANH:
        return 1 - a * a
    if act == SIGMOID:
        return a * (1 - a)
    if act == ELU:
        return torch.where(a >= 0, one, a + 1)
    if act == SELU:
        return torch.where(a >= 0, one * SELU_SCALE, a + SELU_SCALE * SELU_ALPHA)
    if act == SOFTPLUS:
        return -torch.expm1(-a)
    return one if act == LINEAR else torch.where(a > 0, one, one * (alpha if act == LRELU else 0))


def slope_at_input(act: int, t: Tensor, alpha: float) -> Tensor:
    """A'(t), for swish and for lrelu, whose output loses the sign when alpha is negative."""
    if act == SWISH:
        s = torch.sigmoid(t)
        return s * (1 + t * (1 - s))
    return slope_at_output(act, t, alpha)
