"""Which of our own convolutions are better than a library's, for a call and a GPU."""

import math
from typing import Iterator, Optional, Type

import torch

from ...native import devices, tensor_cores
from ...native.devices import Kernels
from . import own_convolvers
from .forms import Descriptions, modulated_images, round_up
from .image_weights import Convolver
from .launches import Run
from .spec import Spec

_THIN_CHANNELS = 4
# Where cuDNN would need padded channels, the limit on the ratio is this many times higher.
_PADDING_BONUS = 1.9
# The upsampling kernel also spares the filter's pass, over four times as many pixels.
_UPSAMPLING_RATIO = 48
# The fewest pixels that keep sm_90a's kernel busy, and the width of its tiles.
_WARPGROUPS_PIXELS, _WARPGROUPS_COLUMNS = 2**14, 64
_PIXELS_PER_RATIO = 32  # The weights are then at most 9/32 of the images that they serve.
# The side of a block of their weight gradient, and how many times higher that puts the limit.
_GRADIENT_CHANNELS, _GRADIENT_BONUS = 64, 2
_STRIP_INPUTS = 64  # Their upsampling kernel takes so many at a time, of two tiles side by side.


def convolvers(
    kernels: Kernels, spec: Spec, operands: Descriptions, most_ratio: Optional[int]
) -> Iterator[Type[Convolver]]:
    """Best first. No limit means any that will do.

    Our 3x3 kernels spare the passes to channels-last and back, but cuDNN's multiply faster. A
    pixel's arithmetic grows as I * O and its traffic as I + O, and ours win while the ratio is at
    most `most_ratio`, or half of that in TF32.
    """
    x = operands.x
    if kernels.device == devices.CPU or x.dtype is torch.float64 or spec.up > 1 or spec.down > 1:
        return
    outputs, inputs, *kernel = operands.weight.shape
    is_pointwise = kernel == [1, 1] and not any(spec.padding)
    is_thin = min(inputs, outputs) <= _THIN_CHANNELS and not spec.demodulate
    if is_pointwise and is_thin and x.shape[2] * x.shape[3] % 4 == 0:
        yield own_convolvers.Thin
    bonus = _PADDING_BONUS if inputs % 32 or outputs % 32 else 1
    share = 0.5 if x.dtype is torch.float32 else 1
    limit = math.inf if most_ratio is None else most_ratio * bonus * share
    has_gradient = _suits_warpgroups_gradient(spec, operands)
    if has_gradient and _suits_warpgroups(kernels, spec, operands, limit * _GRADIENT_BONUS):
        yield own_convolvers.WarpgroupTilesAndGradient
    if _suits_warpgroups(kernels, spec, operands, limit):
        yield own_convolvers.WarpgroupTiles
    if _suits_tiles(kernels, spec, operands, limit):
        yield own_convolvers.Tiles


def forward_convolvers(
    kernels: Kernels, spec: Spec, operands: Descriptions
) -> Iterator[Type[Convolver]]:
    """Those that have no weight gradient to match, and serve more calls without one.

    Warpgroups multiply as fast as cuDNN, so they win unless the weights rival the images in size.
    """
    images, _, height, width = operands.x.shape
    pixels = images // modulated_images(operands) * height * width
    most_ratio = pixels / _PIXELS_PER_RATIO
    if spec.up == spec.down == 1 and _suits_warpgroups(kernels, spec, operands, most_ratio):
        yield own_convolvers.WarpgroupTiles


def upsampling(kernels: Kernels, spec: Spec, operands: Descriptions) -> Optional[Run]:
    """The forward pass of StyleGAN2's upsampling layer, if one kernel does it best."""
    is_usual = (spec.up, spec.down) == (2, 1) and set(spec.padding) == {1}
    if not (is_usual and _suits_tiles(kernels, spec, operands, _UPSAMPLING_RATIO)):
        return None
    tiles = own_convolvers.Tiles(kernels, spec, operands)
    _, inputs, _, width = operands.x.shape
    fills_strips = inputs > _STRIP_INPUTS // 2 and width > _WARPGROUPS_COLUMNS
    is_wide = fills_strips and _suits_warpgroups(kernels, spec, operands, math.inf)
    by_warpgroups = tiles.upsampling("warpgroup_upsampling") if is_wide else None
    return by_warpgroups or tiles.upsampling("upsampling_convolution")


def _suits_warpgroups(
    kernels: Kernels, spec: Spec, operands: Descriptions, most_ratio: float
) -> bool:
    """Their tiles are wide, and each takes a whole multiprocessor."""
    images, _, height, width = operands.x.shape
    return (
        tensor_cores.serve_warpgroups(kernels, operands.x.dtype)
        and images * height * width >= _WARPGROUPS_PIXELS
        and width >= 0.75 * round_up(width, _WARPGROUPS_COLUMNS)
        and _suits_tiles(kernels, spec, operands, most_ratio)
    )


def _suits_warpgroups_gradient(spec: Spec, operands: Descriptions) -> bool:
    """Its blocks must be mostly full, and its sums for each image small beside the images."""
    outputs, inputs, _, _ = operands.weight.shape
    _, _, height, width = operands.x.shape
    padded = round_up(outputs, _GRADIENT_CHANNELS) * round_up(inputs, _GRADIENT_CHANNELS)
    return (
        operands.x.dtype is torch.float16
        and set(spec.padding) == {1}
        and 2 * inputs * outputs >= padded
        and inputs * outputs / (inputs + outputs) <= height * width / _PIXELS_PER_RATIO
    )


def _suits_tiles(kernels: Kernels, spec: Spec, operands: Descriptions, most_ratio: float) -> bool:
    outputs, inputs, *kernel = operands.weight.shape
    dtype = operands.x.dtype
    if dtype is torch.float32 and not tensor_cores.have_fast_tf32(kernels):
        most_ratio /= 2  # A product of padding then costs twice as much, for each byte spared.
    return (
        kernel == [3, 3]
        and len(set(spec.padding)) == 1
        and (dtype is not torch.float32 or spec.allows_tf32)
        and tensor_cores.serve_our_kernels(kernels, dtype)
        and inputs * outputs / (inputs + outputs) <= most_ratio
    )
