"""Finds what a fork would add to a fingerprint table."""

import os
import re
from typing import Iterator, List, NamedTuple, Optional, Tuple

from . import digests, extensions, fingerprints, recognition, replacements, survey
from .replacements import Replacement


class Addition(NamedTuple):
    section: str  # Of the table: "plugins" or "functions".
    name: str  # Of the plugin or the replacement.
    digest: str
    file: str


def _operators(reading: recognition.Reading) -> Iterator[Replacement]:
    """The operators whose functions a module defines, each with the same parameters."""
    plugin = reading.verdict and reading.verdict.plugin
    taken = {entry.target for entry in reading.matches}
    for entry in reading.candidates:
        definition = reading.source.definition(entry.target)
        if definition is None or entry.target in taken or not entry.parameters:
            continue
        arguments = definition.args
        if arguments.vararg or arguments.kwonlyargs or arguments.kwarg:
            continue
        if (entry.plugin or "upfirdn2d" in entry.needs) and not (plugin or entry.sign):
            continue  # A plain PyTorch copy has a meaning of its own.
        if entry.name == "rosinality.upfirdn2d" and not re.search(r"len\(\s*pad\b", reading.text):
            continue  # The early form has the same parameters, and never counts its paddings.
        if tuple(argument.arg for argument in arguments.args) == entry.parameters:
            taken.add(entry.target)
            yield entry


def _files(path: str) -> List[Tuple[str, str, str]]:
    """The path, the name and the text of one file, or of each below a folder."""
    if os.path.isfile(path):
        return [(os.path.abspath(path), os.path.basename(path), digests.read(path))]
    return [(module.path, module.name, module.text) for module in survey.modules(path)]


def additions(root: str, plugins_only: bool, entry: Optional[str] = None) -> Iterator[Addition]:
    """The plugin sources and operators at `root` that no table knows yet.

    Given the name of an entry, they are instead all the functions that have its target's name.
    """
    known = replacements.by_name()
    if entry is not None and entry not in known:
        raise ValueError(f"there is no replacement named {entry!r}; there are: {', '.join(known)}")
    for path, name, text in _files(root):
        reading = recognition.Reading(path, text)
        verdict = reading.verdict
        if entry is None and verdict and verdict.plugin:
            for source in verdict.unfamiliar:
                digest = verdict.sources[source]
                if digest != extensions.MISSING:
                    yield Addition("plugins", verdict.plugin, digest, survey.relative(source, root))
        for each in [] if plugins_only else [known[entry]] if entry else _operators(reading):
            function = each.digest(reading.source)
            if function and function not in fingerprints.current().functions.get(each.name, ()):
                yield Addition("functions", each.name, function, name)
