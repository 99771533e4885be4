"""The StyleGAN operators in `mmcv.ops`."""

from typing import Dict

from ...recognition.replacement import Replacement
from ..common.family import Builder, Family, always
from . import table


def _builders() -> Dict[Replacement, Builder]:
    from ..rosinality.operators import fused_act
    from . import operators

    return {
        table.FUSED_ACT: fused_act,
        table.BIAS_ACT: operators.bias_act,
        table.UPFIRDN2D: always(operators.upfirdn2d),
        table.FILTERED_LRELU: always(operators.filtered_lrelu),
    }


FAMILY = Family(table, _builders)
