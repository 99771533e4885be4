"""The three products of a convolution with one set of weights, for `shared_weights`."""

from typing import Optional, Tuple

import torch
from torch import Tensor

from ...native.descriptions import Description
from ...native.devices import Kernels
from ...native.launch import Launch
from .. import convolution
from ..plans import Run
from . import folding
from .forms import WeightLayout

# The weights that a product wants packed, and the product as a function of images and those.
WithWeights = Tuple[Description, WeightLayout, Run]


class Products:
    """By torch. `source` and `result` are the convolution's images, with any padded channels."""

    is_channels_last = False
    rounds_to_tf32 = False  # whether float32 images should come rounded

    def __init__(
        self,
        kernels: Kernels,
        source: Description,
        result: Description,
        weight: Description,
        geometry: convolution.Geometry,
        flip_weight: bool,
    ) -> None:
        self._kernels, self._source, self._result = kernels, source, result
        self._weight, self._geometry, self._flip_weight = weight, geometry, flip_weight
        self._format = torch.channels_last if self.is_channels_last else torch.contiguous_format
        self._stride, self._is_transposed = geometry[0][0], geometry[3]
        # As torch takes them, and as `weight_gradient` gives them. A transposed convolution is a
        # true convolution, and the other kind a correlation.
        self.packed, self.layout = self._weights(
            self._is_transposed, flip_weight == self._is_transposed
        )

    def forward(self) -> WithWeights:
        return self.packed, self.layout, self._convolver(self._geometry)

    def input_gradient(self) -> WithWeights:
        shape, strides, dtype, device = self._source

        def run(g: Tensor, packed: Tensor) -> Tensor:
            model = torch.empty_strided(shape, strides, dtype=dtype, device=device)
            found = convolution.input_gradient(g, model, packed, self._geometry)
            return found.contiguous(memory_format=self._format)

        return self.packed, self.layout, run

    def weight_gradient(self) -> Run:
        """(the result's gradient, the source, the weights of `input_gradient`) -> `packed`'s."""
        shape = self.packed.shape

        def run(g: Tensor, source: Tensor, weights: Tensor) -> Tensor:
            model = weights if weights.shape == shape else weights.view(shape)
            found = convolution.weight_gradient(g, source, model, self._geometry)
            return found.contiguous(memory_format=self._format)

        return run

    def _convolver(self, geometry: convolution.Geometry) -> Run:
        def run(images: Tensor, packed: Tensor) -> Tensor:
            y = convolution.forward(images, packed, None, geometry)
            return y.contiguous(memory_format=self._format)

        return run

    def _weights(self, are_inputs_first: bool, reverses: bool) -> Tuple[Description, WeightLayout]:
        outputs, inputs = self._result.shape[1], self._source.shape[1]
        shape = (inputs, outputs) if are_inputs_first else (outputs, inputs)
        packed = self._source.new((*shape, *self._weight.shape[2:]), memory_format=self._format)
        first, second, _, tap_stride = packed.strides
        strides = (second, first) if are_inputs_first else (first, second)
        return packed, WeightLayout(0, *strides, tap_stride, outputs, inputs, reverses)


class TensorCoreProducts(Products):
    """cuDNN would go to channels-last and back in passes of its own."""

    is_channels_last = rounds_to_tf32 = True

    def input_gradient(self) -> WithWeights:
        """The reversed convolution is the same kernel of cuDNN's, and much quicker to call."""
        geometry = convolution.reversed_geometry(
            self._source.shape, self.packed.shape, self._geometry
        )
        return self.packed, self.layout, self._convolver(geometry)


class FoldedProducts(Products):
    """Small transposed convolutions go by `folding`."""

    def forward(self) -> WithWeights:
        weight, result = self._weight, self._result
        if not (self._is_transposed and folding.suits(self._source, result, weight)):
            return super().forward()
        weights = folding.weights_for(weight, self.layout.reverses_taps, is_gradient=False)
        return (*weights, folding.prepare(result, weight, self._stride))

    def input_gradient(self) -> WithWeights:
        weight, source = self._weight, self._source
        is_strided = self._stride > 1 and not self._is_transposed
        if not (is_strided and folding.suits(self._result, source, weight)):
            return super().input_gradient()
        weights = folding.weights_for(weight, self.layout.reverses_taps, is_gradient=True)
        return (*weights, folding.prepare(source, weight, self._stride))


class SplitProducts(Products):
    """float32 at its full accuracy on tensor cores: see csrc/modulated_conv2d/split.cuh."""

    is_channels_last = True

    def forward(self) -> WithWeights:
        packed, layout = self._weights(False, not self._flip_weight)
        run = self._launch(self._source, self._result, self._is_transposed, packed)
        return (packed, layout, run) if run else super().forward()

    def input_gradient(self) -> WithWeights:
        packed, layout = self._weights(True, self._flip_weight)
        run = self._launch(self._result, self._source, not self._is_transposed, packed)
        return (packed, layout, run) if run else super().input_gradient()

    def weight_gradient(self) -> Run:
        # A transposed convolution's is the same sum, with the two images swapped.
        order = -1 if self._is_transposed else 1
        first, second = (self._source, self._result)[::order]
        run = self._launch(first, second, False)
        if run is None:
            return super().weight_gradient()
        return lambda g, source, _: run(*(source, g)[::order])

    def _launch(
        self,
        first: Description,
        second: Description,
        is_transposed: bool,
        weights: Optional[Description] = None,
    ) -> Optional[Run]:
        """From `first` and the weights to `second`; without them, from both to their gradient."""
        (taps_y, taps_x), (pad_y, pad_x) = self._weight.shape[2:], self._geometry[1]
        sizes = {
            **dict(zip(("images", "channels", "height", "width"), first.shape)),
            **dict(zip(("second_channels", "second_height", "second_width"), second.shape[1:])),
            "taps_y": taps_y,
            "taps_x": taps_x,
            "up": self._stride if is_transposed else 1,
            "down": 1 if is_transposed else self._stride,
            "pad_y": taps_y - 1 - pad_y if is_transposed else pad_y,
            "pad_x": taps_x - 1 - pad_x if is_transposed else pad_x,
        }
        result = second if weights else self.packed

        def launch(parts: Optional[Description]) -> Launch:
            return Launch(
                self._kernels,
                "split_product",
                first.dtype,
                inputs={"first": first, "other": weights or second},
                outputs={"result": result, "parts": parts},
                constants={"sizes": sizes, "is_weight_gradient": weights is None},
            )

        whole = launch(None)
        if not whole.is_accepted():
            return None
        count = whole.ask("parts")
        if count == 1:
            return whole.run
        in_parts = launch(result.new((count, result.numel()))).run
        return lambda first, other: in_parts(first, other)[0]
