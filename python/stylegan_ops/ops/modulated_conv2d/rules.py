"""Chooses how a call is computed, from its shapes, dtype and device. Nothing is timed."""

from typing import Iterator, Optional, Tuple, Type

import torch
from torch import Tensor

from ... import settings
from ...native import devices, tensor_cores
from ...native.descriptions import Description
from ...native.devices import Kernels
from ..bias_act.spec import IDENTITY, has_one_slope
from ..routing import Operand
from . import forms, image_weights, library_convolvers, own_rules, products, small_images
from .forms import Descriptions
from .image_weights import Convolver
from .launches import Run, Wanted
from .shared_weights import SharedWeights
from .spec import Spec

# The limits of `own_rules.convolvers`.
TILES_FORWARD, TILES_BACKWARD = 64, 32
# Blocks of the split products have 128 channels on each side, and must be mostly full.
SPLIT_CHANNELS = 96
# From so many multiplications, TF32's gradients gain more in float16 than it takes to measure them.
# The weight's gradient counts as this many convolutions, for it is cuDNN's slowest in TF32.
NARROWED_PRODUCTS, _WEIGHT_GRADIENT_COST = 6e10, 2.5
# One upsampled 16-bit image of up to this size is kept for its gradient, to spare a call of cuDNN.
_KEPT_VALUES = 2**23


def forward(
    kernels: Kernels, spec: Spec, operands: Descriptions, leaves_bare_result: bool = False
) -> Run:
    """A function of the operands. The bare result is y before an epilogue, and follows y."""
    small = small_images.forward(kernels, spec, operands, leaves_bare_result)
    if small is not None:
        return small
    if leaves_bare_result:
        return _shared(kernels, spec, operands).forward(leaves_bare_result)
    for convolver in (
        *own_rules.forward_convolvers(kernels, spec, operands),
        *_convolvers(kernels, spec, operands, TILES_FORWARD),
    ):
        run = image_weights.forward(convolver(kernels, spec, operands))
        if run is not None:
            return run
    upsampling = own_rules.upsampling(kernels, spec, operands)
    return upsampling or _shared(kernels, spec, operands).forward()


def forward_for_backward(
    kernels: Kernels, spec: Spec, operands: Descriptions, trains_weight: bool, trains_styles: bool
) -> Tuple[Run, Optional[Description]]:
    """The same, which gives y and an intermediate for `backward`, or None; and what that is like.

    It is the bare result, or without styles the blurred x, which upstream's code keeps too.
    """
    is_blurred = spec.down > 1 and not operands.styles
    if trains_weight and is_blurred and not _is_fitted(kernels, spec, operands, True):
        shared = _shared(kernels, spec, operands)
        return shared.forward(leaves_input=True), shared.convolved_in
    keeps = (trains_weight or trains_styles) and _keeps_bare_result(kernels, spec, operands)
    bare_result = forms.result_of(spec, operands) if keeps else None
    if keeps and not forms.epilogue_of(spec, operands).does_nothing():
        return forward(kernels, spec, operands, leaves_bare_result=True), bare_result
    run = forward(kernels, spec, operands)

    def with_bare_result(*tensors: Operand) -> Tuple[Tensor, Operand]:
        y = run(*tensors)
        return y, y.clone() if keeps else None

    return with_bare_result, bare_result


def backward(
    kernels: Kernels,
    spec: Spec,
    operands: Descriptions,
    wanted: Wanted,
    y: Optional[Description],
    intermediate: Optional[Description],
) -> Run:
    """A function of dy, y, the intermediate and the operands. It gives `wanted`'s gradients."""
    if intermediate and not operands.styles:
        return _shared(kernels, spec, operands).backward(wanted, y, None, has_input=True)
    is_needed = (wanted.weight or wanted.styles) and _needs_bare_result(spec, operands)
    lacks_result = is_needed and not intermediate and not _has_digits_to_spare(spec)
    for convolver in _convolvers(kernels, spec, operands, None if lacks_result else TILES_BACKWARD):
        run = image_weights.backward(convolver(kernels, spec, operands), wanted, y)
        if run is not None:
            return run
    shared = _shared(kernels, spec, operands, _is_fitted(kernels, spec, operands, wanted.weight))
    if not lacks_result or forms.modulated_images(operands) == 1:
        return shared.backward(wanted, y, intermediate, lacks_result)
    bare = operands._replace(b=None, noise=None, noise_gain=None)
    again = forward(kernels, spec._replace(activation=IDENTITY), bare)
    with_result = shared.backward(wanted, y, forms.result_of(spec, operands))
    return lambda dy, y, _, *tensors: with_result(dy, y, again(*tensors), *tensors)


def _needs_bare_result(spec: Spec, operands: Descriptions) -> bool:
    """Whether shared weights need it for demodulation's gradient. Weights for each image don't.

    It can be had from y by subtracting the bias and the noise, but loses as many digits as they
    exceed it by.
    """
    return spec.demodulate and bool(has_one_slope(spec.activation) or operands.b or operands.noise)


def _has_digits_to_spare(spec: Spec) -> bool:
    """Whether y will do where the bare result is too large to keep: TF32 leaves it 13 bits."""
    return spec.allows_tf32 and not has_one_slope(spec.activation)


def _keeps_bare_result(kernels: Kernels, spec: Spec, operands: Descriptions) -> bool:
    """Where it is small, or upstream's code keeps as much: weights for each image, or itself."""
    if not _needs_bare_result(spec, operands) or any(
        convolver(kernels, spec, operands).serves_backward()
        for convolver in _convolvers(kernels, spec, operands, TILES_BACKWARD)
    ):
        return False
    y = forms.result_of(spec, operands)
    images, size = y.shape[0], torch.finfo(y.dtype).bits // 8
    is_small_upsampling = spec.up > 1 and y.numel() <= _KEPT_VALUES
    if size == 2 and (images > 1 or is_small_upsampling) and not has_one_slope(spec.activation):
        return True
    return y.numel() * size <= images * operands.weight.numel() * (4 + size)


def _convolvers(
    kernels: Kernels, spec: Spec, operands: Descriptions, most_ratio: Optional[int]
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


def _is_fitted(kernels: Kernels, spec: Spec, operands: Descriptions, wants_weight: bool) -> bool:
    """Whether the backward pass of shared weights measures its operands, to fit them to float16.

    In float16 the styles move values about in a range that has no room to spare. For TF32, which
    has as many digits, it is a matter of speed.
    """
    x, y = operands.x, forms.result_of(spec, operands)
    if x.dtype is torch.float16:
        return operands.styles is not None
    pixels = min(x.shape[2] * x.shape[3], y.shape[2] * y.shape[3])
    cost = (
        x.shape[0] * pixels * operands.weight.numel() * (1 + wants_weight * _WEIGHT_GRADIENT_COST)
    )
    return (
        spec.allows_tf32
        and cost >= NARROWED_PRODUCTS
        and _products(kernels, spec, operands) is products.TensorCoreProducts
        and not settings.is_on(settings.PRECISE)
    )


def _shared(
    kernels: Kernels, spec: Spec, operands: Descriptions, is_fitted: bool = False
) -> SharedWeights:
    return SharedWeights(kernels, spec, operands, _products(kernels, spec, operands), is_fitted)


def _products(kernels: Kernels, spec: Spec, operands: Descriptions) -> Type[products.Products]:
    x, y = operands.x, forms.result_of(spec, operands)
    has_whole_vectors = x.shape[2] * x.shape[3] % 4 == 0 and y.shape[2] * y.shape[3] % 4 == 0
    is_wide = x.dtype is torch.float32 and min(operands.weight.shape[:2]) >= SPLIT_CHANNELS
    if has_whole_vectors and _has_tensor_cores(kernels, spec, x):
        if _is_bare_matrix_product(spec, operands):
            return products.Products
        return products.TensorCoreProducts
    if has_whole_vectors and is_wide and tensor_cores.have_fast_tf32(kernels):
        return products.SplitProducts
    if tensor_cores.serve_libraries(kernels, torch.float32):
        return products.FoldedProducts
    return products.Products  # Older GPUs keep cuDNN's choice.


def _is_bare_matrix_product(spec: Spec, operands: Descriptions) -> bool:
    """cuDNN multiplies such planes in TF32 as they are, and nothing else needs a pass."""
    return (
        operands.x.dtype is torch.float32
        and operands.weight.shape[2:] == (1, 1)
        and spec.up == 1
        and forms.modulated_images(operands) == 1
        and forms.epilogue_of(spec, operands).does_nothing()
    )


def _has_tensor_cores(kernels: Kernels, spec: Spec, x: Description) -> bool:
    is_narrow = x.dtype is not torch.float32 or spec.allows_tf32
    return is_narrow and tensor_cores.serve_libraries(kernels, x.dtype)
