"""The way with one set of weights: a convolution between two passes of ours.

The first pass scales by the styles; the second demodulates and applies the epilogue. For tensor
cores they also go to channels-last and back, and take in any 4x4 filter beside them.
"""

from functools import partial
from typing import Callable, Optional, Tuple, Type

import torch
from torch import Tensor

from ...native import devices
from ...native.descriptions import Description
from ...native.devices import Kernels
from .. import convolution, filters, upfirdn2d
from ..routing import Operand
from ..upfirdn2d import launches as filter_launches
from ..upfirdn2d import spec as filter_spec
from . import forms, launches
from .forms import Descriptions, WeightLayout, aligned
from .launches import SCALE_AND_DOT, SCALE_AND_FINISH, THROUGH_ACTIVATION, Run, Wanted
from .products import Products
from .spec import Spec


class SharedWeights:
    """Images go from x by `scaled`, `convolved_in`, `convolved_out` and `filtered` to y.

    is_fitted  for `backward` alone: those four are in float16, and scaled to fit its range
    """

    def __init__(
        self,
        kernels: Kernels,
        spec: Spec,
        operands: Descriptions,
        products: Type[Products],
        is_fitted: bool = False,
    ) -> None:
        self._is_fitted = is_fitted
        is_channels_last = products.is_channels_last
        self._kernels, self._spec, self._operands = kernels, spec, operands
        memory_format = torch.channels_last if is_channels_last else torch.contiguous_format
        x, weight = operands.x, operands.weight
        dtype = torch.float16 if is_fitted else x.dtype
        self._y = forms.result_of(spec, operands)
        outputs, inputs = (_padded(n) if is_channels_last else n for n in weight.shape[:2])
        self._input_pitch = inputs if is_channels_last else 0
        self._output_pitch = outputs if is_channels_last else 0
        self._before, geometry, self._after = steps(spec, weight, operands.f)
        self._blur_pass = partial(launches.blur_pass, kernels, operands.f)

        def images(channels: int, size: Tuple[int, ...]) -> Description:
            return self._y.new((x.shape[0], channels, *size), dtype, memory_format)

        self._scaled = self.convolved_in = images(inputs, x.shape[2:])
        if self._before:
            self.convolved_in = images(
                inputs, filter_spec.result_size(self._before, x.shape, operands.f)
            )
        self._filtered = self._convolved_out = images(outputs, self._y.shape[2:])
        is_transposed = geometry[3]
        if self._after:
            sides = zip(x.shape[2:], weight.shape[2:])
            self._convolved_out = images(
                outputs, tuple((n - 1) * spec.up + k if is_transposed else n for n, k in sides)
            )

        ends = self.convolved_in, self._convolved_out
        self._products = products(kernels, *ends, weight, geometry, spec.flip_weight)

    def forward(self, leaves_bare_result: bool = False, leaves_input: bool = False) -> Run:
        """A function of the operands. It gives y, and then one of the two if it leaves that."""
        kernels, spec, operands = self._kernels, self._spec, self._operands
        # A single image takes its styles in the weights, which saves a rounding and often a pass.
        are_shared = forms.modulated_images(operands) > 1
        factors = launches.factors_of(spec, operands, True) if are_shared else None
        packed, layout, convolve = self._products.forward()
        pack = launches.pack_weights(kernels, spec, operands, packed, layout, are_shared)
        to_convolution = self._to_convolution(factors)
        to_result = self._to_result(factors, leaves_bare_result)

        def run(x: Tensor, weight: Tensor, *others: Operand) -> object:
            styles, b, noise, input_gain, noise_gain, f = others
            packed, factors = pack(weight, styles, input_gain)
            source = to_convolution(x, factors, f)
            v = convolve(source, packed)
            if not leaves_input:
                del source
            y = to_result(v, f, factors, b, aligned(noise), noise_gain)
            return (y, source) if leaves_input else y

        return run

    def backward(
        self,
        wanted: Wanted,
        y: Optional[Description],
        convolved: Optional[Description],
        lacks_result: bool = False,
        has_input: bool = False,
    ) -> Run:
        """A function of dy, y, what `forward` left and the operands.

        That is the bare result if `convolved` describes it, and `convolved_in` if `has_input`.
        With `lacks_result`, for one image only, the weight's gradient stands in for the first.
        """
        kernels, spec, operands = self._kernels, self._spec, self._operands
        needs_weights = wanted.weight or lacks_result
        packed, layout, input_gradient = self._products.input_gradient()
        pack, factors = self._pack_for_gradients(packed, layout, needs_weights)
        epilogue = forms.epilogue_of(spec, operands)
        through_activation, output_sums = launches.image_pass(
            kernels,
            THROUGH_ACTIVATION,
            self._y,
            self._filtered,
            self._y.shape[1],
            epilogue,
            factors,
            other=y,
            convolved=convolved,
            leaves_sums=wanted.b
            or wanted.noise_gain
            or (spec.demodulate and (wanted.weight or wanted.styles)),
            pitches=(0, self._output_pitch),
            rounds_to_tf32=self._products.rounds_to_tf32 and not self._after,
        )
        if not (factors or self._output_pitch) and epilogue.does_nothing():
            through_activation = _as_it_is
        backwards = _adjoint(self._after, self._convolved_out, self._filtered, operands.f)
        undo_after = self._filter(backwards, self._filtered, self._convolved_out)
        to_convolution = self._to_convolution(factors)
        to_x, input_sums = self._to_x(factors, wanted.styles)
        weight_gradient = self._products.weight_gradient()
        to_parameters = launches.parameter_gradients(
            kernels,
            spec,
            operands,
            wanted,
            self._products.layout,
            self._products.packed if needs_weights else None,
            output_sums,
            True,
            lacks_result,
            input_sums,
            factors if self._is_fitted else None,
        )

        def run(
            dy: Tensor, y: Operand, left: Operand, x: Tensor, weight: Tensor, *others: Operand
        ) -> Tuple[Operand, ...]:
            styles, b, noise, input_gain, noise_gain, f = others
            dy, left, x = aligned(dy), aligned(left), aligned(x)
            packed, factors = pack(dy, x, weight, styles, input_gain, f)
            g = through_activation(dy, factors, b, aligned(noise), noise_gain, aligned(y), left)
            g, sums = g if output_sums else (g, None)
            g = undo_after(g, f)
            dx = packed_gradient = dots = None
            if needs_weights:
                source = left if has_input else to_convolution(x, factors, f)
                packed_gradient = weight_gradient(g, source, packed)
                del source
            if wanted.x or wanted.styles:
                dx = input_gradient(g, packed)
                del g
                dx, dots = to_x(dx, f, factors, x)
            return (
                dx,
                *to_parameters(weight, styles, input_gain, packed_gradient, factors, sums, dots),
            )

        return run

    def _pack_for_gradients(
        self, packed: Description, layout: WeightLayout, needs_weights: bool
    ) -> Tuple[Run, Optional[Description]]:
        """(dy, x, weight, styles, input_gain, f) -> the weights and any factors; and those."""
        call = self._kernels, self._spec, self._operands
        if self._is_fitted:
            return launches.fit_gradients(*call, packed, layout, needs_weights)
        pack = launches.pack_weights(*call, packed, layout, True)
        factors = launches.factors_of(self._spec, self._operands, True)
        return lambda dy, x, weight, styles, gain, f: pack(weight, styles, gain), factors

    @property
    def _input_gradient_scales(self) -> int:
        """Where they start among the factors. A `Fit` has its own, after all others."""
        if self._is_fitted:
            return launches.count_factors(self._operands, self._y.shape[0])
        return self._input_scales

    @property
    def _input_scales(self) -> int:
        """Where they start among the factors."""
        return self._y.shape[0] * self._y.shape[1]

    def _to_convolution(self, factors: Optional[Description]) -> Run:
        """(x, factors, f) -> `convolved_in`."""
        x, rounds = self._operands.x, self._products.rounds_to_tf32
        both = self._input_pitch and self._blur_pass(
            self._before, x, self.convolved_in, factors, self._input_scales, rounds_to_tf32=rounds
        )
        if both:
            return lambda x, factors, f: both(aligned(x), f, factors, None, None, None)
        filter_before = self._filter(self._before, self._scaled, self.convolved_in)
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
            rounds_to_tf32=rounds and not self._before,
        )
        return lambda x, factors, f: filter_before(
            scale(aligned(x), factors, None, None, None, None, None), f
        )

    def _to_x(
        self, factors: Optional[Description], wants_dots: bool
    ) -> Tuple[Run, Optional[Description]]:
        """(`convolved_in`'s gradient, f, factors, x) -> x's, and sums or None; and those sums."""
        x, f, offset = self._operands.x, self._operands.f, self._input_gradient_scales
        backwards = _adjoint(self._before, self._scaled, self.convolved_in, f)
        if self._input_pitch and not wants_dots:
            both = self._blur_pass(backwards, self.convolved_in, x, factors, offset)
            if both:
                return lambda v, f, factors, x: (both(v, f, factors, None, None, None), None), None
        unfilter = self._filter(backwards, self.convolved_in, self._scaled)
        if not (factors or self._input_pitch):
            return lambda v, f, *_: (unfilter(v, f), None), None
        scale, sums = launches.image_pass(
            self._kernels,
            SCALE_AND_DOT,
            self._scaled,
            x,
            x.shape[1],
            factors=factors,
            scales_offset=offset,
            other=x if wants_dots else None,
            leaves_sums=wants_dots,
            pitches=(self._input_pitch, 0),
        )

        def run(v: Tensor, f: Operand, factors: Operand, x: Tensor) -> object:
            found = scale(unfilter(v, f), factors, None, None, None, x, None)
            return found if sums else (found, None)

        return run, sums

    def _to_result(self, factors: Optional[Description], leaves_bare_result: bool) -> Run:
        """(`convolved_out`, f, factors, b, noise, noise_gain) -> y, and any bare result."""
        kernels, y = self._kernels, self._y
        epilogue = forms.epilogue_of(self._spec, self._operands)
        both = self._output_pitch and self._blur_pass(
            self._after, self._convolved_out, y, factors, 0, epilogue, leaves_bare_result
        )
        if both:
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


def _as_it_is(images: Tensor, *_: Operand) -> Tensor:
    return images


def _adjoint(
    spec: Optional[upfirdn2d.Spec],
    source: Description,
    result: Description,
    f: Optional[Description],
) -> Optional[upfirdn2d.Spec]:
    """From the gradient of that filter's result to its source's."""
    return spec and filter_spec.adjoint(spec, source.shape, result.shape, f)


def _padded(channels: int) -> int:
    """cuDNN's tensor-core kernels need pixels of whole vectors, and prefer whole cache sectors."""
    return forms.round_up(channels, 32 if channels > 32 else 8)


def steps(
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
