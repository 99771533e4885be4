"""The layers of stylegan2-ada-pytorch's networks.py and stylegan3's networks_stylegan2.py."""

from ...recognition.replacement import Replacement
from ..nvlabs import table as nvlabs

_ON_RESAMPLE = {"conv2d_resample.conv2d_resample": [nvlabs.CONV2D_RESAMPLE]}

MODULATED_CONV2D = Replacement(
    "stylegan2.modulated_conv2d", "modulated_conv2d", {**_ON_RESAMPLE, "fma.fma": [nvlabs.FMA]}
)

_ON_MODULATED = {"modulated_conv2d": [MODULATED_CONV2D], **nvlabs.ON_BIAS_ACT}

FULLY_CONNECTED_LAYER = Replacement(
    "stylegan2.FullyConnectedLayer",
    "FullyConnectedLayer.forward",
    nvlabs.ON_BIAS_ACT,
    ignores=("bias_act.bias_act",),  # Most have no activation. Ours asks about it where one has.
)
CONV2D_LAYER = Replacement(
    "stylegan2.Conv2dLayer", "Conv2dLayer.forward", {**_ON_RESAMPLE, **nvlabs.ON_BIAS_ACT}
)
SYNTHESIS_LAYER = Replacement("stylegan2.SynthesisLayer", "SynthesisLayer.forward", _ON_MODULATED)
PORTRAIT_SYNTHESIS_LAYER = Replacement(
    "stylegan-human.SynthesisLayer", "SynthesisLayer.forward", _ON_MODULATED
)
TO_RGB_LAYER = Replacement("stylegan2.ToRGBLayer", "ToRGBLayer.forward", _ON_MODULATED)

# Of these two we rely only on this: they call their layers, and change neither code nor latents.
# So each stands for many forms, StyleGAN3's too.
SYNTHESIS_BLOCK = Replacement("nvlabs.SynthesisBlock", "SynthesisBlock.forward", is_helper=True)
SYNTHESIS_NETWORK = Replacement("nvlabs.SynthesisNetwork", "SynthesisNetwork.forward")
