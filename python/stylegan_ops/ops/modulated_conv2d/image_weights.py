"""The way with weights for each image, for convolutions that do not resample.

The images stay planar and are never scaled. A `Convolver` does the arithmetic.
"""

from typing import Optional, Tuple

from torch import Tensor

from ...native.descriptions import Description
from ...native.devices import Kernels
from ..routing import Operand
from . import forms, launches
from .forms import Descriptions, Epilogue, WeightLayout, aligned
from .launches import SCALE_AND_FINISH, THROUGH_ACTIVATION, Run, Wanted
from .spec import Spec


class Convolver:
    """Prepares the three products of a convolution. Each gives None if it can't serve the call."""

    def __init__(self, kernels: Kernels, spec: Spec, operands: Descriptions) -> None:
        self.kernels, self.spec, self.operands = kernels, spec, operands
        self.x = operands.x
        self.y = forms.result_of(spec, operands)

    def forward(self, epilogue: Epilogue) -> Optional[Run]:
        """(x, weight, styles, input_gain, b, noise, noise_gain) -> y."""
        raise NotImplementedError

    def input_gradient(self) -> Optional[Run]:
        """(dy, weight, styles, input_gain) -> dx."""
        raise NotImplementedError

    def weight_gradient(self) -> Optional[Run]:
        """(x, dy) -> [images, parts, O, I, ...], whose sum over the parts is each image's."""
        raise NotImplementedError

    def serves_backward(self) -> bool:
        return self.input_gradient() is not None and self.weight_gradient() is not None

    def pack(self, packed: Description, layout: WeightLayout) -> Run:
        return launches.pack_weights(self.kernels, self.spec, self.operands, packed, layout, False)

    def then(self, convolve: Run, epilogue: Epilogue) -> Run:
        """`forward`, from a function of its first four arguments and a pass for the epilogue."""
        if epilogue.does_nothing():
            return lambda x, weight, styles, gain, *_: convolve(x, weight, styles, gain)
        finish, _ = launches.image_pass(
            self.kernels, SCALE_AND_FINISH, self.y, self.y, self.y.shape[1], epilogue
        )
        return lambda x, weight, styles, gain, *rest: finish(
            convolve(x, weight, styles, gain), None, *rest, None, None
        )


def forward(convolver: Convolver) -> Optional[Run]:
    convolve = convolver.forward(forms.epilogue_of(convolver.spec, convolver.operands))
    if convolve is None:
        return None

    def run(x: Tensor, weight: Tensor, *others: Operand) -> object:
        styles, b, noise, input_gain, noise_gain, _ = others
        return convolve(aligned(x), weight, styles, input_gain, b, aligned(noise), noise_gain)

    return run


def backward(convolver: Convolver, wanted: Wanted, y: Optional[Description]) -> Optional[Run]:
    kernels, spec, operands = convolver.kernels, convolver.spec, convolver.operands
    input_gradient, weight_gradient = convolver.input_gradient(), convolver.weight_gradient()
    if input_gradient is None or weight_gradient is None:
        return None
    through_activation, sums = None, None
    if y or spec.activation.gain != 1 or wanted.b or wanted.noise_gain:
        through_activation, sums = launches.image_pass(
            kernels,
            THROUGH_ACTIVATION,
            convolver.y,
            convolver.y,
            convolver.y.shape[1],
            forms.epilogue_of(spec, operands),
            other=y,
            leaves_sums=wanted.b or wanted.noise_gain,
        )
    needs_weights = wanted.weight or wanted.styles
    packed, layout = planar_weights(spec, operands, operands.weight)
    to_parameters = launches.parameter_gradients(
        kernels,
        spec,
        operands,
        wanted,
        layout,
        packed if needs_weights else None,
        sums,
        are_shared=False,
        lacks_result=True,
    )
    axes = (0, 1) if operands.styles is None else (1,)

    def run(
        dy: Tensor, y: Operand, intermediate: Operand, x: Tensor, weight: Tensor, *others: Operand
    ) -> Tuple[Operand, ...]:
        styles, b, noise, input_gain, noise_gain, _ = others
        g, totals = aligned(dy), None
        if through_activation:
            g = through_activation(g, None, b, aligned(noise), noise_gain, aligned(y), None)
            g, totals = g if sums else (g, None)
        by_image = None
        if needs_weights:
            by_image = weight_gradient(aligned(x), g).sum(axes, dtype=weight.dtype).contiguous()
        others = to_parameters(weight, styles, input_gain, by_image, None, totals, None)
        del by_image
        return (input_gradient(g, weight, styles, input_gain) if wanted.x else None, *others)

    return run


def planar_weights(
    spec: Spec, operands: Descriptions, like: Description
) -> Tuple[Description, WeightLayout]:
    """[images * O, I, height, width], as torch's grouped convolution takes them."""
    outputs, inputs, height, width = operands.weight.shape
    packed = like.new((forms.modulated_images(operands) * outputs, inputs, height, width))
    row, column, _, _ = packed.strides
    return packed, WeightLayout(
        outputs * row, row, column, 1, outputs, inputs, not spec.flip_weight
    )
