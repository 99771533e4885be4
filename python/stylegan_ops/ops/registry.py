"""The operators that have kernels, and sample calls of each. Importing this needs no torch.

`doctor`, `bench`, the stand-in driver's exercise and the tests all learn of an operator here.
"""

import importlib
from typing import Dict, NamedTuple, Sequence, Tuple

# Each name is that of a folder in csrc/, of a package beside this file, and of the public function
# in that package.
OPERATORS = (
    "bias_act",
    "upfirdn2d",
    "filtered_lrelu",
    "modulated_conv2d",
)

# The arguments that are filters, which have no gradient on the kernels' route.
FILTERS = ("f", "fu", "fd")

Shape = Tuple[int, ...]


class Sample(NamedTuple):
    """A small call of an operator, with its tensors given by their shapes."""

    label: str
    tensors: Dict[str, Shape]  # by argument name, x first
    options: Dict[str, object]
    # Whether rounding to 16 bits can move a value across a kink, and so change a gradient outright.
    rounds_before_kink: bool = False


def samples(operator: str) -> Sequence[Sample]:
    """`SAMPLES` of the operator's samples.py, which between them reach its main kernels.

    The first is tiny: `bench` takes the host's time from it.
    """
    module = importlib.import_module(f"{__package__}.{operator}.samples")
    found: Sequence[Sample] = module.SAMPLES
    return found
