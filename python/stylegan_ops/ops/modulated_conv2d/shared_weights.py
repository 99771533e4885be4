"""The way with one set of weights: torch's convolution, between two passes of ours.

The first pass scales by the styles; the second demodulates and applies the epilogue. On tensor
cores they also go to channels-last and back, which cuDNN would otherwise do in passes of its own.
"""

from typing import Callable, Optional, Tuple

import torch
from torch import Tensor

from ...native import devices
from ...native.descriptions import Description
from ...native.devices import Kernels
from .. import convolution, filters, torch_internals, upfirdn2d
from ..routing import Operand
from ..upfirdn2d import launches as filter_launches
from ..upfirdn2d import spec as filter_spec
from . import folding, forms, launches
from .forms import Descriptions, WeightLayout, aligned
from .launches import SCALE_AND_DOT, SCALE_AND_FINISH, THROUGH_ACTIVATION, Run, Wanted
from .spec import Spec


class SharedWeights:
    """Images go from x by `scaled`, `convolved_in`, `convolved_out` and `filtered` to y."""

    def __init__(
        self,
        kernels: Kernels,
        spec: Spec,
        operands: Descriptions,
        is_channels_last: bool,
        may_fold: bool,
    ) -> None:
        self._kernels, self._spec, self._operands = kernels, spec, operands
        self._format = torch.channels_last if is_channels_last else torch.contiguous_format
        x, weight = operands.x, operands.weight
        self._y = forms.result_of(spec, operands)
        outputs, inputs = (_padded(n) if is_channels_last else n for n in weight.shape[:2])
        self._input_pitch = inputs if is_channels_last else 0
        self._output_pitch = outputs if is_channels_last else 0
        self._may_fold = may_fold and not is_channels_last
        self._before, self._geometry, self._after = _steps(spec, weight, operands.f)

        def images(channels: int, size: Tuple[int, ...]) -> Description:
            return self._y.new((x.shape[0], channels, *size), memory_format=self._format)

        self._scaled = self._convolved_in = images(inputs, x.shape[2:])
        if self._before:
            self._convolved_in = images(
                inputs, filter_spec.result_size(self._before, x.shape, operands.f)
            )
        self._filtered = self._convolved_out = images(outputs, self._y.shape[2:])
        is_transposed = self._geometry[3]
        if self._after:
            sides = zip(x.shape[2:], weight.shape[2:])
            self._convolved_out = images(
                outputs, tuple((n - 1) * spec.up + k if is_transposed else n for n, k in sides)
            )

        shape = (inputs, outputs) if is_transposed else (outputs, inputs)
        self._packed = x.new((*shape, *weight.shape[2:]), memory_format=self._format)
        first, second, _, tap_stride = self._packed.strides
        strides = (second, first) if is_transposed else (first, second)
        # A transposed convolution is a true convolution, and the other kind a correlation.
        self._layout = WeightLayout(
            0, *strides, tap_stride, outputs, inputs, spec.flip_weight == is_transposed
        )

    def forward(self, avoids_tf32: bool = False, leaves_bare_result: bool = False) -> Run:
        kernels, spec, operands = self._kernels, self._spec, self._operands
        # A single image takes its styles in the weights, which saves a rounding and often a pass.
        are_shared = forms.modulated_images(operands) > 1
        factors = launches.factors_of(spec, operands, True) if are_shared else None
        packed, layout, convolve = self._convolution(avoids_tf32)
        pack = launches.pack_weights(kernels, spec, operands, packed, layout, are_shared)
        to_convolution = self._to_convolution(factors)
        to_result = self._to_result(factors, leaves_bare_result)
        memory_format = self._format

        def run(x: Tensor, weight: Tensor, *others: Operand) -> object:
            styles, b, noise, input_gain, noise_gain, f = others
            packed, factors = pack(weight, styles, input_gain)
            v = convolve(to_convolution(x, factors, f), packed)
            v = v.contiguous(memory_format=memory_format)
            return to_result(v, f, factors, b, aligned(noise), noise_gain)

        return run

    def backward(
        self,
        wanted: Wanted,
        y: Optional[Description],
        convolved: Optional[Description],
        lacks_result: bool = False,
    ) -> Run:
        """With `lacks_result`, for one image only, the weight's gradient stands in for that."""
        kernels, spec, operands = self._kernels, self._spec, self._operands
        x, geometry, memory_format = operands.x, self._geometry, self._format
        factors = launches.factors_of(spec, operands, True)
        packed, layout, input_gradient = self._input_gradient()
        pack = launches.pack_weights(kernels, spec, operands, packed, layout, True, True)
        needs_weights = wanted.weight or lacks_result
        through_activation, output_sums = launches.image_pass(
            kernels,
            THROUGH_ACTIVATION,
            self._y,
            self._filtered,
            self._y.shape[1],
            forms.epilogue_of(spec, operands),
            factors,
            other=y,
            convolved=convolved,
            leaves_sums=wanted.b
            or wanted.noise_gain
            or (spec.demodulate and (wanted.weight or wanted.styles)),
            pitches=(0, self._output_pitch),
            rounds_to_tf32=self._after is None,
        )
        undo_after = self._adjoint(self._after, self._convolved_out, self._filtered)
        undo_before = self._adjoint(self._before, self._scaled, self._convolved_in)
        to_convolution = self._to_convolution(factors)
        to_x, input_sums = None, None
        if factors or self._input_pitch:
            to_x, input_sums = launches.image_pass(
                kernels,
                SCALE_AND_DOT,
                self._scaled,
                x,
                x.shape[1],
                factors=factors,
                scales_offset=self._input_scales,
                other=x if wanted.styles else None,
                leaves_sums=wanted.styles,
                pitches=(self._input_pitch, 0),
            )
        to_parameters = launches.parameter_gradients(
            kernels,
            spec,
            operands,
            wanted,
            self._layout,
            self._packed if needs_weights else None,
            output_sums,
            True,
            lacks_result,
            input_sums,
        )
        weight_shape = self._packed.shape

        def run(
            dy: Tensor, y: Operand, convolved: Operand, x: Tensor, weight: Tensor, *others: Operand
        ) -> Tuple[Operand, ...]:
            styles, b, noise, input_gain, noise_gain, f = others
            packed, factors = pack(weight, styles, input_gain)
            g = through_activation(
                aligned(dy), factors, b, aligned(noise), noise_gain, aligned(y), aligned(convolved)
            )
            g, sums = g if output_sums else (g, None)
            g, x = undo_after(g, f), aligned(x)
            dx = packed_gradient = dots = None
            if needs_weights:
                model = packed if packed.shape == weight_shape else packed.view(weight_shape)
                packed_gradient = convolution.weight_gradient(
                    g, to_convolution(x, factors, f), model, geometry
                )
                packed_gradient = packed_gradient.contiguous(memory_format=memory_format)
            if wanted.x or wanted.styles:
                dx = input_gradient(g, packed)
                del g
                dx = undo_before(dx.contiguous(memory_format=memory_format), f)
                if to_x:
                    dx = to_x(dx, factors, None, None, None, x, None)
                    dx, dots = dx if input_sums else (dx, None)
            return (
                dx,
                *to_parameters(weight, styles, input_gain, packed_gradient, factors, sums, dots),
            )

        return run

    def _convolution(self, avoids_tf32: bool) -> Tuple[Description, WeightLayout, Run]:
        """The packed weights, and a function of `convolved_in` and those."""
        convolve = torch_internals.convolve_without_tf32 if avoids_tf32 else convolution.forward
        geometry, weight, result = self._geometry, self._operands.weight, self._convolved_out
        if geometry[3] and self._may_fold and folding.suits(self._convolved_in, result, weight):
            weights = folding.weights_for(weight, self._layout.reverses_taps, is_gradient=False)
            return (*weights, folding.prepare(convolve, result, weight, self._spec.up))
        return self._packed, self._layout, lambda v, packed: convolve(v, packed, None, geometry)

    def _input_gradient(self) -> Tuple[Description, WeightLayout, Run]:
        """The same, from the gradient of `convolved_out` to that of `convolved_in`."""
        down, weight, result = self._spec.down, self._operands.weight, self._convolved_in
        if down > 1 and self._may_fold and folding.suits(self._convolved_out, result, weight):
            weights = folding.weights_for(weight, self._layout.reverses_taps, is_gradient=True)
            return (*weights, folding.prepare(convolution.forward, result, weight, down))
        shape, strides, dtype, device = result

        def run(g: Tensor, packed: Tensor) -> Tensor:
            model = torch.empty_strided(shape, strides, dtype=dtype, device=device)
            return convolution.input_gradient(g, model, packed, self._geometry)

        return self._packed, self._layout, run

    @property
    def _input_scales(self) -> int:
        """Where they start among the factors."""
        return self._y.shape[0] * self._y.shape[1]

    def _to_convolution(self, factors: Optional[Description]) -> Run:
        """(x, factors, f) -> what torch convolves."""
        x = self._operands.x
        filter_before = self._filter(self._before, self._scaled, self._convolved_in)
        if not (factors or self._input_pitch):
            return lambda x, factors, f: filter_before(x, f)
        scale, _ = launches.image_pass(
            self._kernels,
            SCALE_AND_FINISH,
            x,
            self._scaled,
            x.shape[1],
            factors=factors,
            scales_offset=self._input_scales,
            pitches=(0, self._input_pitch),
            rounds_to_tf32=self._before is None,
        )
        return lambda x, factors, f: filter_before(
            scale(aligned(x), factors, None, None, None, None, None), f
        )

    def _to_result(self, factors: Optional[Description], leaves_bare_result: bool) -> Run:
        """(`convolved_out`, f, factors, b, noise, noise_gain) -> y, and any bare result."""
        kernels, y, f = self._kernels, self._y, self._operands.f
        epilogue = forms.epilogue_of(self._spec, self._operands)
        if self._after and self._output_pitch:
            source = self._convolved_out
            both = launches.blur_pass(
                kernels, self._after, source, y, f, factors, epilogue, leaves_bare_result
            )
            if both is not None:
                return both
        filter_after = self._filter(self._after, self._convolved_out, self._filtered)
        if not (factors or self._output_pitch) and epilogue.does_nothing():
            return lambda v, f, *_: filter_after(v, f)
        finish, _ = launches.image_pass(
            kernels,
            SCALE_AND_FINISH,
            self._filtered,
            y,
            y.shape[1],
            epilogue,
            factors,
            leaves_bare_result=leaves_bare_result,
            pitches=(self._output_pitch, 0),
        )
        return lambda v, f, *rest: finish(filter_after(v, f), *rest, None, None)

    def _filter(
        self, spec: Optional[upfirdn2d.Spec], source: Description, result: Description
    ) -> Callable[[Tensor, Operand], Tensor]:
        if spec is None:
            return lambda v, f: v
        kernels = devices.kernels_of("upfirdn2d", self._kernels.device)
        assert kernels is not None  # `fused` has seen to that
        return filter_launches.prepare_with_result(kernels, spec, source, self._operands.f, result)

    def _adjoint(
        self, spec: Optional[upfirdn2d.Spec], source: Description, result: Description
    ) -> Callable[[Tensor, Operand], Tensor]:
        """From the gradient of that filter's result to its source's."""
        backwards = spec and filter_spec.adjoint(spec, source.shape, result.shape, self._operands.f)
        return self._filter(backwards, result, source)


def _padded(channels: int) -> int:
    """cuDNN's tensor-core kernels need pixels of whole vectors, and prefer whole cache sectors."""
    return forms.round_up(channels, 32 if channels > 32 else 8)


def _steps(
    spec: Spec, weight: Description, f: Optional[Description]
) -> Tuple[Optional[upfirdn2d.Spec], convolution.Geometry, Optional[upfirdn2d.Spec]]:
    """The filter before the convolution, the convolution, and the filter after it.

    These are the steps of `conv2d_resample`, for a call that `fused` has let through.
    """
    up, down = spec.up, spec.down

    def geometry(
        stride: int, padding: Tuple[int, int] = (0, 0), transposed: bool = False
    ) -> convolution.Geometry:
        return (stride, stride), padding, (1, 1), transposed, (0, 0), 1

    if up == down == 1:
        return None, geometry(1, (spec.padding[2], spec.padding[0])), None
    centring = filters.upsampling_padding if up > 1 else filters.downsampling_padding
    taps_x, taps_y = upfirdn2d.taps(f)
    x0, x1, y0, y1 = filters.widen(
        spec.padding, centring(taps_x, up * down), centring(taps_y, up * down)
    )
    if down > 1:
        return upfirdn2d.Spec(1, 1, 1, 1, x0, x1, y0, y1, False, 1.0), geometry(down), None
    _, _, height, width = weight.shape
    if height == width == 1:
        return None, geometry(1), upfirdn2d.Spec(up, up, 1, 1, x0, x1, y0, y1, False, up * up)
    pads = x0 - width + 1, x1 - width + up, y0 - height + 1, y1 - height + up
    return None, geometry(up, transposed=True), upfirdn2d.Spec(1, 1, 1, 1, *pads, False, up * up)
