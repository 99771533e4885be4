"""The operators and the augmentation of NVlabs' repositories, and imaginaire's copy."""

from typing import Dict

from ...recognition.replacement import Replacement
from ..common.family import Builder, Family, always
from . import table


def _builders() -> Dict[Replacement, Builder]:
    from ...compat import nvlabs
    from . import augment, operators

    return {
        table.CONV2D: operators.conv2d,
        table.CONV_TRANSPOSE2D: operators.conv_transpose2d,
        table.BIAS_ACT: operators.bias_act,
        table.IMAGINAIRE_BIAS_ACT: operators.bias_act,
        table.UPFIRDN2D: always(nvlabs.upfirdn2d.upfirdn2d),
        table.FILTER2D: always(nvlabs.upfirdn2d.filter2d),
        table.UPSAMPLE2D: always(nvlabs.upfirdn2d.upsample2d),
        table.DOWNSAMPLE2D: always(nvlabs.upfirdn2d.downsample2d),
        table.FILTERED_LRELU: always(operators.filtered_lrelu),
        table.CONV2D_RESAMPLE: always(nvlabs.conv2d_resample.conv2d_resample),
        table.FMA: always(nvlabs.fma.fma),
        table.AUGMENT_PIPE: augment.augment_pipe,
    }


FAMILY = Family(table, _builders)
