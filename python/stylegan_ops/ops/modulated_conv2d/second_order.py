"""Gradients of the fused modulated_conv2d that have a history, or that a transform watches.

R1 and path length ask for those of x and the styles. The first is a modulated convolution again,
with the weight transposed and the resampling reversed, so the fused primitive gives it a history.
All others come from differentiating `composed`.
"""

from typing import Callable, List, Sequence, Tuple

import torch
from torch import Tensor

from .. import filters, layout, routing, torch_internals, upfirdn2d
from ..bias_act.derivatives import GRADIENT, sum_to_bias
from ..bias_act.spec import IDENTITY, has_one_slope
from ..routing import Operand
from . import composed, scaling
from .spec import Operands, Spec

Fused = Callable[[Spec, Operands], Tensor]

_X, _WEIGHT, _STYLES, _BIAS, _NOISE, _, _NOISE_GAIN, _ = range(len(Operands._fields))


def gradients(
    fused: Fused, spec: Spec, asked: Sequence[bool], dy: Tensor, y: Operand, operands: Operands
) -> List[Operand]:
    g = through_activation(spec, dy, y)
    found: List[Operand] = [None] * len(operands)
    _, _, _, b, noise, _, noise_gain, _ = operands
    if b is not None and asked[_BIAS]:
        found[_BIAS] = sum_to_bias(g, [0, 2, 3], b.dtype)
    if noise is not None and (asked[_NOISE] or asked[_NOISE_GAIN]):
        by_noise = noise_gradient(g, noise.shape, None)
        found[_NOISE] = by_noise if noise_gain is None else by_noise * noise_gain.reshape(())
        if noise_gain is not None:
            found[_NOISE_GAIN] = (by_noise * noise).sum().reshape(noise_gain.shape)
    if any(asked[:_BIAS]):
        with torch.enable_grad():
            own = map(_own_source, operands[:_BIAS], asked)
            operands = Operands._make((*own, None, None, operands.input_gain, None, operands.f))
        if torch.is_grad_enabled() and not asked[_WEIGHT] and routing.is_plain((g, *operands)):
            with torch_internals.no_autocast(g):
                found[_X], found[_STYLES] = _by_adjoint(fused, spec, asked[_STYLES], g, operands)
        else:
            found[:_BIAS] = _by_composing(spec, asked[:_BIAS], g, operands)
    return [gradient if is_asked else None for gradient, is_asked in zip(found, asked)]


def through_activation(spec: Spec, dy: Tensor, y: Operand) -> Tensor:
    if has_one_slope(spec.activation) and spec.activation.gain == 1:
        return dy
    g: Tensor = GRADIENT(spec.activation, dy, y, None)
    return g


def noise_gradient(g: Tensor, shape: Sequence[int], gain: Operand) -> Tensor:
    is_shared = len(shape) < 4 or shape[0] == 1
    total = g.sum((0, 1) if is_shared else 1, dtype=layout.COMPUTE_DTYPES[g.dtype])
    return (total if gain is None else total * gain.reshape(())).reshape(shape)


def _own_source(operand: Operand, is_asked: bool) -> Operand:
    """A view, at which autograd stops: the operands share a node, or are made from each other."""
    if operand is None or not is_asked:
        return operand
    return operand.view_as(operand) if operand.requires_grad else operand.detach().requires_grad_()


def _by_adjoint(
    fused: Fused, spec: Spec, wants_styles: bool, g: Tensor, operands: Operands
) -> Tuple[Tensor, Operand]:
    """The gradients of x and, if wanted, of the styles."""
    x, styles, f = operands.x, operands.styles, operands.f
    plain = spec._replace(demodulate=False, normalize=None, activation=IDENTITY)
    weight, input_scale, output_scale = operands.weight, None, None
    if styles is not None:
        weight, input_scale, output_scale = composed.factors(spec, operands, x.dtype)
        plain = plain._replace(weight_gain=1.0)
    if output_scale is not None:
        output_scale = output_scale.expand(g.shape[:2])
    flipped = None
    if spec.up != spec.down:
        # Only upsampling has a gain. The filter makes up for it: the weight would cost range.
        taps = weight.new_ones(1) if f is None else f
        flipped = taps.flip(tuple(range(taps.dim()))) * (spec.up / spec.down) ** taps.dim()
    backwards = Operands(g.contiguous(), weight.transpose(0, 1), output_scale, f=flipped)
    by_scaled = fused(_adjoint(plain, operands, g), backwards)
    if styles is None or input_scale is None:
        return by_scaled, None
    if not wants_styles:
        return scaling.scaled(by_scaled, input_scale), None

    dx, by_input_scale = scaling.scaled_with_dots(by_scaled, input_scale, x)
    scales, by_scales = [input_scale], [by_input_scale]
    if output_scale is not None and spec.demodulate:
        convolved = fused(plain, Operands(x, weight, input_scale, f=f))
        scales.append(output_scale)
        by_scales.append(scaling.scaled_with_dots(convolved, output_scale.detach(), g)[1])
    return dx, torch.autograd.grad(scales, styles, by_scales, create_graph=True)[0]


def _adjoint(spec: Spec, operands: Operands, g: Tensor) -> Spec:
    """The call that takes g to x's gradient, with the weight transposed and the filter flipped."""
    up, down = spec.up, spec.down
    padding: List[int] = []
    for axis, before, taps in zip((3, 2), spec.padding[::2], upfirdn2d.taps(operands.f)):
        reach = operands.weight.shape[axis] - 1
        before = reach - before
        if up != down:  # Each direction centres the filter in its own way.
            centrings = filters.upsampling_padding, filters.downsampling_padding
            before += taps - 1 - sum(centring(taps, up * down)[0] for centring in centrings)
        padding += before, operands.x.shape[axis] * up - g.shape[axis] * down + reach - before
    x0, x1, y0, y1 = padding
    return spec._replace(
        up=down,
        down=up,
        padding=(x0, x1, y0, y1),
        flip_weight=not spec.flip_weight,
    )


def _by_composing(
    spec: Spec, asked: Sequence[bool], g: Tensor, operands: Operands
) -> List[Operand]:
    """The gradients of x, the weight and the styles."""
    keeps_history = torch.is_grad_enabled()
    with torch.enable_grad():
        t = composed.before_bias(spec, operands)
        sources = [each for each, is_asked in zip(operands, asked) if is_asked and each is not None]
        found = iter(torch.autograd.grad(t, sources, g.to(t.dtype), create_graph=keeps_history))
    return [next(found) if is_asked else None for is_asked in asked]
