"""NVlabs' StyleGAN3, with StyleGAN-XL's form of it."""

from typing import Dict

from ...recognition.replacement import Replacement
from ..common.family import Builder, Family
from . import table


def _builders() -> Dict[Replacement, Builder]:
    from . import layers

    return {
        table.MODULATED_CONV2D: layers.modulated_conv2d,
        table.SYNTHESIS_LAYER: layers.synthesis_layer,
        table.SYNTHESIS_INPUT: layers.synthesis_input,
        table.CONTIGUOUS_SYNTHESIS_INPUT: layers.contiguous_synthesis_input,
    }


FAMILY = Family(table, _builders)
