"""The checked options of bias_act."""

import math
from typing import Dict, NamedTuple, Optional

from .. import arguments
from ..activations import ACTIVATIONS, LINEAR, LRELU, SWISH


class Spec(NamedTuple):
    dim: int
    act: int
    alpha: float
    gain: float
    clamp: float  # infinity for none
    # NVlabs' kernels' numbers where they differ from the mathematics: NaN becomes -clamp (0 under
    # relu), the gradient of `linear` ignores the clamp, and lrelu's sign is read from its result.
    nvlabs_numerics: bool


# The registered ops call `nvlabs_numerics` by the name that saved programs hold.
SCALARS_SCHEMA = "SymInt dim, SymInt act, float alpha, float gain, float clamp, bool upstream"


def parse_activation(
    dim: int,
    act: str,
    alpha: Optional[float],
    gain: Optional[float],
    clamp: Optional[float],
    nvlabs_numerics: bool,
) -> Spec:
    if not isinstance(act, str) or act not in ACTIVATIONS:
        raise ValueError(f"act must be one of {', '.join(ACTIVATIONS)}, got {act!r}")
    number, default_alpha, default_gain, _ = ACTIVATIONS[act]
    return Spec(
        dim,
        number,
        default_alpha if alpha is None else arguments.real("alpha", alpha),
        default_gain if gain is None else arguments.real("gain", gain),
        arguments.limit(clamp),
        nvlabs_numerics,
    )


def as_options(spec: Spec) -> Dict[str, object]:
    """The fields of `ActivationOptions` in csrc/common/activation_options.h."""
    return {name: value for name, value in spec._asdict().items() if name != "dim"}


def needs_input(spec: Spec) -> bool:
    """Whether the derivative can't be told from the result."""
    return spec.act == SWISH or (spec.act == LRELU and spec.alpha < 0 and not spec.nvlabs_numerics)


def has_one_slope(spec: Spec) -> bool:
    """Whether the derivative is `gain` everywhere, so that backward needs no tensor kept."""
    return spec.act == LINEAR and (spec.clamp == math.inf or spec.nvlabs_numerics)


def is_identity(spec: Spec) -> bool:
    """Whether the result is just x plus the bias."""
    return spec.act == LINEAR and spec.gain == 1 and spec.clamp == math.inf


IDENTITY = Spec(1, LINEAR, 0.0, 1.0, math.inf, False)
