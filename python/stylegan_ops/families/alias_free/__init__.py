"""rosinality's alias-free-gan-pytorch."""

from typing import Dict

from ...recognition.replacement import Replacement
from ..common.family import Builder, Family, always
from . import table


def _builders() -> Dict[Replacement, Builder]:
    from . import operators

    return {
        table.UPFIRDN2D: always(operators.upfirdn2d),
        table.FILTERED_LRELU: operators.filtered_lrelu,
    }


FAMILY = Family(table, _builders)
