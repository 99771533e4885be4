"""The operands and checked options of modulated_conv2d."""

from typing import NamedTuple, Optional, Sequence, Tuple

from torch import Tensor

from .. import bias_act
from ..arguments import Padding
from ..routing import Operand

EPSILON = 1e-8
NORMALIZATIONS = (None, "max", "rms")  # in the order of `Normalization` in call.h


class Operands(NamedTuple):
    x: Tensor
    weight: Tensor
    styles: Operand = None
    b: Operand = None
    noise: Operand = None
    input_gain: Operand = None
    noise_gain: Operand = None
    f: Operand = None


class Options(NamedTuple):
    """The options of `modulated_conv2d` as they are given, in the order of pickled fx graphs."""

    demodulate: bool = True
    normalize: Optional[str] = None
    weight_gain: float = 1.0
    up: int = 1
    down: int = 1
    padding: Padding = 0
    flip_weight: bool = True
    act: str = "linear"
    alpha: Optional[float] = None
    gain: Optional[float] = None
    clamp: Optional[float] = None
    impl: str = "cuda"
    #: Whether NaN and the clamp's gradient are as in NVlabs' kernel.
    nvlabs_numerics: bool = False
    #: Whether the result may have gaps between its rows, as it goes to an operator of ours alone.
    may_pad_rows: bool = False


class Spec(NamedTuple):
    demodulate: bool
    normalize: Optional[str]
    weight_gain: float
    up: int
    down: int
    padding: Tuple[int, int, int, int]
    flip_weight: bool
    activation: bias_act.Spec
    impl: str
    may_pad_rows: bool
    allows_tf32: bool  # whether torch's flags let its own convolution of this x use TF32
    allows_cublas: bool  # whether they make a 16-bit matrix product as good as that convolution


def result_size(spec: Spec, x: Sequence[int], weight: Sequence[int]) -> Tuple[int, int]:
    """The result's height and width, for these two shapes."""
    x0, x1, y0, y1 = spec.padding
    return (
        (x[2] * spec.up + y0 + y1 - weight[2] + 1) // spec.down,
        (x[3] * spec.up + x0 + x1 - weight[3] + 1) // spec.down,
    )
