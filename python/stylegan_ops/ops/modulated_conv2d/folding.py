"""A small transposed convolution, as a 1x1 convolution with a channel for each tap, and a fold.

In float32 without TF32, cuDNN's own kernels for it do little arithmetic for their time.
"""

from typing import Tuple

import torch
from torch import Tensor
from torch.nn import functional

from ...native.descriptions import Description
from .. import convolution
from .forms import WeightLayout
from .launches import Run

# The 1x1 convolution's result has a value for each tap. These limits keep it small.
_MOST_PIXELS, _MOST_VALUES = 32 * 32, 2**25
_POINTWISE = (1, 1), (0, 0), (1, 1), False, (0, 0), 1


def suits(source: Description, result: Description, weight: Description) -> bool:
    images, _, height, width = source.shape
    values = images * result.shape[1] * weight.shape[2] * weight.shape[3] * height * width
    return (
        source.dtype is torch.float32 and height * width <= _MOST_PIXELS and values <= _MOST_VALUES
    )


def weights_for(
    weight: Description, reverses_taps: bool, is_gradient: bool
) -> Tuple[Description, WeightLayout]:
    """The 1x1 convolution's. For a gradient, it makes the weight's input channels."""
    outputs, inputs, height, width = weight.shape
    made, read = (inputs, outputs) if is_gradient else (outputs, inputs)
    made_stride = height * width * read
    output_stride, input_stride = (1, made_stride) if is_gradient else (made_stride, 1)
    layout = WeightLayout(0, output_stride, input_stride, read, outputs, inputs, reverses_taps)
    return weight.new((made * height * width, read, 1, 1)), layout


def prepare(result: Description, weight: Description, stride: int) -> Run:
    """(source, the weights of `weights_for`) -> result."""

    def run(source: Tensor, weights: Tensor) -> Tensor:
        by_tap = convolution.forward(source, weights, None, _POINTWISE).flatten(2)
        return functional.fold(by_tap, result.shape[2:], weight.shape[2:], stride=stride)

    return run
