"""modulated_conv2d as torch calls and the other operators; with impl='ref', as plain PyTorch.

All images share the weight, and are scaled before and after the convolution. So nothing depends on
the batch size, and an exported graph takes any.
"""

from typing import Optional, Tuple, Union

import torch
from torch import Tensor
from torch.nn import functional

from .. import (
    activations,
    arguments,
    autograd,
    bias_act,
    conv2d_resample,
    convolution,
    layout,
    torch_internals,
)
from ..routing import Operand
from .spec import EPSILON, Operands, Spec


def forward(spec: Spec, x: Tensor, weight: Tensor, *others: Operand) -> Tensor:
    operands = Operands(x, weight, *others)
    if autograd.is_recorded(operands):
        # Copies, as the program may change these tensors before the backward pass.
        copies = (t if t is None else t.clone() for t in others)
        operands = Operands(x, weight.clone(), *copies)
    y = activate(spec, before_bias(spec, operands), operands.b)
    return layout.as_result(y, x)


def activate(spec: Spec, t: Tensor, b: Optional[Tensor]) -> Tensor:
    _, act, alpha, gain, clamp, nvlabs_numerics = spec.activation
    name = activations.NAMES[act]
    return bias_act.apply(t, b, 1, name, alpha, gain, clamp, spec.impl, nvlabs_numerics)


def before_bias(spec: Spec, operands: Operands) -> Tensor:
    x = layout.for_reference(operands.x)
    weight, input_scale, output_scale = factors(spec, operands, x.dtype)
    if input_scale is not None:
        x = x * input_scale.to(x.dtype)[:, :, None, None]
    y = convolve(spec, x, weight.to(x.dtype), operands.f)
    if output_scale is not None:
        y = y * output_scale.to(y.dtype)[:, :, None, None]
    noise = scaled_noise(operands, weight.dtype)
    return y if noise is None else y + noise.to(y.dtype)


def convolve(spec: Spec, x: Tensor, weight: Tensor, f: Optional[Tensor]) -> Tensor:
    options = spec.up, spec.down, spec.padding, 1, spec.flip_weight, False
    convolutions = functional if spec.impl == "ref" else convolution
    with torch_internals.no_autocast(x):
        return conv2d_resample.apply(convolutions, x, weight, f, *options, spec.impl)


def scaled_noise(operands: Operands, dtype: torch.dtype) -> Optional[Tensor]:
    noise = operands.noise
    if noise is None or operands.noise_gain is None:
        return noise
    return noise.to(dtype) * operands.noise_gain.to(dtype).reshape(())


def factors(
    spec: Spec, operands: Operands, dtype: torch.dtype
) -> Tuple[Tensor, Optional[Tensor], Optional[Tensor]]:
    """The shared weight, and the scales [N, I] and [N, O] for a convolution in this dtype."""
    wide = layout.COMPUTE_DTYPES[dtype]
    weight = operands.weight.to(wide)
    if operands.styles is None:
        return weight * spec.weight_gain, None, None
    styles = operands.styles.to(wide)
    input_scale = styles if operands.input_gain is None else styles * operands.input_gain.to(wide)
    if spec.demodulate:
        squares = (weight * weight).sum((2, 3))
        output_scale = demodulation(spec, weight, squares, styles)
    else:
        weight, output_scale = weight * spec.weight_gain, None
    if dtype is not torch.float16:
        return weight, input_scale, output_scale

    # These two cancel. They keep the float16 intermediates no larger than x and the result.
    largest = _largest(input_scale.detach()).clamp(min=1e-30 if spec.demodulate else 1)
    if output_scale is None:
        return weight, input_scale / largest, largest
    norms = squares.detach().sum(1).sqrt().clamp(min=1e-30)
    return (
        weight / norms[:, None, None, None],
        input_scale / largest,
        output_scale * largest * norms,
    )


def demodulation(spec: Spec, weight: Tensor, squares: Tensor, styles: Tensor) -> Tensor:
    """[N, O], with the weight's gain. `squares` are the weight's, summed over its taps."""
    count = weight.shape[1] * weight.shape[2] * weight.shape[3]
    # Normalising first comes to the same as this change of the epsilon.
    epsilon: Union[float, Tensor] = EPSILON
    if spec.normalize == "max":
        epsilon = (_largest(styles) * _largest(weight.flatten(1))[:, 0]) ** 2 * count * EPSILON
    elif spec.normalize == "rms" and arguments.shape_of(styles)[0] != 0:
        epsilon = (styles * styles).mean() * squares.sum(1) * EPSILON / count
    # Not a matrix product, which torch's flags might send through TF32.
    sums = ((styles * styles)[:, None] * squares).sum(2)
    if spec.weight_gain == 1:
        return torch.rsqrt(sums + epsilon)
    return torch.rsqrt(sums * spec.weight_gain**2 + epsilon) * spec.weight_gain


def _largest(rows: Tensor) -> Tensor:
    sizes = rows.abs()
    return sizes.amax(1, True) if hasattr(torch, "amax") else sizes.max(1, True)[0]
