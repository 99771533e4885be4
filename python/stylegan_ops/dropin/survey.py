"""Reads a repository without running it, and says what the drop-in will do to its files."""

import os
import re
from typing import Any, Dict, Iterable, Iterator, List, NamedTuple, Optional, Sequence, Tuple

from .. import families, settings
from ..families.traced.replaced import may_take_in
from ..recognition import candidates, prediction, syntax
from ..recognition.extensions import Verdict
from ..recognition.prediction import Plan
from . import hooks, repairs

Json = Dict[str, Any]

_NAMES_AN_EXTENSION = re.compile(r"""\.(cu|cpp|cc)['"]""")
_DEFINES_AN_OPERATOR = re.compile(
    r"^def (fused_leaky_relu|fused_bias_act|bias_act|upfirdn_?2d|filtered_lrelu)\(", re.MULTILINE
)
_OPERATORS_FILE = re.compile(r"(fused_act|bias_act|upfirdn2d|filtered_lrelu)\.py$")
_NOT_THE_REPOSITORY = ("__pycache__", "node_modules", "site-packages", "dist-packages")
_MARKS_OF_AN_ENVIRONMENT = {"pyvenv.cfg", "conda-meta"}

_OUTCOMES = {
    "served": "its own code runs on our plugin",
    "unfamiliar": "left to the real compiler; --trust serves it anyway",
    "other": "another extension, left to the real compiler",
    "untouched": "loads no PyTorch extension, left alone",
}


class Module(NamedTuple):
    path: str
    #: The path from the root, with forward slashes; for an installed package, the whole path.
    name: str
    text: str
    error: str = ""  # Why it can't be read.

    def plan(self) -> Plan:
        plan = Plan()
        if hooks.concerns(self.text) or _NAMES_AN_EXTENSION.search(self.text):
            plan = prediction.plan(families.catalogue(settings.ops_only()), self.path, self.text)
        if "torch" not in self.text or not candidates.may_be_in(self.text):
            return plan
        tree, has_plugin = syntax.Source(self.text).tree, plan.verdict is not None
        whole = [t.partition(".")[0] for t in plan.rebound if "." in t and not may_take_in([t])]
        found = candidates.in_module(tree, settings.ops_only(), has_plugin, whole)
        found = {name: reason for name, reason in found.items() if name not in plan.recognised}
        traced = [name for name, reason in found.items() if reason is None]
        refused = {name: reason for name, reason in found.items() if reason is not None}
        return plan._replace(
            kept={**candidates.still_kept(plan.kept, traced), **refused}, traced=traced
        )


def supplied(name: str, importer: str) -> Optional[Verdict]:
    """The verdict on a module that the file `importer` imports, if it is a prebuilt plugin."""
    return prediction.supplied(families.catalogue(), name, importer)


def _printable(path: str) -> str:
    """A file's name may hold a line break, or bytes that are no text."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in path.replace(os.sep, "/"))


def relative(path: str, root: str) -> str:
    """The path from `root`, or the whole path of what lies outside it."""
    path, root = os.path.abspath(path), os.path.join(os.path.abspath(root), "")
    return _printable(path[len(root) :] if path.startswith(root) else path)


def is_operators_file(name: str) -> bool:
    return bool(_OPERATORS_FILE.match(name))


def _python_files(root: str) -> Iterator[Tuple[str, str]]:
    """Each path, with the error of a folder that can't be listed. Links are followed last, so that
    a folder that has two names is found under its own, and once."""
    seen, trees = set(), [root]
    for tree in trees:
        errors: List[OSError] = []
        for folder, below, names in os.walk(tree, onerror=errors.append):
            is_environment = folder != root and _MARKS_OF_AN_ENVIRONMENT & {*below, *names}
            if is_environment or os.path.realpath(folder) in seen:
                below.clear()
                continue
            seen.add(os.path.realpath(folder))
            below[:] = sorted(n for n in below if n[0] != "." and n not in _NOT_THE_REPOSITORY)
            trees += filter(os.path.islink, (os.path.join(folder, name) for name in below))
            paths = (os.path.join(folder, name) for name in sorted(names) if name.endswith(".py"))
            yield from ((path, "") for path in paths if os.path.isfile(path))
        yield from ((error.filename, str(error.strerror)) for error in errors)


def modules(root: str, is_installed: bool = False) -> Iterator[Module]:
    """The Python files below a folder, but not those of hidden folders and environments."""
    if not os.path.isdir(root):
        problem = "is not a folder" if os.path.exists(root) else "does not exist"
        raise ValueError(f"{root} {problem}; give the folder of a repository")
    root = os.path.abspath(root)
    os.listdir(root)  # Only of the root is it an error that it can't be read.
    for path, error in _python_files(root):
        try:
            text = "" if error else syntax.read(path)
        except (OSError, SyntaxError, ValueError) as failure:
            text, error = "", str(getattr(failure, "strerror", failure))
        yield Module(path, _printable(path) if is_installed else relative(path, root), text, error)


def _outcome(module: Module, plan: Plan) -> Optional[str]:
    if any(each.is_operator for each in plan.rebound.values()):
        return "rebound"
    if plan.verdict is None and any(map(candidates.is_operator, plan.traced)):
        return "traced"
    if plan.verdict is None:
        return "untouched" if _DEFINES_AN_OPERATOR.search(module.text) else None
    if plan.verdict.plugin is None:
        return "other"
    return "served" if plan.verdict.served else "unfamiliar"


def records(root: str, plans: Iterable[Tuple[Module, Plan, Sequence[str]]]) -> List[Json]:
    """One record for each folder in which the drop-in has something to do or to leave.

    Each module comes with its plan, and the mends of libraries that it needs. A record is
    `{"folder", "ok", "files"}`. Each file has `name`, `outcome` ("rebound", "traced", a key of
    `_OUTCOMES`, or None),
    `plugin`, `unrecognised`, `mends`, `rebound`, `traced` and `kept` (why, by function).
    """
    folders: Dict[str, List[Json]] = {}
    for module, plan, mends in plans:
        verdict, outcome = plan.verdict, _outcome(module, plan)
        due = [each.name for each in repairs.due(module.text) if each.target not in plan.rebound]
        if outcome or mends or due or plan.rebound or plan.traced or plan.kept:
            folder, _, name = module.name.rpartition("/")
            unfamiliar = verdict.unfamiliar if verdict and verdict.plugin else []
            folders.setdefault(folder or ".", []).append(
                {
                    "name": name,
                    "outcome": outcome,
                    "plugin": verdict and verdict.plugin,
                    "unrecognised": [relative(each, root) for each in unfamiliar],
                    "mends": [*dict.fromkeys(due), *mends],
                    "rebound": list(plan.rebound),
                    "traced": list(plan.traced),
                    "kept": dict(plan.kept),
                }
            )
    return [
        {"folder": name, "ok": all(f["outcome"] != "unfamiliar" for f in files), "files": files}
        for name, files in sorted(folders.items())
    ]


def _notes(file: Json) -> Iterator[str]:
    if file["rebound"]:
        yield "rebound: " + ", ".join(file["rebound"])
    if file["traced"]:
        yield "traced when called: " + ", ".join(file["traced"])
    if file["outcome"] in _OUTCOMES:
        unrecognised = ", ".join(file["unrecognised"])
        yield _OUTCOMES[file["outcome"]] + (unrecognised and f"; not recognised: {unrecognised}")
    by_reason: Dict[str, List[str]] = {}
    for function, reason in file["kept"].items():
        by_reason.setdefault(reason, []).append(function)
    for reason, functions in by_reason.items():
        yield f"keeps its own code, as {reason}: {', '.join(functions)}"
    if file["mends"]:
        yield "mended where needed: " + ", ".join(file["mends"])


def describe(copies: List[Json]) -> List[str]:
    """The lines that `doctor` prints for the records."""
    lines = []
    for copy in copies:
        lines.append(copy["folder"] + "/")
        width = max(len(file["name"]) for file in copy["files"])
        for file in copy["files"]:
            for count, note in enumerate(_notes(file)):
                lines.append(f"  {'' if count else file['name']:{width}}  {note}")
    if not any(file["outcome"] or file["traced"] for copy in copies for file in copy["files"]):
        lines.append("No copy of the StyleGAN operators was found.")
    return lines
