"""The layers that the drop-in knows. dropin/layers.json has their digests. This needs no torch."""

from typing import Mapping, Optional, Sequence

from ..dropin.replacements import Replacement

Needs = Mapping[str, Sequence[str]]


def _forward(name: str, build: Optional[str], *needs: Needs) -> Replacement:
    """The entry for the `forward` of the class that `name` ends in."""
    target = name.rpartition(".")[2] + ".forward"
    return Replacement(name, target, build, {k: v for each in needs for k, v in each.items()})


_BIAS_ACT: Needs = {"bias_act.bias_act": ["nvlabs.bias_act"]}
_RESAMPLE: Needs = {"conv2d_resample.conv2d_resample": ["nvlabs.conv2d_resample"]}
_MODULATED_2: Needs = {"modulated_conv2d": ["stylegan2.modulated_conv2d"]}
_MODULATED_3: Needs = {"modulated_conv2d": ["stylegan3.modulated_conv2d"]}
_UPFIRDN2D: Needs = {
    "upfirdn2d": ["rosinality.upfirdn2d", "rosinality-early.upfirdn2d", "gpen.upfirdn2d"]
}
_FUSED_ACT: Needs = {"fused_leaky_relu": ["rosinality.fused_act", "gpen.fused_act"]}
_GRADFIX: Needs = {
    "conv2d_gradfix.conv2d": ["rosinality.conv2d", "nvlabs.conv2d"],
    "conv2d_gradfix.conv_transpose2d": ["rosinality.conv_transpose2d", "nvlabs.conv_transpose2d"],
}

_STYLEGAN2 = (
    Replacement(
        "stylegan2.modulated_conv2d",
        "modulated_conv2d",
        "layers.stylegan2:modulated_conv2d",
        {**_RESAMPLE, "fma.fma": ["nvlabs.fma"]},
    ),
    _forward("stylegan2.FullyConnectedLayer", "layers.stylegan2:fully_connected_layer", _BIAS_ACT),
    _forward("stylegan2.Conv2dLayer", "layers.stylegan2:conv2d_layer", _RESAMPLE, _BIAS_ACT),
    _forward(
        "stylegan2.SynthesisLayer", "layers.stylegan2:synthesis_layer", _MODULATED_2, _BIAS_ACT
    ),
    _forward(
        "stylegan-human.SynthesisLayer",
        "layers.stylegan2:portrait_synthesis_layer",
        _MODULATED_2,
        _BIAS_ACT,
    ),
    _forward("stylegan2.ToRGBLayer", "layers.stylegan2:to_rgb_layer", _MODULATED_2, _BIAS_ACT),
)

_AUGMENT = (_forward("nvlabs.AugmentPipe", "layers.augment:augment_pipe"),)

_STYLEGAN3 = (
    Replacement(
        "stylegan3.modulated_conv2d",
        "modulated_conv2d",
        "layers.stylegan3:modulated_conv2d",
        {"conv2d_gradfix.conv2d": ["nvlabs.conv2d"]},
    ),
    _forward("stylegan3.SynthesisLayer", "layers.stylegan3:synthesis_layer", _MODULATED_3),
    _forward("stylegan3.SynthesisInput", "layers.stylegan3:synthesis_input"),
    _forward("stylegan-xl.SynthesisInput", "layers.stylegan3:contiguous_synthesis_input"),
)

_SIGN = "class StyledConv"  # Many other files have a Generator.
_ROSINALITY = (
    _forward("rosinality.FusedLeakyReLU", None, _FUSED_ACT),
    _forward("rosinality.Blur", None, _UPFIRDN2D),
    _forward("basicsr.UpFirDnSmooth", None, _UPFIRDN2D),
    _forward("rosinality.NoiseInjection", None),
    _forward("rosinality.EqualLinear", "layers.rosinality:equal_linear", _FUSED_ACT),
    _forward("rosinality.EqualConv2d", "layers.rosinality:equal_conv2d", _GRADFIX),
    _forward("rosinality.ModulatedConv2d", "layers.rosinality:modulated_conv2d", _GRADFIX),
    _forward(
        "rosinality-extended.ModulatedConv2d",
        "layers.rosinality:extended_modulated_conv2d",
        _GRADFIX,
    ),
    _forward("basicsr.ModulatedConv2d", "layers.rosinality:basicsr_modulated_conv2d"),
    _forward("rosinality.StyledConv", "layers.rosinality:styled_conv"),
    _forward("rosinality.ToRGB", "layers.rosinality:to_rgb"),
    _forward("rosinality.ResBlock", "layers.rosinality:res_block"),
    _forward("rosinality.Generator", "graphs.networks:rosinality_generator")._replace(sign=_SIGN),
)

# Whole networks, for `--graphs`, and their remaining parts. What counts here is only that a
# function depends on nothing but its arguments and attributes, so one entry takes many meanings.
_NETWORKS = (
    _forward("nvlabs.SynthesisBlock", None),
    _forward("nvlabs.SynthesisNetwork", "graphs.networks:network"),
    _forward("rosinality.ConstantInput", None),
    _forward("rosinality.PixelNorm", None),
    _forward("rosinality.Upsample", None),
    _forward("rosinality-fork.Generator", "graphs.networks:network")._replace(sign=_SIGN),
)

REPLACEMENTS = (*_STYLEGAN2, *_AUGMENT, *_STYLEGAN3, *_ROSINALITY, *_NETWORKS)
