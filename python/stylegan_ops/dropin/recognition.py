"""Says which of a module's functions we know, and so what the drop-in will do to it.

Nothing here runs or changes anything, so the drop-in and `doctor` reach the same verdict.
"""

import functools
import os
import re
import sys
from typing import Callable, Dict, List, Mapping, NamedTuple, Optional, Sequence

from . import digests, extensions, fingerprints, repairs, replacements, syntax
from .extensions import Verdict
from .replacements import Replacement
from .startup._stylegan_ops_startup import concerns

__all__ = ["Plan", "Reading", "concerns", "plan", "supplied"]

_BINDING = re.compile(r"^[ \t]*(?:def|class)[ \t]+(\w+)", re.MULTILINE)
_NAMES_AN_EXTENSION = re.compile(
    r"""\.(?:cu|cpp|cc)['"]|import (?:{})\b""".format("|".join(extensions.PREBUILT))
)
_LONGEST_CHAIN = 12  # Of imports, from the module that uses a function to the one that defines it.


class Reading:
    """One module's text. It is parsed only if it names something that we know."""

    def __init__(self, path: Optional[str], text: str) -> None:
        self.text = text
        defined = set(_BINDING.findall(text))
        entries = [
            entry
            for entry in replacements.wanted()
            if entry.target.partition(".")[0] in defined and entry.sign in text
        ]
        names_extension = _NAMES_AN_EXTENSION.search(text)
        self.source = syntax.Source(text if entries or names_extension else "")
        #: On the extension that it loads, if any.
        self.verdict = extensions.judge_wrapper(path, self.source) if path else None
        #: The entries for which the module has a function of that name.
        self.candidates = [entry for entry in entries if self.source.definition(entry.target)]
        #: Those of them whose digest is known.
        self.matches = [entry for entry in self.candidates if self._is_known(entry)]

    def _is_known(self, entry: Replacement) -> bool:
        table = fingerprints.current()
        if entry.digest(self.source) in table.functions.get(entry.name, ()):
            return True
        if not table.modules or not entry.parameters:
            return False
        operator = table.dialect_of(digests.of_module(self.text))
        return entry.name == operator or list(entry.needs.get("upfirdn2d", ())) == [operator]

    def obstacle(
        self, entry: Replacement, meets: Callable[[str, Sequence[str]], bool]
    ) -> Optional[str]:
        """Why a function with a known digest must still keep its code, if it must.

        `meets` says whether a dotted name in the module stands for one of the given entries.
        """
        if entry.plugin and self.verdict is None and not extensions.familiar_name(self.source):
            return "it loads no plugin that we know"
        if entry.plugin and self.verdict is not None and not self.verdict.served:
            return "its plugin's sources are not recognised"
        unmet = [name for name, accepted in entry.needs.items() if not meets(name, accepted)]
        return f"it relies on {unmet[0]}, which keeps its own" if unmet else None

    def unknown(self) -> Dict[str, str]:
        """The functions with a familiar name that no table knows, each with that reason."""
        known = {entry.target for entry in self.matches}
        targets = [entry.target for entry in self.candidates if entry.target not in known]
        return dict.fromkeys(targets, "it is not recognised")


class Plan(NamedTuple):
    """What is due to one Python file."""

    verdict: Optional[Verdict]  # On the extension that it loads, if any.
    dialect: Optional[str]  # The first operator that is rebound.
    rebound: Mapping[str, str] = {}  # The name of the entry, by function.
    kept: Mapping[str, str] = {}  # Why a function with a familiar name keeps its code.
    mends: Sequence[str] = ()
    recognised: Mapping[str, str] = {}  # Like `rebound`, with those that need no replacing.


def plan(path: str, text: str, depth: int = 0) -> Plan:
    """Predict what importing a file will do, by following its imports through the folders."""
    reading = Reading(path, text)
    recognised: Dict[str, str] = {}
    kept = reading.unknown()

    def meets(name: str, accepted: Sequence[str]) -> bool:
        parts, source = name.split("."), reading.source
        if parts[0] in source.statements:
            return recognised.get(name) in accepted
        found = _follow(path, source, parts, depth)
        return found in accepted or (found is None and parts[0] not in source.imports)

    for entry in reading.matches:
        reason = reading.obstacle(entry, meets)
        if reason is None:
            recognised.setdefault(entry.target, entry.name)
        else:
            kept[entry.target] = reason
    chosen = [entry for entry in reading.matches if recognised.get(entry.target) == entry.name]
    rebound = {entry.target: entry.name for entry in chosen if entry.build}
    kept = {target: reason for target, reason in kept.items() if target not in recognised}
    dialect = next((entry.name for entry in chosen if entry.parameters), None)
    mends = [mend.name for mend in repairs.due(text) if mend.target not in rebound]
    return Plan(reading.verdict, dialect, rebound, kept, list(dict.fromkeys(mends)), recognised)


@functools.lru_cache(maxsize=64)
def _parsed(text: str) -> syntax.Source:
    return syntax.Source(text)


def _follow(path: str, source: syntax.Source, parts: List[str], depth: int) -> Optional[str]:
    """The entry that an imported dotted name stands for; "" for other code; None for nothing."""
    named = [(origin, origin.path + parts[1:]) for origin in source.imports.get(parts[0], ())]
    starred = [(origin, origin.path[:-1] + parts) for origin in source.imports.get("*", ())]
    folders = [os.path.abspath(path)]
    while os.path.dirname(folders[-1]) != folders[-1]:
        folders.append(os.path.dirname(folders[-1]))
    for origin, dotted in named or starred:
        # A script may have put any folder above the file on its path.
        roots = folders[origin.level : origin.level + 1] if origin.level else folders[1:] + sys.path
        for root in roots if depth < _LONGEST_CHAIN else ():
            found = _descend(root, dotted, len(origin.module.split(".")), depth + 1)
            if found is not None:
                return found
    return None


def _descend(folder: str, parts: List[str], modules: int, depth: int) -> Optional[str]:
    """Like `_follow`, below a folder. The first `modules` parts are sure to name modules."""
    place = os.path.join(folder, parts[0])
    for file in (os.path.join(place, "__init__.py"), place + ".py"):
        if modules <= 1 and len(parts) > 1 and os.path.isfile(file):
            text = digests.read(file)
            if parts[1] in _parsed(text).statements:
                return plan(file, text, depth).recognised.get(".".join(parts[1:]), "")
            found = _follow(file, _parsed(text), parts[1:], depth)
            if found is not None:
                return found
    is_package = len(parts) > 2 and os.path.isdir(place)
    return _descend(place, parts[1:], modules - 1, depth) if is_package else None


def supplied(name: str, importer: str) -> Optional[Verdict]:
    """The verdict on a module that the file `importer` imports, if it is a prebuilt plugin.

    Where a copy has dropped the plugin's sources, a known wrapper vouches for what they were.
    """
    if name == "mmcv._ext":
        return Verdict("mmcv", {}, [])
    name = name.rpartition(".")[2]
    if name not in extensions.PREBUILT or not os.path.isfile(importer):
        return None
    verdict = extensions.judge_prebuilt(name, os.path.dirname(importer))
    if verdict is not None:
        return verdict
    reading = Reading(None, digests.read(importer))
    plugin = extensions.FAMILIAR_NAMES[name]
    if any(entry.plugin == plugin for entry in reading.matches):
        return Verdict(plugin, {importer: ""}, [])
    missing = os.path.join(os.path.dirname(importer), "src")
    return extensions.judge(name, [missing]) if name.endswith("_ext") else None
