"""The families of repositories that we know, each whole in one folder. See docs/layers.md.

A folder's `table.py` lists its replacements, `digests.json` the texts that have their meanings, and
`__init__.py` the builder of each. Only the builders import torch. `common` is what they share,
and `traced` serves the forks that no family knows.
"""

import functools
import importlib
from typing import TYPE_CHECKING, List

if TYPE_CHECKING:
    from ..recognition.replacement import Catalogue, Replacement
    from .common.family import Builder, Family

# Each family's folder, with words of which a file that concerns it holds one. Other programs never
# load the tables. A layer of a common name, such as `ResBlock`, is found by the names of its parts.
_FOLDERS = {
    "alias_free": "upfirdn2d filtered_lrelu",
    "mmcv": "fused_bias_leakyrelu upfirdn2d bias_act filtered_lrelu",
    "nvlabs": "upfirdn2d bias_act filtered_lrelu filter2d sample2d conv2d_resample fma( "
    "_should_use_custom_op assert_shape profiled_function _constant_cache AugmentPipe",
    "rosinality": "upfirdn2d fused_leaky_relu FusedLeakyReLU could_use_op EqualLinear EqualConv2d "
    "ModulatedConv2d NoiseInjection StyledConv ToRGB",
    "stylegan2": "modulated_conv2d Conv2dLayer FullyConnectedLayer ToRGB Synthesis",
    "stylegan3": "modulated_conv2d Synthesis",
}
_WORDS = set(" ".join(_FOLDERS.values()).split())


def may_be_in(text: str) -> bool:
    return any(map(text.__contains__, _WORDS))


def every_family() -> "List[Family]":
    """Each comes after those that it needs."""
    from .common.family import FAMILIES

    for folder in _FOLDERS:
        importlib.import_module(f"{__name__}.{folder}")
    return FAMILIES


@functools.lru_cache(maxsize=None)
def catalogue(ops_only: bool = False) -> "Catalogue":
    """All replacements, or only the operators and the helpers that they call."""
    from ..recognition.replacement import Catalogue

    families = every_family()
    every = [each for family in families for each in family.replacements]
    operators = [e for e in every if e.is_operator or (e.is_helper and "." not in e.target)]
    tables = tuple(family.digests for family in families)
    return Catalogue(tuple(operators if ops_only else every), tables)


def builder_of(replacement: "Replacement") -> "Builder":
    family = next(each for each in every_family() if replacement in each.replacements)
    return family.builders()[replacement]
