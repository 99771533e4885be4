"""Decides, from content, whether an extension or a Python module is one that we can stand in for.

Nothing here runs or changes anything, so the loaders and `doctor` reach the same verdict.
"""

import os
import re
from typing import Dict, Iterable, List, NamedTuple, Optional, Set, Tuple

from . import digests, fingerprints, settings

#: The names under which repositories ask for each plugin. A name alone never gets one served.
FAMILIAR_NAMES = {
    "fused": "fused",
    "fused_act_ext": "fused",
    "upfirdn2d": "upfirdn2d",
    "upfirdn2d_ext": "upfirdn2d",
    "upfirdn2d_op": "upfirdn2d",
    "bias_act_plugin": "bias_act_plugin",
    "upfirdn2d_plugin": "upfirdn2d_plugin",
    "filtered_lrelu": "filtered_lrelu_plugin",
    "filtered_lrelu_plugin": "filtered_lrelu_plugin",
}

SOURCE_SUFFIXES = (".cpp", ".cc", ".cu", ".h", ".hpp", ".cuh")
_LOCAL_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*"([^"\n]+)"', re.MULTILINE)
MISSING = "missing"


class Verdict(NamedTuple):
    """What an extension is. `plugin` is None for one that is none of ours."""

    plugin: Optional[str]
    sources: Dict[str, str]  # The digest of each file, by path.
    unfamiliar: List[str]  # The paths of those that are not known to belong to `plugin`.

    @property
    def served(self) -> bool:
        return self.plugin is not None and (not self.unfamiliar or settings.trust())

    @property
    def identity(self) -> Tuple[Optional[str], ...]:
        """Equal for copies of the same unfamiliar files, such as those in a build folder."""
        return (self.plugin, *sorted(self.sources[path] for path in self.unfamiliar))

    def refusal(self) -> str:
        names = [
            path + (" (missing)" if self.sources[path] == MISSING else "")
            for path in self.unfamiliar
        ]
        return (
            f"the plugin '{self.plugin}' is left to the real compiler, because these sources are "
            f"not recognised: {', '.join(names)}. If they compute what the usual ones do, "
            "`stylegan-ops run --trust ...` or `stylegan_ops.install(trust=True)` serves it anyway."
        )


def _digest_with_headers(paths: Iterable[str]) -> Dict[str, str]:
    """Digest the files, and the headers beside them that they include, at any depth."""
    found: Dict[str, str] = {}
    pending = [os.path.abspath(path) for path in paths]
    for path in pending:
        if path in found:
            continue
        try:
            text = digests.read(path)
        except OSError:
            found[path] = MISSING
            continue
        found[path] = digests.of_source(text)
        for name in _LOCAL_INCLUDE.findall(text):
            header = os.path.normpath(os.path.join(os.path.dirname(path), name))
            if os.path.isfile(header):
                pending.append(header)
    return found


def judge(name: Optional[str], paths: Iterable[str]) -> Verdict:
    """Identify the extension that would be compiled from `paths` under `name`."""
    table = fingerprints.current()
    sources = _digest_with_headers(paths)
    owners = {path: table.plugins_with(digest) for path, digest in sources.items()}
    candidates: Set[str] = set().union(*owners.values())
    plugin = FAMILIAR_NAMES.get(name or "")
    if candidates:
        # Content outranks the name, but one borrowed header does not make an extension ours.
        best = max(sorted(candidates), key=lambda each: sum(each in o for o in owners.values()))
        if plugin is not None or all(best in each for each in owners.values()):
            plugin = best
    return Verdict(plugin, sources, [path for path in sources if plugin not in owners[path]])


def judge_wrapper(path: str, text: str) -> Optional[Verdict]:
    """Identify the extension that a Python file loads, from the names that the file spells out.

    Returns None if it names neither a source file that exists nor a prebuilt form of a plugin.
    """
    tokens = [token for line in digests.python_statements(text) for token in line]
    strings = [token[token.index('"') + 1 : -1] for token in tokens if token.endswith('"')]
    folder = os.path.dirname(path)
    named = [
        os.path.join(folder, below, string)
        for string in strings
        if string.endswith(SOURCE_SUFFIXES)
        for below in ("", "src")
    ]
    sources = [source for source in named if os.path.isfile(source)]
    if sources:
        return judge(next((each for each in strings if each in FAMILIAR_NAMES), None), sources)
    prebuilt = prebuilt_import(text)
    return judge_prebuilt(prebuilt, folder) if prebuilt else None


def is_prebuilt_name(name: str) -> bool:
    """Whether BasicSR's setup.py would have built one of the plugins under this module name."""
    return name.endswith("_ext") and name in FAMILIAR_NAMES


def prebuilt_import(text: str) -> Optional[str]:
    """The prebuilt plugin that a module imports from its own package."""
    return next(filter(is_prebuilt_name, re.findall(r"from \. import (\w+)", text)), None)


def _files(folder: str, suffixes: Tuple[str, ...]) -> List[str]:
    names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    return [os.path.join(folder, name) for name in names if name.endswith(suffixes)]


def judge_prebuilt(name: str, folder: str) -> Verdict:
    """Identify the extension that a package in `folder` would have built from its src/ folder.

    Where a copy has dropped the sources, a known wrapper vouches for what they were.
    """
    sources = _files(os.path.join(folder, "src"), SOURCE_SUFFIXES)
    if not sources:
        for path in _files(folder, (".py",)):
            digest = digests.of_module(digests.read(path))
            if fingerprints.current().dialect_of(digest):
                return Verdict(FAMILIAR_NAMES[name], {path: digest}, [])
    return judge(name, sources or [os.path.join(folder, "src")])


class Plan(NamedTuple):
    """What is due to one Python file."""

    verdict: Optional[Verdict]  # On the extension that it loads, if any.
    dialect: Optional[str]  # Set if its functions are to be rebound.


def plan(path: str, text: str) -> Plan:
    """A known module is rebound only if the kernels that it would run are ones that we serve."""
    verdict = judge_wrapper(path, text)
    dialect = fingerprints.current().dialect_of(digests.of_module(text))
    if verdict is not None and not verdict.served:
        dialect = None
    if dialect == "nvlabs.conv2d_resample":  # Ours would bypass the fork's own upfirdn2d.
        sibling = os.path.join(os.path.dirname(path), "upfirdn2d.py")
        if not os.path.isfile(sibling) or not plan(sibling, digests.read(sibling)).dialect:
            dialect = None
    return Plan(verdict, dialect)
