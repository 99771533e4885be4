"""The functions of repositories that we have replacements for. This module needs no torch.

The operators are listed here, and the layers in `layers/table.py`. A fingerprint table gives the
digests that each entry is known by.
"""

import re
from typing import Dict, Mapping, NamedTuple, Optional, Sequence, Tuple

from .. import settings
from . import extensions, syntax

# How a wrapper comes by its plugin doesn't count: the plugin's sources are judged separately.
_PLUGIN_LOADING = (
    *("_init", "_plugin", "fused", "fused_act_ext", "upfirdn2d_op", "upfirdn2d_ext"),
    *("filtered_lrelu_op", "bias_act_cuda", "upfirdn2d_cuda", "ext_module"),
)


class Replacement(NamedTuple):
    """One meaning of one function."""

    name: str
    #: A top-level function, or "Class.method".
    target: str
    #: "module:function", below stylegan_ops. That function gets the repository's module and the
    #: original, and returns the replacement, or None to keep the original. If this is None, the
    #: original is only noted as recognised, for other entries' sake.
    build: Optional[str]
    #: For a dotted name in the module, the entries of which it must be one. A name that the module
    #: lacks is no obstacle.
    needs: Mapping[str, Sequence[str]] = {}
    #: The plugin that the function calls.
    plugin: Optional[str] = None
    #: Text without which a file is not even compared with this entry, if its target is common.
    sign: str = ""
    #: The target's parameters, by which `stylegan-ops fingerprint` tells the operators apart.
    parameters: Tuple[str, ...] = ()

    def digest(self, source: syntax.Source) -> Optional[str]:
        loaded = extensions.plugin_variables(source) if self.plugin else []
        return source.digest(self.target, {*self.needs, *_PLUGIN_LOADING, *loaded})


def _operator(
    name: str,
    signature: str,
    plugin: Optional[str] = None,
    needs: Optional[Mapping[str, Sequence[str]]] = None,
    sign: str = "",
) -> Replacement:
    target, *parameters = re.findall(r"\w+", signature)
    build = "dropin.dialects:" + re.sub(r"\W", "_", name)
    return Replacement(name, target, build, needs or {}, plugin, sign, tuple(parameters))


_FUSED = "fused_leaky_relu(input, bias, negative_slope, scale"
_UPFIRDN2D = "upfirdn2d(input, kernel, up, down, pad"
_BIAS_ACT = "bias_act(x, b, dim, act, alpha, gain, clamp, impl)"
_FILTERING = "padding, flip_filter, gain, impl)"
_ON_UPFIRDN2D = {"upfirdn2d": ["nvlabs.upfirdn2d"]}
_CONV2D = "conv2d(input, weight, bias, stride, padding, dilation, groups)"
_TRANSPOSE = (
    "conv_transpose2d(input, weight, bias, stride, padding, output_padding, groups, dilation)"
)

OPERATORS = (
    _operator("rosinality.fused_act", _FUSED + ")", "fused"),
    _operator("rosinality.upfirdn2d", _UPFIRDN2D + ")", "upfirdn2d"),
    _operator("rosinality-early.upfirdn2d", _UPFIRDN2D + ")", "upfirdn2d"),
    _operator("anycost.fused_act", _FUSED + ")", "fused"),
    _operator("gpen.fused_act", _FUSED + ", device)", "fused"),
    _operator("gpen.upfirdn2d", _UPFIRDN2D + ", device)", "upfirdn2d"),
    _operator("alias-free.upfirdn2d", _UPFIRDN2D + ", flip_filter, gain)", "upfirdn2d"),
    _operator(
        "alias-free.filtered_lrelu",
        "filtered_lrelu(x, bias, up_filter, down_filter, up, down, padding, negative_slope, clamp)",
        "filtered_lrelu_plugin",
    ),
    _operator("nvlabs.bias_act", _BIAS_ACT, "bias_act_plugin"),
    _operator("imaginaire.bias_act", "_" + _BIAS_ACT, "bias_act_plugin"),
    _operator("nvlabs.upfirdn2d", "upfirdn2d(x, f, up, down, " + _FILTERING, "upfirdn2d_plugin"),
    _operator("nvlabs.filter2d", "filter2d(x, f, " + _FILTERING, needs=_ON_UPFIRDN2D),
    _operator("nvlabs.upsample2d", "upsample2d(x, f, up, " + _FILTERING, needs=_ON_UPFIRDN2D),
    _operator("nvlabs.downsample2d", "downsample2d(x, f, down, " + _FILTERING, needs=_ON_UPFIRDN2D),
    _operator(
        "nvlabs.filtered_lrelu",
        "filtered_lrelu(x, fu, fd, b, up, down, padding, gain, slope, clamp, flip_filter, impl)",
        "filtered_lrelu_plugin",
        {"upfirdn2d.upfirdn2d": ["nvlabs.upfirdn2d"], "bias_act.bias_act": ["nvlabs.bias_act"]},
    ),
    _operator(
        "nvlabs.conv2d_resample",
        "conv2d_resample(x, w, f, up, down, padding, groups, flip_weight, flip_filter)",
        needs={"upfirdn2d.upfirdn2d": ["nvlabs.upfirdn2d"]},
    ),
    _operator("nvlabs.fma", "fma(a, b, c)"),
    _operator("mmcv.fused_act", "fused_bias_leakyrelu(input, bias, negative_slope, scale)"),
    _operator(
        "mmcv.bias_act",
        "bias_act(input, bias, dim, act, alpha, gain, clamp, use_custom_op)",
        sign="load_ext",
    ),
    _operator(
        "mmcv.upfirdn2d",
        "upfirdn2d(input, filter, up, down, padding, flip_filter, gain, use_custom_op)",
        sign="load_ext",
    ),
    _operator(
        "mmcv.filtered_lrelu",
        "filtered_lrelu(input, filter_up, filter_down, bias, up, down, padding, gain, slope, clamp,"
        " flip_filter, use_custom_op)",
        needs={"upfirdn2d": ["mmcv.upfirdn2d"], "bias_act": ["mmcv.bias_act"]},
        sign="load_ext",
    ),
    _operator("nvlabs.conv2d", _CONV2D, sign="_should_use_custom_op"),
    _operator("nvlabs.conv_transpose2d", _TRANSPOSE, sign="_should_use_custom_op"),
    _operator("rosinality.conv2d", _CONV2D, sign="could_use_op"),
    _operator("rosinality.conv_transpose2d", _TRANSPOSE, sign="could_use_op"),
)


def everything() -> Tuple[Replacement, ...]:
    """All entries, each after those that it needs."""
    from ..layers.table import REPLACEMENTS

    return (*OPERATORS, *REPLACEMENTS)


def wanted() -> Tuple[Replacement, ...]:
    return OPERATORS if settings.ops_only() else everything()


def by_name() -> Dict[str, Replacement]:
    return {entry.name: entry for entry in everything()}
