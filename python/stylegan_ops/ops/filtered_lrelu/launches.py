"""filtered_lrelu by the library: the call of csrc/filtered_lrelu/call.h."""

import functools
from typing import Optional

import torch
from torch import Tensor

from ... import settings
from ...native import tensor_cores
from ...native.descriptions import Description, as_filter
from ...native.devices import Kernels
from ...native.launch import Launch
from .. import layout, upfirdn2d
from ..plans import Run
from . import reference, signs
from .spec import Spec, sizes

_NO_SIGNS, _WRITE_SIGNS, _READ_SIGNS = range(3)

# Keeps the operator off the tensor cores, whose intermediates have 16 bits.
precise = settings.is_on(settings.PRECISE)

Operand = Optional[Description]


def forward(
    kernels: Kernels, spec: Spec, x: Description, fu: Operand, fd: Operand, b: Operand
) -> Run:
    def in_steps(x: Tensor, *others: Optional[Tensor]) -> Tensor:
        return reference.write_signs(_resample, spec, x, *others)[0]

    return _fused(kernels, spec, _NO_SIGNS, x, fu, fd, b) or in_steps


def write_signs(kernels: Kernels, spec: Spec, x: Description, *others: Operand) -> Run:
    in_steps = functools.partial(reference.write_signs, _resample, spec)
    return _fused(kernels, spec, _WRITE_SIGNS, x, *others) or in_steps


def read_signs(kernels: Kernels, spec: Spec, x: Description, *others: Operand) -> Run:
    in_steps = functools.partial(reference.read_signs, _resample, spec)
    return _fused(kernels, spec, _READ_SIGNS, x, *others) or in_steps


def _resample(spec: upfirdn2d.Spec, v: Tensor, f: Optional[Tensor]) -> Tensor:
    """One of the separate steps, in the fused kernels' precision."""
    y: Tensor = upfirdn2d.RESAMPLE.evaluate(spec, v.to(layout.COMPUTE_DTYPES[v.dtype]), f)
    return y


def _fused(
    kernels: Kernels, spec: Spec, mode: int, x: Description, fu: Operand, fd: Operand, last: Operand
) -> Optional[Run]:
    """None for filters too large for shared memory. `last` is the bias, or the signs to read."""
    result_size, sample_size = sizes(spec, x.shape, fu, fd)
    y = layout.images_form(x, *result_size)
    inputs = {
        "x.data": x,
        "up_filter.data": layout.wide_form(fu, x),
        "down_filter.data": layout.wide_form(fd, x),
    }
    if mode == _READ_SIGNS:
        bias, codes = None, last and last.new(last.shape)
        inputs["signs"], outputs = codes, {"y.data": y, "bias": None}
    else:
        written = x.new(signs.shape_for(x.shape, *sample_size), torch.int32)
        bias, codes = layout.bias_form(last, x), written if mode == _WRITE_SIGNS else None
        inputs["bias"], outputs = bias, {"y.data": y, "signs": codes}
    constants = {
        "x": x.as_images(),
        "y": y.as_images(),
        "up_filter": as_filter(fu, spec.flip),
        "down_filter": as_filter(fd, spec.flip),
        "gain": spec.gain,
        "slope": spec.slope,
        "clamp": spec.clamp,
        "up": spec.up,
        "down": spec.down,
        "pad_x": spec.pad_x0,
        "pad_y": spec.pad_y0,
        "sign_mode": mode,
        "sign_words": codes.shape[2] if codes else 0,
        "sign_rows": codes.shape[3] if codes else 0,
        "sign_x": spec.sign_x,
        "sign_y": spec.sign_y,
        "precise": precise or not tensor_cores.serve_our_kernels(kernels, x.dtype),
        "bias_is_wide": bias is not None and bias.dtype is not x.dtype,
    }
    launch = Launch(kernels, "filtered_lrelu", x.dtype, inputs, outputs, constants)
    if not launch.is_accepted():
        return None
    return layout.converting(launch.run, (x, fu, fd, last), list(inputs.values()))
