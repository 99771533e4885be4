"""Predicts what importing a file will do, by following its imports through the folders."""

import functools
import os
import sys
from typing import Dict, List, Mapping, NamedTuple, Optional, Sequence

from . import extensions, syntax
from .extensions import Verdict
from .reading import Reading
from .replacement import Catalogue, Replacement

_LONGEST_CHAIN = 12  # Of imports, from the module that uses a function to the one that defines it.


class Plan(NamedTuple):
    """What the drop-in will do with one file's plugin and functions."""

    verdict: Optional[Verdict] = None  # On the extension that it loads, if any.
    recognised: Mapping[str, Replacement] = {}  # By function.
    kept: Mapping[str, str] = {}  # Why a function with a familiar name keeps its code.
    traced: Sequence[str] = ()  # The functions that are recognised when they run, if at all.

    @property
    def rebound(self) -> Dict[str, Replacement]:
        return {target: each for target, each in self.recognised.items() if not each.is_helper}


def plan(catalogue: Catalogue, path: str, text: str) -> Plan:
    return _Search(catalogue, 0).plan(path, text)


@functools.lru_cache(maxsize=64)
def _parsed(text: str) -> syntax.Source:
    return syntax.Source(text)


def _text(path: str) -> str:
    """One that can't be read defines nothing. `doctor` reports that where it lists the file."""
    try:
        return syntax.read(path)
    except (OSError, SyntaxError, ValueError):
        return ""


class _Search(NamedTuple):
    catalogue: Catalogue
    depth: int

    def plan(self, path: str, text: str) -> Plan:
        reading = Reading(self.catalogue, path, text)
        recognised: Dict[str, Replacement] = {}
        kept = reading.unknown()

        def meets(name: str, accepted: Sequence[Replacement]) -> bool:
            parts, source = name.split("."), reading.source
            if parts[0] in source.statements:
                return recognised.get(name) in accepted
            found = self._follow(path, source, parts)
            if found is None:
                return parts[0] not in source.imports or "." in name
            return any(each.name == found for each in accepted)

        for each in reading.matches:
            reason = reading.obstacle(each, meets) or each.unknown_part(meets)
            if reason is None:
                recognised.setdefault(each.target, each)
            else:
                kept[each.target] = reason
        kept = {target: reason for target, reason in kept.items() if target not in recognised}
        return Plan(reading.verdict, recognised, kept)

    def _follow(self, path: str, source: syntax.Source, parts: List[str]) -> Optional[str]:
        """The meaning of an imported dotted name; "" for other code; None for nothing."""
        named = [(origin, origin.path + parts[1:]) for origin in source.imports.get(parts[0], ())]
        starred = [(origin, origin.path[:-1] + parts) for origin in source.imports.get("*", ())]
        folders = [os.path.abspath(path)]
        while os.path.dirname(folders[-1]) != folders[-1]:
            folders.append(os.path.dirname(folders[-1]))
        deeper = self._replace(depth=self.depth + 1)
        for origin, dotted in named or starred:
            # A script may have put any folder above the file on its path.
            level = origin.level
            roots = folders[level : level + 1] if level else folders[1:] + sys.path
            for root in roots if self.depth < _LONGEST_CHAIN else ():
                found = deeper._descend(root, dotted, len(origin.module.split(".")))
                if found is not None:
                    return found
        return None

    def _descend(self, folder: str, parts: List[str], modules: int) -> Optional[str]:
        """Like `_follow`, below a folder. The first `modules` parts are sure to name modules."""
        place = os.path.join(folder, parts[0])
        for file in (os.path.join(place, "__init__.py"), place + ".py"):
            if modules <= 1 and len(parts) > 1 and os.path.isfile(file):
                text = _text(file)
                if parts[1] in _parsed(text).statements:
                    meaning = self.plan(file, text).recognised.get(".".join(parts[1:]))
                    return meaning.name if meaning else ""
                found = self._follow(file, _parsed(text), parts[1:])
                if found is not None:
                    return found
        is_package = len(parts) > 2 and os.path.isdir(place)
        return self._descend(place, parts[1:], modules - 1) if is_package else None


def supplied(catalogue: Catalogue, name: str, importer: str) -> Optional[Verdict]:
    """The verdict on a module that the file `importer` imports, if it is a prebuilt plugin.

    Where a copy has dropped the plugin's sources, a known wrapper vouches for what they were.
    """
    if name == "mmcv._ext":
        return Verdict("mmcv", {}, [])
    name = name.rpartition(".")[2]
    if name not in extensions.PREBUILT or not os.path.isfile(importer):
        return None
    table, folder = catalogue.digests(), os.path.dirname(importer)
    verdict = extensions.judge_prebuilt(table, name, folder)
    if verdict is not None:
        return verdict
    plugin = extensions.FAMILIAR_NAMES[name]
    if any(each.plugin == plugin for each in Reading(catalogue, None, _text(importer)).matches):
        return Verdict(plugin, {importer: ""}, [])
    missing = os.path.join(folder, "src")
    return extensions.judge(table, name, [missing]) if name.endswith("_ext") else None
