"""Decides, from content, whether a compiled extension is one that we can serve.

Nothing here runs or changes anything, so the loaders and `doctor` reach the same verdict.
"""

import ast
import os
import re
from typing import Dict, Iterable, List, NamedTuple, Optional, Set, Tuple

from .. import settings
from . import digests, syntax
from .fingerprints import Table

#: The names under which repositories ask for each plugin. A name alone never gets one served.
FAMILIAR_NAMES = {
    "fused": "fused",
    "fused_act_ext": "fused",
    "upfirdn2d": "upfirdn2d",
    "upfirdn2d_ext": "upfirdn2d",
    "upfirdn2d_op": "upfirdn2d",
    "bias_act_plugin": "bias_act_plugin",
    "bias_act_cuda": "bias_act_plugin",
    "upfirdn2d_plugin": "upfirdn2d_plugin",
    "upfirdn2d_cuda": "upfirdn2d_plugin",
    "filtered_lrelu": "filtered_lrelu_plugin",
    "filtered_lrelu_plugin": "filtered_lrelu_plugin",
}
#: Those of them that a setup.py builds, and how the names of their source files begin.
PREBUILT = {
    "fused": "fused",
    "fused_act_ext": "fused",
    "upfirdn2d": "upfirdn2d",
    "upfirdn2d_ext": "upfirdn2d",
    "upfirdn2d_op": "upfirdn2d",
    "bias_act_cuda": "bias_act",
    "upfirdn2d_cuda": "upfirdn2d",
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


def judge(table: Table, name: Optional[str], paths: Iterable[str]) -> Verdict:
    """Identify the extension that would be compiled from `paths` under `name`."""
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


def _strings(node: ast.AST) -> List[str]:
    return [value for value in map(syntax.constant, ast.walk(node)) if isinstance(value, str)]


def plugin_variables(source: syntax.Source) -> List[str]:
    """The variables that are assigned the result of a call with a plugin's name."""
    return [
        variable
        for variable, statements in source.statements.items()
        for statement in statements
        if isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Call)
        if any(name in FAMILIAR_NAMES for name in _strings(statement.value))
    ]


def prebuilt_import(source: syntax.Source) -> Optional[Tuple[str, str]]:
    """The variable and the name of the prebuilt plugin that a module seems to import."""
    for variable, origins in source.imports.items():
        for origin in origins:
            name = origin.path[-1]
            if name in PREBUILT and (origin.name is None or name.endswith("_ext")):
                return variable, name
    return None


def familiar_name(source: syntax.Source) -> Optional[str]:
    """The first name of a plugin that a module spells out or imports."""
    names = [*_strings(source.tree), *(prebuilt_import(source) or ())[1:]]
    return next((name for name in names if name in FAMILIAR_NAMES), None)


def judge_wrapper(table: Table, path: str, source: syntax.Source) -> Optional[Verdict]:
    """Identify the extension that a Python file loads, from the names that the file spells out.

    Returns None if no source file of an extension can be found that way.
    """
    folder, file = os.path.split(path)
    if file == "setup.py":  # It builds extensions, and loads none.
        return None
    named = [
        os.path.join(folder, below, string)
        for string in _strings(source.tree)
        if string.endswith(SOURCE_SUFFIXES)
        for below in ("", "src")
    ]
    sources = [each for each in named if os.path.isfile(each)]
    if sources:
        return judge(table, familiar_name(source), sources)
    prebuilt = prebuilt_import(source)
    return prebuilt and judge_prebuilt(table, prebuilt[1], folder)


def _sources(folder: str, prefix: str) -> List[str]:
    names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
    chosen = [name for name in names if name.startswith(prefix) and name.endswith(SOURCE_SUFFIXES)]
    return [os.path.join(folder, name) for name in chosen]


def judge_prebuilt(table: Table, name: str, folder: str) -> Optional[Verdict]:
    """Identify the extension that a setup.py would have built from `folder` or its src/."""
    below = os.path.join(folder, "src")
    sources = _sources(folder, PREBUILT[name]) or _sources(below, PREBUILT[name])
    sources = sources or (_sources(below, "") if name.endswith("_ext") else [])
    return judge(table, name, sources) if sources else None
