"""Finds what a fork would add to a fingerprint table."""

import os
import re
from typing import Iterator, List, NamedTuple, Optional, Tuple

from .. import families
from ..recognition import extensions, syntax
from ..recognition.reading import Reading
from ..recognition.replacement import Replacement
from . import survey


class Addition(NamedTuple):
    section: str  # Of the table: "plugins" or "functions".
    name: str  # Of the plugin or the replacement.
    digest: str
    file: str


def _operators(reading: Reading) -> Iterator[Replacement]:
    """The operators whose functions a module defines, each with the same parameters."""
    plugin = reading.verdict and reading.verdict.plugin
    taken = {each.target for each in reading.matches}
    for each in reading.candidates:
        definition = reading.source.definition(each.target)
        if definition is None or each.target in taken or not each.is_operator:
            continue
        arguments = definition.args
        if arguments.vararg or arguments.kwonlyargs or arguments.kwarg:
            continue
        if (each.plugin or "upfirdn2d" in each.needs) and not (plugin or each.sign):
            continue  # A plain PyTorch copy has a meaning of its own.
        if each.name == "rosinality.upfirdn2d" and not re.search(r"len\(\s*pad\b", reading.text):
            continue  # The early form has the same parameters, and never counts its paddings.
        if tuple(argument.arg for argument in arguments.args) == each.parameters:
            taken.add(each.target)
            yield each


def _files(path: str) -> List[Tuple[str, str, str]]:
    """The path, the name and the text of one file, or of each below a folder."""
    if os.path.isfile(path):
        return [(os.path.abspath(path), os.path.basename(path), syntax.read(path))]
    return [(module.path, module.name, module.text) for module in survey.modules(path)]


def additions(root: str, plugins_only: bool, meaning: Optional[str] = None) -> Iterator[Addition]:
    """The plugin sources and operators at `root` that no table knows yet.

    Given the name of a replacement, they are instead all the functions that have its target's name.
    """
    catalogue = families.catalogue()
    known = catalogue.by_name()
    if meaning is not None and meaning not in known:
        raise ValueError(f"no replacement is named {meaning!r}; there are: {', '.join(known)}")
    for path, name, text in _files(root):
        reading = Reading(catalogue, path, text)
        verdict = reading.verdict
        if meaning is None and verdict and verdict.plugin:
            for source in verdict.unfamiliar:
                digest = verdict.sources[source]
                if digest != extensions.MISSING:
                    yield Addition("plugins", verdict.plugin, digest, survey.relative(source, root))
        for each in [] if plugins_only else [known[meaning]] if meaning else _operators(reading):
            closure = each.closure(reading.source)
            if closure and closure.digest not in catalogue.digests().functions.get(each.name, ()):
                yield Addition("functions", each.name, closure.digest, name)
