"""The families of repositories that we know, each whole in one folder. See docs/layers.md.

A folder's `table.py` lists its replacements, `digests.json` the texts that have their meanings, and
`__init__.py` the builder of each. Only the builders import torch. `common` is what they share,
and `traced` serves the forks that no family knows.
"""

import functools

from ..recognition.replacement import Catalogue, Replacement
from . import alias_free, mmcv, nvlabs, rosinality, stylegan2, stylegan3  # noqa: F401
from .common.family import FAMILIES, Builder

__all__ = ["FAMILIES", "builder_of", "catalogue"]


@functools.lru_cache(maxsize=None)
def catalogue(ops_only: bool = False) -> Catalogue:
    """All replacements, or only the operators and the helpers that they call."""
    every = [each for family in FAMILIES for each in family.replacements]
    operators = [e for e in every if e.is_operator or (e.is_helper and "." not in e.target)]
    tables = tuple(family.digests for family in FAMILIES)
    return Catalogue(tuple(operators if ops_only else every), tables)


def builder_of(replacement: Replacement) -> Builder:
    family = next(each for each in FAMILIES if replacement in each.replacements)
    return family.builders()[replacement]
