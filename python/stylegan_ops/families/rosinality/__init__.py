"""rosinality's stylegan2-pytorch, with the forms that BasicSR, GPEN and Anycost GAN gave it."""

from typing import Dict

from ...recognition.replacement import Replacement
from ..common.family import Builder, Family, always
from . import table


def _builders() -> Dict[Replacement, Builder]:
    from ...compat import rosinality
    from ..nvlabs import operators as nvlabs
    from . import discriminator, generator, layers, operators

    return {
        table.FUSED_ACT: operators.fused_act,
        table.ANYCOST_FUSED_ACT: always(operators.anycost_fused_act),
        table.GPEN_FUSED_ACT: operators.gpen_fused_act,
        table.UPFIRDN2D: always(rosinality.upfirdn2d),
        table.EARLY_UPFIRDN2D: always(operators.early_upfirdn2d),
        table.ANYCOST_UPFIRDN2D: operators.anycost_upfirdn2d,
        table.GPEN_UPFIRDN2D: always(operators.gpen_upfirdn2d),
        table.CONV2D: nvlabs.conv2d,
        table.CONV_TRANSPOSE2D: nvlabs.conv_transpose2d,
        table.EQUAL_LINEAR: layers.equal_linear,
        table.MODULATED_CONV2D: layers.modulated_conv2d,
        table.STYLED_CONV: layers.styled_conv,
        table.TO_RGB: layers.to_rgb,
        table.GENERATOR: generator.generator,
        table.EQUAL_CONV2D: discriminator.equal_conv2d,
        table.RES_BLOCK: discriminator.res_block,
        table.DISCRIMINATOR: discriminator.discriminator,
    }


FAMILY = Family(table, _builders)
