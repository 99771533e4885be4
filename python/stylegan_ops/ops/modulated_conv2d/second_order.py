"""Gradients of the fused modulated_conv2d that have a history, or that a transform watches."""

from typing import List, Sequence

import torch
from torch import Tensor

from .. import layout
from ..bias_act.derivatives import GRADIENT, sum_to_bias
from ..bias_act.spec import has_one_slope
from ..routing import Operand
from . import composed
from .spec import Operands, Spec

_BIAS, _NOISE, _NOISE_GAIN = map(Operands._fields.index, ("b", "noise", "noise_gain"))


def gradients(
    spec: Spec, asked: Sequence[bool], dy: Tensor, y: Operand, operands: Operands
) -> List[Operand]:
    g = through_activation(spec, dy, y)
    found: List[Operand] = [None] * len(operands)
    if operands.b is not None and asked[_BIAS]:
        found[_BIAS] = sum_to_bias(g, [0, 2, 3], operands.b.dtype)
    others = [index for index, is_asked in enumerate(asked) if is_asked and index != _BIAS]
    if not others:
        return found
    if not (asked[_NOISE] or asked[_NOISE_GAIN]):
        operands = operands._replace(noise=None, noise_gain=None)
    keeps_history = torch.is_grad_enabled()
    with torch.enable_grad():
        # With a view of its own, an x that the styles were made from is not counted twice.
        x = operands.x
        x = x.view_as(x) if x.requires_grad or not asked[0] else x.detach().requires_grad_()
        operands = operands._replace(x=x)
        t = composed.before_bias(spec, operands)
        sources = [
            each for index, each in enumerate(operands) if index in others and each is not None
        ]
        results = torch.autograd.grad(
            t, sources, g.to(t.dtype), create_graph=keeps_history, allow_unused=True
        )
    for index, gradient in zip(others, results):
        found[index] = gradient
    return found


def through_activation(spec: Spec, dy: Tensor, y: Operand) -> Tensor:
    if has_one_slope(spec.activation) and spec.activation.gain == 1:
        return dy
    g: Tensor = GRADIENT(spec.activation, dy, y, None)
    return g


def noise_gradient(g: Tensor, shape: Sequence[int], gain: Operand) -> Tensor:
    is_shared = len(shape) < 4 or shape[0] == 1
    total = g.sum((0, 1) if is_shared else 1, dtype=layout.COMPUTE_DTYPES[g.dtype])
    return (total if gain is None else total * gain.reshape(())).reshape(shape)
