"""The operands as the kernels read them, and the fields of call.h that describe them."""

from typing import Dict, NamedTuple, Optional, TypeVar

from torch import Tensor

from ...native.descriptions import Description
from .. import bias_act, layout
from ..bias_act.spec import IDENTITY, as_options, is_identity
from ..routing import Operand
from .spec import NORMALIZATIONS, Spec, result_size

_VECTOR_BYTES = 16

Maybe = TypeVar("Maybe", Tensor, Operand)
Fields = Dict[str, object]


class Descriptions(NamedTuple):
    """Those of the `Operands`."""

    x: Description
    weight: Description
    styles: Optional[Description] = None
    b: Optional[Description] = None
    noise: Optional[Description] = None
    input_gain: Optional[Description] = None
    noise_gain: Optional[Description] = None
    f: Optional[Description] = None


class WeightLayout(NamedTuple):
    """See call.h."""

    image_stride: int
    output_stride: int
    input_stride: int
    tap_stride: int
    outputs: int
    inputs: int
    reverses_taps: bool
    fragment_block: int = 0
    is_transposed: bool = False
    is_for_warpgroups: bool = False


def round_up(count: int, step: int) -> int:
    return -(-count // step) * step


def as_kernels_read(given: Descriptions) -> Descriptions:
    x = given.x.new(given.x.shape)
    weight = given.weight.new(given.weight.shape, layout.COMPUTE_DTYPES[x.dtype])
    return Descriptions(x, weight, *(layout.wide_form(other, x) for other in given[2:]))


def aligned(tensor: Maybe) -> Maybe:
    """The tensor, or a copy if it does not start on a whole vector. None stays None."""
    return tensor.clone() if tensor is not None and tensor.data_ptr() % _VECTOR_BYTES else tensor


def result_of(spec: Spec, operands: Descriptions) -> Description:
    x, weight = operands.x.shape, operands.weight.shape
    return operands.x.new((x[0], weight[0], *result_size(spec, x, weight)))


def wide(operands: Descriptions, *shape: int) -> Description:
    """A new tensor in the compute dtype."""
    return operands.weight.new(shape)


def modulated_images(operands: Descriptions) -> int:
    return 1 if operands.styles is None else operands.styles.shape[0]


def modulation_inputs(operands: Descriptions) -> Dict[str, Optional[Description]]:
    return {
        "modulation.weight": operands.weight,
        "modulation.styles": operands.styles,
        "modulation.input_gain": operands.input_gain,
    }


def modulation_fields(spec: Spec, operands: Descriptions) -> Fields:
    outputs, inputs, height, width = operands.weight.shape
    gain_rows, gain_columns = (1, 1, *(operands.input_gain.shape if operands.input_gain else ()))[
        -2:
    ]
    return {
        "weight_gain": spec.weight_gain,
        "images": modulated_images(operands),
        "outputs": outputs,
        "inputs": inputs,
        "taps": height * width,
        "gain_image_stride": gain_columns if gain_rows > 1 else 0,
        "gain_input_stride": gain_columns > 1,
        "demodulate": spec.demodulate,
        "normalization": NORMALIZATIONS.index(spec.normalize),
    }


class Epilogue(NamedTuple):
    """What follows a convolution. Launches take its three tensors in this order."""

    activation: bias_act.Spec
    b: Optional[Description] = None
    noise: Optional[Description] = None
    noise_gain: Optional[Description] = None

    def does_nothing(self) -> bool:
        return not (self.b or self.noise) and is_identity(self.activation)

    def inputs(self) -> Dict[str, Optional[Description]]:
        return {
            "epilogue.bias": self.b,
            "epilogue.noise": self.noise,
            "epilogue.noise_gain": self.noise_gain,
        }

    def fields(self) -> Fields:
        pixels = self.noise.shape[-2] * self.noise.shape[-1] if self.noise else 0
        is_shared = not self.noise or self.noise.numel() == pixels
        return {
            "noise_image_stride": 0 if is_shared else pixels,
            "activation": as_options(self.activation),
        }


NO_EPILOGUE = Epilogue(IDENTITY)


def epilogue_of(spec: Spec, operands: Descriptions) -> Epilogue:
    return Epilogue(spec.activation, operands.b, operands.noise, operands.noise_gain)
