"""rosinality's stylegan2-pytorch: its `op` package and model.py, and their many copies."""

from ...recognition.replacement import Replacement
from ..nvlabs import table as nvlabs

_FUSED = "fused_leaky_relu(input, bias, negative_slope, scale"
_UPFIRDN2D = "upfirdn2d(input, kernel, up, down, pad"

FUSED_ACT = Replacement("rosinality.fused_act", _FUSED + ")", plugin="fused")
ANYCOST_FUSED_ACT = Replacement("anycost.fused_act", _FUSED + ")", plugin="fused")
GPEN_FUSED_ACT = Replacement("gpen.fused_act", _FUSED + ", device)", plugin="fused")
UPFIRDN2D = Replacement(
    "rosinality.upfirdn2d",
    _UPFIRDN2D + ")",
    plugin="upfirdn2d",
    ignores=("to_2tuple",),  # How mmcv's copy makes a pair of a number.
)
EARLY_UPFIRDN2D = Replacement("rosinality-early.upfirdn2d", _UPFIRDN2D + ")", plugin="upfirdn2d")
ANYCOST_UPFIRDN2D = Replacement("anycost.upfirdn2d", _UPFIRDN2D + ")", plugin="upfirdn2d")
GPEN_UPFIRDN2D = Replacement("gpen.upfirdn2d", _UPFIRDN2D + ", device)", plugin="upfirdn2d")
CONV2D = Replacement(
    "rosinality.conv2d",
    nvlabs.CONV2D_SIGNATURE,
    sign="could_use_op",
    ignores=nvlabs.GRADFIX_SWITCHES,
)
CONV_TRANSPOSE2D = Replacement(
    "rosinality.conv_transpose2d",
    nvlabs.CONV_TRANSPOSE2D_SIGNATURE,
    sign="could_use_op",
    ignores=nvlabs.GRADFIX_SWITCHES,
)

_ON_UPFIRDN2D = {"upfirdn2d": [UPFIRDN2D, EARLY_UPFIRDN2D, GPEN_UPFIRDN2D]}
_ON_FUSED_ACT = {"fused_leaky_relu": [FUSED_ACT, GPEN_FUSED_ACT]}
_ON_GRADFIX = {
    "conv2d_gradfix.conv2d": [CONV2D, nvlabs.CONV2D],
    "conv2d_gradfix.conv_transpose2d": [CONV_TRANSPOSE2D, nvlabs.CONV_TRANSPOSE2D],
}

FUSED_LEAKY_RELU = Replacement(
    "rosinality.FusedLeakyReLU", "FusedLeakyReLU.forward", _ON_FUSED_ACT, is_helper=True
)
BLUR = Replacement(
    "rosinality.Blur", "Blur.forward", _ON_UPFIRDN2D, sign="upfirdn2d", is_helper=True
)
UPSAMPLE = Replacement("rosinality.Upsample", "Upsample.forward", sign="upfirdn2d", is_helper=True)
NOISE_INJECTION = Replacement("rosinality.NoiseInjection", "NoiseInjection.forward", is_helper=True)

EQUAL_LINEAR = Replacement("rosinality.EqualLinear", "EqualLinear.forward", _ON_FUSED_ACT)
EQUAL_CONV2D = Replacement("rosinality.EqualConv2d", "EqualConv2d.forward", _ON_GRADFIX)
MODULATED_CONV2D = Replacement(
    "rosinality.ModulatedConv2d", "ModulatedConv2d.forward", _ON_GRADFIX, parts=[BLUR]
)
STYLED_CONV = Replacement(
    "rosinality.StyledConv",
    "StyledConv.forward",
    parts=[MODULATED_CONV2D, NOISE_INJECTION, FUSED_LEAKY_RELU],
)
TO_RGB = Replacement("rosinality.ToRGB", "ToRGB.forward", parts=[MODULATED_CONV2D])
RES_BLOCK = Replacement(
    "rosinality.ResBlock", "ResBlock.forward", parts=[EQUAL_CONV2D, BLUR, FUSED_LEAKY_RELU]
)
DISCRIMINATOR = Replacement(
    "rosinality.Discriminator",
    "Discriminator.forward",
    sign="class ResBlock",
    parts=[EQUAL_CONV2D, FUSED_LEAKY_RELU],
)
GENERATOR = Replacement(
    "rosinality.Generator",
    "Generator.forward",
    sign="class StyledConv",
    parts=[STYLED_CONV, TO_RGB],
    ignores=("random",),  # Ours leaves style mixing to the original.
)
