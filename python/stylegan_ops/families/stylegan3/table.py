"""The layers of stylegan3's networks_stylegan3.py. Its affine layer is StyleGAN2's."""

from ...recognition.replacement import Replacement
from ..nvlabs import table as nvlabs

MODULATED_CONV2D = Replacement(
    "stylegan3.modulated_conv2d", "modulated_conv2d", {**nvlabs.ON_CONV2D, **nvlabs.ON_MISC}
)
SYNTHESIS_LAYER = Replacement(
    "stylegan3.SynthesisLayer",
    "SynthesisLayer.forward",
    {"modulated_conv2d": [MODULATED_CONV2D]},
    ignores=("filtered_lrelu.filtered_lrelu",),
)
SYNTHESIS_INPUT = Replacement("stylegan3.SynthesisInput", "SynthesisInput.forward", nvlabs.ON_MISC)
CONTIGUOUS_SYNTHESIS_INPUT = Replacement(
    "stylegan-xl.SynthesisInput", "SynthesisInput.forward", nvlabs.ON_MISC
)
