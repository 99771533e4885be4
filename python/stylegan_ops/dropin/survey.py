"""Reads a repository without running it, and says what the drop-in will do to its files."""

import os
import re
from typing import Any, Dict, Iterator, List, NamedTuple, Optional

from . import digests, mends, recognition
from .startup._stylegan_ops_startup import is_watched

_NAMES_AN_EXTENSION = re.compile(r"""\.(cu|cpp|cc)['"]|from \. import \w+_ext\b""")
_DEFINES_AN_OPERATOR = re.compile(
    r"^def (fused_leaky_relu|fused_bias_act|bias_act|upfirdn_?2d|filtered_lrelu)\(", re.MULTILINE
)
_NOT_THE_REPOSITORY = ("__pycache__", "node_modules", "site-packages", "dist-packages")

_OUTCOMES = {
    "rebound": "its functions are replaced by ours",
    "served": "its own code runs on our plugin",
    "unfamiliar": "left to the real compiler; --trust serves it anyway",
    "other": "another extension, left to the real compiler",
    "untouched": "loads no PyTorch extension, left alone",
}


class Module(NamedTuple):
    path: str
    name: str  # The path from the root, with forward slashes.
    text: str
    is_watched: bool  # Whether the drop-in reads it when it is imported.

    def plan(self) -> recognition.Plan:
        if recognition.concerns(self.text) or _NAMES_AN_EXTENSION.search(self.text):
            return recognition.plan(self.path, self.text)
        return recognition.Plan(None, None)


def relative(path: str, root: str) -> str:
    return os.path.relpath(path, root).replace(os.sep, "/")


def modules(root: str) -> Iterator[Module]:
    """The Python files below a folder, but not those of hidden folders and environments."""
    if not os.path.isdir(root):
        problem = "is not a folder" if os.path.exists(root) else "does not exist"
        raise ValueError(f"{root} {problem}; give the folder of a repository")
    root = os.path.abspath(root)
    for folder, below, names in os.walk(root):
        below[:] = sorted(n for n in below if n[0] != "." and n not in _NOT_THE_REPOSITORY)
        for name in sorted(names):
            path = os.path.join(folder, name)
            if name.endswith(".py") and os.path.isfile(path):
                watched = is_watched(f"{os.path.basename(folder)}.{name[:-3]}")
                yield Module(path, relative(path, root), digests.read(path), watched)


def _outcome(module: Module, plan: recognition.Plan) -> Optional[str]:
    if plan.dialect:
        return "rebound"
    if plan.verdict is None:
        return "untouched" if _DEFINES_AN_OPERATOR.search(module.text) else None
    if plan.verdict.plugin is None:
        return "other"
    return "served" if plan.verdict.served else "unfamiliar"


def survey(path: str) -> List[Dict[str, Any]]:
    """One record for each folder in which the drop-in has something to do or to leave.

    A record is `{"folder", "ok", "files"}`. Each file has `name`, `outcome` (a key of `_OUTCOMES`,
    or None), `plugin`, `dialect`, `unrecognised` and `mends`. Raises ValueError for a bad path.
    """
    folders: Dict[str, List[Dict[str, Any]]] = {}
    for module in modules(path):
        plan = module.plan()
        verdict, dialect = plan.verdict, plan.dialect
        outcome = _outcome(module, plan)
        names = [*plan.mends, *(mend.name for mend in mends.signs_in(module.text))]
        if outcome or names:
            folder, _, name = module.name.rpartition("/")
            unfamiliar = verdict.unfamiliar if verdict and verdict.plugin else []
            folders.setdefault(folder or ".", []).append(
                {
                    "name": name,
                    "outcome": outcome,
                    "plugin": verdict and verdict.plugin,
                    "dialect": dialect,
                    "unrecognised": [relative(each, path) for each in unfamiliar],
                    "mends": names,
                }
            )
    return [
        {"folder": name, "ok": all(f["outcome"] != "unfamiliar" for f in files), "files": files}
        for name, files in sorted(folders.items())
    ]


def describe(copies: List[Dict[str, Any]]) -> List[str]:
    """The lines that `doctor` prints for a survey."""
    lines = []
    for copy in copies:
        lines.append(copy["folder"] + "/")
        width = max(len(file["name"]) for file in copy["files"])
        for file in copy["files"]:
            notes = [_OUTCOMES[file["outcome"]]] if file["outcome"] else []
            if file["unrecognised"]:
                notes.append("not recognised: " + ", ".join(file["unrecognised"]))
            if file["mends"]:
                notes.append("mended where needed: " + ", ".join(file["mends"]))
            lines.append(f"  {file['name']:{width}}  {'; '.join(notes)}")
    if not any(file["outcome"] for copy in copies for file in copy["files"]):
        lines.append("No copy of the StyleGAN operators was found.")
    return lines
