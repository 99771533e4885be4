"""NVlabs' StyleGAN2 and StyleGAN2-ADA, with StyleGAN-Human's form of it."""

from typing import Dict

from ...recognition.replacement import Replacement
from ..common.family import Builder, Family
from . import table


def _builders() -> Dict[Replacement, Builder]:
    from . import layers, network

    return {
        table.MODULATED_CONV2D: layers.modulated_conv2d,
        table.FULLY_CONNECTED_LAYER: layers.fully_connected_layer,
        table.CONV2D_LAYER: layers.conv2d_layer,
        table.SYNTHESIS_LAYER: layers.synthesis_layer,
        table.PORTRAIT_SYNTHESIS_LAYER: layers.portrait_synthesis_layer,
        table.TO_RGB_LAYER: layers.to_rgb_layer,
        table.SYNTHESIS_NETWORK: network.synthesis_network,
    }


FAMILY = Family(table, _builders)
