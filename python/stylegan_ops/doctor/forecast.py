"""What will stop a repository's scripts on this machine, found without running any of them."""

import os
import re
from pathlib import Path
from typing import Any, Dict, List, NamedTuple, Optional, Set, Tuple

from ..dropin import survey
from ..dropin.mends import known_errors, removed
from . import checkpoints, libraries, reach, toolchain, uses
from .libraries import Answer
from .program import TRUST, Program
from .reach import File
from .uses import Use

Json = Dict[str, Any]

_WRITES_VIDEO = ("imageio.get_writer", "imageio.mimsave", "imageio.mimwrite")


def _known(name: str) -> Answer:
    return Answer(known_errors.TABLE[name].cause, known_errors.TABLE[name].remedy)


class Machine(NamedTuple):
    has_torch: bool
    torch_cuda: Optional[str]
    has_gpu: bool
    sms: Tuple[int, ...]
    redirects_cuda: bool  # Whether the scripts are to run under `--device cpu`.


class Forecast:
    """Reads a repository, or one script and what it imports."""

    def __init__(self, path: str, machine: Machine) -> None:
        self._machine = machine
        self._program = program = Program(path, machine.has_torch)
        self._script, self._root, self._files = program.script, program.root, program.files
        with libraries.apart_from(self._root):
            program.read()
            own = [file for file in self._files.values() if file.is_own]
            assigned = {name for file in own for name in file.needs.assigned}
            in_use = {name for file in self._files.values() for name in file.libraries}
            in_use |= {"numpy"} if "torch" in in_use else set()  # As in ``x.numpy().tostring()``.
            for file in self._files.values():
                self._examine(file, assigned, sorted(in_use))
            self._scripts = [self._script] if self._script else reach.scripts_among(self._files)
            self._examine_checkpoints(own)

    def copies(self) -> List[Json]:
        """What the drop-in will do, as `survey.records` gives it."""
        files = self._files.values()
        return survey.records(self._root, ((file.module, file.plan, file.mends) for file in files))

    def outlook(self) -> reach.Outlook:
        return reach.outlook(self._files, self._scripts, self._main_scripts())

    def _main_scripts(self) -> List[str]:
        """Those nearest the top, and those that the README names."""
        names = {path: self._files[path].module.name for path in self._scripts}
        names = {path: name for path, name in names.items() if name != "setup.py"} or names
        least = min((name.count("/") for name in names.values()), default=0)
        readmes = (each for each in Path(self._root).glob("[Rr][Ee][Aa][Dd]*") if each.is_file())
        text = "".join(each.read_text("utf-8", "replace") for each in readmes)
        return [path for path, name in names.items() if name.count("/") == least or name in text]

    def _examine(self, file: File, assigned: Set[str], in_use: List[str]) -> None:
        imported = {use.name for use in file.needs.uses if use.kind == "import"}
        for use in file.needs.uses:
            top = use.name.partition(".")[0]
            if use.kind == "name" and top in file.libraries and use.name not in assigned:
                file.note("name", use, libraries.check_name(use.name, use.details, imported))
            elif use.kind == "method" and use.name not in assigned:
                file.note("name", use, libraries.check_method(use.name, in_use))
            elif use.kind == "name" and use.name in _WRITES_VIDEO and ".mp4" in file.code:
                if not (libraries.find("imageio_ffmpeg") or libraries.find("av")):
                    file.note("import", use._replace(when=uses.IN_A_BRANCH), [_known("no-ffmpeg")])
            elif use.kind == "cuda" and not (self._machine.has_gpu or self._machine.redirects_cuda):
                file.note("cuda", use, [_known("no-gpu")])
        for mend, row in removed.CHANGED.values():
            is_used = removed.home(row).partition(".")[0] in file.libraries
            is_used = is_used and bool(re.search(row.sign, file.code))
            if is_used and mend not in file.mends and libraries.refuses(row):
                file.mends.append(mend)
        self._examine_extension(file)

    def _examine_checkpoints(self, own: List[File]) -> None:
        """One script may open those that its code names, and a repository's scripts any."""
        use = Use("checkpoint", "", 1, uses.IN_A_BRANCH)
        for path in checkpoints.below(self._root) if self._machine.has_torch else ():
            if self._script and not any(os.path.basename(path) in file.code for file in own):
                continue
            file = File(survey.Module(path, survey.relative(path, self._root), ""), is_own=True)
            file.note("checkpoint", use, checkpoints.examine(path))
            self._files[path] = file
            for script in self._scripts:
                self._files[script].imports.append((path, use))

    def _examine_extension(self, file: File) -> None:
        verdict = file.plan.verdict
        by_kind = {use.kind: use for use in reversed(file.needs.uses)}
        use = by_kind.get("compile") or by_kind.get("source")
        if verdict and verdict.plugin and not verdict.served:
            cause, remedies = self._program.unrecognised(verdict), [TRUST]
            if use is None and any(each.answer.cause == cause for each in file.findings):
                return  # It is imported, not compiled, and the import has been noted.
            use = use or Use("source", "", 1, uses.WHEN_CALLED)
        elif verdict and not verdict.plugin and use:
            cause, remedies = "an extension that is not ours must be compiled", []
        elif not verdict and "compile" in by_kind and "def get_plugin" not in file.module.text:
            cause, remedies = "an extension whose sources we can't see may be compiled", []
            use = by_kind["compile"]._replace(when=uses.IN_A_BRANCH)
        else:
            return
        if os.path.basename(file.module.path) == "setup.py":
            use = use._replace(when=uses.IN_A_BRANCH)  # An import of its product is what fails.
        needs_cuda = not verdict or any(path.endswith(".cu") for path in verdict.sources)
        faults = toolchain.faults(needs_cuda, self._machine.torch_cuda, self._machine.sms)
        if faults:
            cause += ", but " + " and ".join(fault.cause for fault in faults)
            remedies.append("to compile it: " + "; ".join(fault.remedy for fault in faults))
        else:
            cause += "; this machine has the tools for it"
        file.note("extension", use, [Answer(cause, "; or, ".join(remedies))])
