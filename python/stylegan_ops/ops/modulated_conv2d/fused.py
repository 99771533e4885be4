"""modulated_conv2d as one primitive, and the calls that must be taken apart to reach it."""

from typing import Optional, Sequence

import torch
from torch import Tensor

from ...native import devices
from ...native.descriptions import Description
from ...native.devices import Kernels
from .. import autograd, filters, layout, routing
from ..activations import LRELU
from ..bias_act.spec import IDENTITY, is_identity
from ..primitive import Primitive
from ..upfirdn2d import upfirdn2d
from . import composed, derivatives, forms, rules
from .forms import Descriptions
from .launches import Run
from .spec import Operands, Spec, result_size

# The kernels over weights keep a value for each input channel and a few for each image in shared
# memory. Positions within an image, and within the weights of a batch, have 32 bits.
_MOST_CHANNELS, _MOST_IMAGES, _MOST_TAPS, _MOST_PIXELS = 2048, 512, 1024, 2**30


def simplified(spec: Spec, operands: Operands) -> Spec:
    """The same call with its gain in the weight, where nothing else would need a pass."""
    is_bare = operands.b is None and operands.noise is None and not spec.demodulate
    if is_bare and is_identity(spec.activation._replace(gain=1.0)):
        return spec._replace(
            weight_gain=spec.weight_gain * spec.activation.gain, activation=IDENTITY
        )
    return spec


def primitive_for(spec: Spec, operands: Operands) -> Optional[Primitive]:
    """None if the call needs `in_steps`."""
    if (
        _suits_kernels(spec, operands)
        and _fuses_activation(spec)
        and not _filters_apart(spec, operands)
        and not _is_widened(operands.x)
    ):
        return FUSED
    return None


def in_steps(spec: Spec, operands: Operands) -> Tensor:
    """Gives the primitive as much of the call as it can take."""
    x, f = operands.x, operands.f
    if not _suits_kernels(spec, operands):
        return composed.forward(spec, *operands)
    if _is_widened(x):
        return in_steps(spec, operands._replace(x=x.float())).to(x.dtype)
    if _filters_apart(spec, operands):
        if f is not None and autograd.is_recorded((x, f)):
            f = f.clone()  # as `derivatives` does
        x = (
            filters.downsample2d(x, f, spec.down, spec.padding)
            if spec.down > 1
            else upfirdn2d(x, None, padding=spec.padding)
        )
        spec, operands = spec._replace(down=1, padding=(0, 0, 0, 0)), operands._replace(x=x, f=None)
    if _fuses_activation(spec):
        y: Tensor = FUSED(spec, *operands)
        return y
    y = FUSED(spec._replace(activation=IDENTITY), *operands._replace(b=None))
    return composed.activate(spec, y, operands.b)


def _suits_kernels(spec: Spec, operands: Operands) -> bool:
    x, weight, noise = operands.x, operands.weight, operands.noise
    if not routing.is_plain(operands) or x.numel() == 0:
        return False
    height, width = result_size(spec, x.shape, weight.shape)
    return (
        # torch's convolutions need no help with channels-last images.
        layout.memory_format(x) == torch.contiguous_format
        and (spec.up == 1 or spec.down == 1)
        and (spec.up == spec.down or routing.kernels_for("upfirdn2d", x) is not None)
        and (noise is None or noise.shape[-2:] == (height, width))
        and x.shape[0] <= _MOST_IMAGES
        and max(weight.shape[:2]) <= _MOST_CHANNELS
        and weight.shape[2] * weight.shape[3] <= _MOST_TAPS
        and max(x.shape[2] * x.shape[3], height * width) <= _MOST_PIXELS
    )


def _is_widened(x: Tensor) -> bool:
    """On the CPU a 16-bit call is made in float32 and rounded once, as the reference is."""
    kernels = routing.kernels_for("modulated_conv2d", x) if x.element_size() == 2 else None
    return kernels is not None and kernels.device == devices.CPU


def _fuses_activation(spec: Spec) -> bool:
    """The backward pass must be able to tell the activation's slope from its result."""
    _, act, alpha, gain, _, _ = spec.activation
    return act <= LRELU and (act != LRELU or alpha >= 0) and gain > 0


def _filters_apart(spec: Spec, operands: Operands) -> bool:
    """Whether x is resampled by a step of its own: to pad it unevenly, or shrink it for a 1x1."""
    if spec.down > 1:
        return bool(operands.weight.shape[2:] == (1, 1))
    x0, x1, y0, y1 = spec.padding
    return spec.up == 1 and not (x0 == x1 >= 0 and y0 == y1 >= 0)


def _prepare(kernels: Kernels, spec: Spec, *given: Description) -> Run:
    operands = forms.as_kernels_read(Descriptions(*given))
    return layout.converting(rules.forward(kernels, spec, operands), given, operands)


def _prepare_history(
    kernels: Kernels, spec: Spec, needs: Sequence[bool], *given: Description
) -> Run:
    return derivatives.History(in_steps, kernels, spec, needs, Descriptions(*given)).apply


FUSED: Primitive = Primitive(
    name="modulated_conv2d",
    operator="modulated_conv2d",
    prepare=_prepare,
    reference=composed.forward,
    prepare_history=_prepare_history,
    constants=(Operands._fields.index("input_gain"), Operands._fields.index("f")),
)
