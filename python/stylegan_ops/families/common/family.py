"""The shape of a family of repositories."""

import os
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Callable, List, Mapping

from ...recognition.replacement import Replacement

if TYPE_CHECKING:
    from torch import Tensor

#: A function of the repository's or of ours that gives a tensor.
Function = Callable[..., "Tensor"]
#: Makes our version of a function, from the repository's module and a copy of the original.
Builder = Callable[[ModuleType, FunctionType], Callable[..., object]]


#: Among what a replacement `ignores`, this says that it deals with torch's modes itself.
MODES = "torch.overrides"


class Family:
    """Takes the module that defines its replacements, each after those that it needs.

    `builders` gives the builder of each that is no helper. Only then may torch be imported.
    """

    def __init__(
        self, table: ModuleType, builders: Callable[[], Mapping[Replacement, Builder]]
    ) -> None:
        self.replacements = [each for each in vars(table).values() if isinstance(each, Replacement)]
        self.digests = os.path.join(os.path.dirname(str(table.__file__)), "digests.json")
        self.builders = builders
        FAMILIES.append(self)


#: Each comes after those that it needs, since its table has imported them.
FAMILIES: List[Family] = []


def always(function: Function) -> Builder:
    """For a replacement that is the same for every repository."""
    return lambda module, original: function
