"""Chooses how a call is computed, from its shapes, dtype and device. Nothing is timed."""

from typing import Iterator, Optional, Type

import torch

from ...native import devices, tensor_cores
from ...native.descriptions import Description
from ...native.devices import Kernels
from ..bias_act.spec import has_one_slope
from . import forms, image_weights, library_convolvers, own_rules
from .image_weights import Convolver
from .launches import Run, Wanted
from .shared_weights import SharedWeights
from .spec import Operands, Spec

# The limits of `own_rules.convolvers`.
TILES_FORWARD, TILES_BACKWARD = 64, 32
# For upstream's code, cuDNN happens to keep a few of the smallest layers out of TF32. So that a
# whole generator is as accurate here, its layers on up to this many pixels stay in float32.
_EXACT_PIXELS = 16


def forward(kernels: Kernels, spec: Spec, operands: Operands) -> Run:
    """A function of the operands."""
    is_tiny = operands.x.shape[2] * operands.x.shape[3] <= _EXACT_PIXELS
    if spec.allows_tf32 and spec.demodulate and is_tiny:
        return SharedWeights(kernels, spec, operands, False, True).forward(avoids_tf32=True)
    for convolver in _convolvers(kernels, spec, operands, TILES_FORWARD):
        run = image_weights.forward(convolver(kernels, spec, operands))
        if run is not None:
            return run
    return _shared(kernels, spec, operands).forward()


def backward(
    kernels: Kernels, spec: Spec, operands: Operands, wanted: Wanted, y: Optional[Description]
) -> Run:
    """A function of dy, y and the operands. It gives a gradient for each field of `wanted`."""
    # Shared weights need the result for demodulation's gradient, and weights for each image don't.
    lacks_result = spec.demodulate and y is None and (wanted.weight or wanted.styles)
    for convolver in _convolvers(kernels, spec, operands, None if lacks_result else TILES_BACKWARD):
        run = image_weights.backward(convolver(kernels, spec, operands), wanted, y)
        if run is not None:
            return run
    if not lacks_result:
        return _shared(kernels, spec, operands).backward(wanted, y)
    again = forward(kernels, spec, operands)
    with_result = _shared(kernels, spec, operands).backward(wanted, forms.result_of(spec, operands))
    return lambda dy, _, *tensors: with_result(dy, again(*tensors), *tensors)


def keeps_copy_of_result(spec: Spec, y: torch.Tensor, weight: torch.Tensor) -> bool:
    """Whether to keep y for demodulation's sake alone.

    Only where that takes less memory than the weights for each image that upstream's code keeps.
    """
    if not (spec.demodulate and has_one_slope(spec.activation)):
        return False
    size = y.element_size()
    return y.numel() * size <= y.shape[0] * weight.numel() * (4 + size)


def _convolvers(
    kernels: Kernels, spec: Spec, operands: Operands, most_ratio: Optional[int]
) -> Iterator[Type[Convolver]]:
    """Those that are better than shared weights, best first. No limit means any that will do."""
    yield from own_rules.convolvers(kernels, spec, operands, most_ratio)
    if spec.up > 1 or spec.down > 1:
        return
    x = operands.x
    outputs, inputs, *kernel = operands.weight.shape
    pixels, is_pointwise = x.shape[2] * x.shape[3], kernel == [1, 1] and not any(spec.padding)
    is_on_gpu = kernels.device != devices.CPU and x.dtype is not torch.float64
    if _has_tensor_cores(kernels, spec, x):
        if is_pointwise and spec.allows_cublas and pixels % 8 == 0:
            yield library_convolvers.Matrices
    elif operands.styles and not tensor_cores.serve_libraries(kernels, torch.float32):
        # As upstream's code does where there is no epilogue, and on the CPU.
        are_weights_small = 2 * operands.weight.numel() <= (inputs + outputs) * pixels
        is_bare = forms.epilogue_of(spec, operands).does_nothing()
        if most_ratio is None or (are_weights_small and (is_bare or not is_on_gpu)):
            yield library_convolvers.Grouped


def _shared(kernels: Kernels, spec: Spec, operands: Operands) -> SharedWeights:
    x, y = operands.x, forms.result_of(spec, operands)
    has_whole_vectors = x.shape[2] * x.shape[3] % 4 == 0 and y.shape[2] * y.shape[3] % 4 == 0
    is_channels_last = has_whole_vectors and _has_tensor_cores(kernels, spec, x)
    # GPUs before TF32 keep cuDNN's own choice.
    may_fold = tensor_cores.serve_libraries(kernels, torch.float32)
    return SharedWeights(kernels, spec, operands, is_channels_last, may_fold)


def _has_tensor_cores(kernels: Kernels, spec: Spec, x: Description) -> bool:
    is_narrow = x.dtype is not torch.float32 or spec.allows_tf32
    return is_narrow and tensor_cores.serve_libraries(kernels, x.dtype)
