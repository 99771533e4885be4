"""What will stop a repository's scripts on this machine, found without running any of them."""

import ast
import os
import re
from typing import Any, Dict, Iterable, Iterator, List, NamedTuple, Optional, Set, Tuple

from ...dropin import known_errors, recognition, survey
from ...dropin.mends import removed
from . import imports, libraries, toolchain, uses
from .libraries import Answer
from .uses import Use

Json = Dict[str, Any]

_NOT_IN_THE_REPOSITORY = (
    "the copy may be incomplete: run `git submodule update --init`, and see its README for "
    "what must be downloaded or built"
)
_TRUST = "if the sources compute what the usual ones do, `stylegan-ops run --trust` serves them"


class Machine(NamedTuple):
    has_torch: bool
    torch_cuda: Optional[str]
    has_gpu: bool
    sms: Tuple[int, ...]
    redirects_cuda: bool  # Whether the scripts are to run under `--device cpu`.


class _Finding(NamedTuple):
    kind: str
    answer: Answer  # With no remedy, it is only worth knowing.
    line: int
    when: int


class _File:
    def __init__(self, module: survey.Module) -> None:
        self.module = module
        self.plan = module.plan()
        self.findings: List[_Finding] = []
        self.imports: List[Tuple[str, int]] = []  # The real path of each file, and when it is run.
        self.mends: List[str] = []
        self.needs = uses.Needs([], False, set())
        if module.error:
            self._fail(f"a file can't be read ({module.error})", "make it readable", 1)
            return
        try:
            self.needs = uses.read(ast.parse(module.text))
        except (SyntaxError, ValueError, MemoryError, RecursionError) as error:
            reason = getattr(error, "msg", None) or str(error) or "it is nested too deeply"
            cause = f"this Python can't parse the file ({reason})"
            remedy = "correct the file, or use the Python that it was written for"
            self._fail(cause, remedy, getattr(error, "lineno", None) or 1)

    def _fail(self, cause: str, remedy: str, line: int) -> None:
        self.findings.append(_Finding("file", Answer(cause, remedy), line, uses.ON_IMPORT))

    def note(self, kind: str, use: Use, answers: Iterable[Answer]) -> None:
        for answer in answers:
            if answer.cause:
                self.findings.append(_Finding(kind, answer, use.line, use.when))
            elif answer.mend and answer.mend not in self.mends:
                self.mends.append(answer.mend)


class Forecast:
    """Reads a repository, and each installed package with operators that it imports."""

    def __init__(self, root: str, machine: Machine) -> None:
        self._machine = machine
        self._own = {os.path.realpath(m.path): _File(m) for m in survey.modules(root)}
        self._files = dict(self._own)
        self._root = os.path.abspath(root)
        self._folders = imports.Folders(self._root, (file.module for file in self._own.values()))
        self._assigned = {name for file in self._own.values() for name in file.needs.assigned}
        self._packages: Dict[str, bool] = {}  # Whether each installed package holds operators.
        self._pending = list(self._own.values())
        with libraries.apart_from(root):
            while self._pending:
                self._examine(self._pending.pop())

    def copies(self) -> List[Json]:
        """What the drop-in will do, as `survey.records` gives it."""
        files = self._files.values()
        return survey.records(self._root, ((file.module, file.plan, file.mends) for file in files))

    def _examine(self, file: _File) -> None:
        inspected: Set[str] = set()
        for use in file.needs.uses:
            if use.kind == "import":
                file.note("import", use, self._follow(file, use, inspected))
        imported = {use.name for use in file.needs.uses if use.kind == "import"}
        for use in file.needs.uses:
            top = use.name.partition(".")[0]
            if use.kind == "name" and top in inspected and use.name not in self._assigned:
                file.note("name", use, libraries.check_name(use.name, use.details, imported))
            elif use.kind == "cuda" and not (self._machine.has_gpu or self._machine.redirects_cuda):
                known = known_errors.TABLE["no-gpu"]
                file.note("cuda", use, [Answer(known.cause, known.remedy)])
        code = re.sub("#.*", "", file.module.text)
        for mend, row in removed.CHANGED.values():
            is_used = removed.home(row).partition(".")[0] in inspected
            is_used = is_used and bool(re.search(row.sign, code))
            if is_used and mend not in file.mends and libraries.refuses(row):
                file.mends.append(mend)
        self._examine_extension(file)

    def _follow(self, file: _File, use: Use, inspected: Set[str]) -> Iterator[Answer]:
        """Find what an import statement runs, and say what is wrong with it."""
        importer, name, top = file.module.path, use.name, use.name.partition(".")[0]
        if recognition.supplied(name, importer):  # One of our plugins. Its file has the verdict.
            return
        if not top:
            paths = imports.relative(importer, name)
        else:
            paths = imports.first(self._folders.likely(importer), name)
            # A folder without `__init__.py` yields to an installed module.
            spec = None if paths and os.path.isfile(paths[0]) else libraries.find(top)
            if spec and libraries.is_inspected(spec):
                if self._machine.has_torch or not top.startswith("torch"):
                    inspected.add(top)
                    yield from libraries.check_import(name, use.details)
                return
            folder = next(iter(spec.submodule_search_locations or ()), None) if spec else None
            if folder and not paths and self._holds_operators(folder):
                paths = imports.below(os.path.dirname(folder), name.split("."))
            elif spec and not paths:
                return
            others = self._folders.possible(importer, top)
            paths = paths or imports.first(others, name)
            if not paths and (spec or not imports.first(others, top)):
                yield libraries.missing_module(name, use.details)
                return
        if not paths:
            yield Answer(f"the repository has no module '{name}'", _NOT_IN_THE_REPOSITORY)
            return
        package = os.path.dirname(paths[-1]) if paths[-1].endswith("__init__.py") else None
        for member in use.details if package else ():
            paths += imports.below(package or "", [member]) or ()
        file.imports += [(os.path.realpath(path), use.when) for path in paths]
        if package:
            yield from self._missing_members(file, use, package)

    def _missing_members(self, file: _File, use: Use, package: str) -> Iterator[Answer]:
        """For ``from package import name``, which is how a setup.py's extension is imported."""
        init = self._files.get(os.path.realpath(os.path.join(package, "__init__.py")))
        text = init.module.text if init else ""
        if "import *" in text or "__getattr__" in text or "globals()" in text:
            return
        for member in use.details:
            is_there = member == "*" or member in text or imports.below(package, [member])
            if not is_there and not recognition.supplied(member, file.module.path):
                cause = f"the package '{os.path.basename(package)}' has no '{member}'"
                yield Answer(cause, _NOT_IN_THE_REPOSITORY)

    def _holds_operators(self, folder: str) -> bool:
        """Whether an installed package does. If so, its files are examined too."""
        if folder not in self._packages:
            names = (name for _, _, names in os.walk(folder) for name in names)
            is_ours = os.path.basename(folder) == __name__.partition(".")[0]
            self._packages[folder] = not is_ours and any(map(survey.is_operators_file, names))
            for module in (
                survey.modules(folder, is_installed=True) if self._packages[folder] else ()
            ):
                path = os.path.realpath(module.path)
                if path not in self._files:
                    self._files[path] = _File(module)
                    self._pending.append(self._files[path])
        return self._packages[folder]

    def _examine_extension(self, file: _File) -> None:
        verdict = file.plan.verdict
        by_kind = {use.kind: use for use in reversed(file.needs.uses)}
        use = by_kind.get("compile") or by_kind.get("source")
        if verdict and verdict.plugin and not verdict.served:
            names = ", ".join(survey.relative(path, self._root) for path in verdict.unfamiliar)
            cause = f"the plugin '{verdict.plugin}' has sources that we do not recognise ({names})"
            use = use or Use("source", "", 1, uses.WHEN_CALLED)
            remedies = [_TRUST]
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

    def _run_by(self, script: str, latest: int) -> Set[str]:
        """The files that a script imports, by statements that are at least as sure as `latest`."""
        found, pending = {script}, [script]
        for path in pending:
            for target, when in self._files[path].imports:
                is_run = when <= latest and (when != uses.AS_SCRIPT or path == script)
                if is_run and target in self._files and target not in found:
                    found.add(target)
                    pending.append(target)
        return found

    def _scripts(self) -> List[str]:
        imported = {path for file in self._files.values() for path, _ in file.imports}
        return [
            path
            for path, file in self._own.items()
            if file.needs.is_script or ("/" not in file.module.name and path not in imported)
        ] or list(self._own)

    def findings(self) -> List[Json]:
        """One record for each cause, the surest first; docs/troubleshooting.md has the fields."""
        scripts = self._scripts()
        at_start = {script: self._run_by(script, uses.AS_SCRIPT) for script in scripts}
        in_use = {path for script in scripts for path in self._run_by(script, uses.WHEN_CALLED)}
        records: Dict[Answer, Json] = {}
        for path, file in self._files.items():
            starters = [script for script in scripts if path in at_start[script]]
            for kind, answer, line, when in file.findings:
                stopped = {uses.ON_IMPORT: starters, uses.AS_SCRIPT: {path} & {*scripts}}.get(when)
                if path not in self._own and not stopped:  # Most of a package is never called.
                    continue
                blank: Json = {"level": "note", "places": {}, "scripts": {}}
                fields = {"kind": kind, "cause": answer.cause, "remedy": answer.remedy or None}
                record = records.setdefault(answer, {**fields, **blank})
                # An import within a function is mostly there for an optional feature.
                is_lazy = kind == "import" and when == uses.WHEN_CALLED
                is_sure = path in in_use and when != uses.IN_A_BRANCH and not is_lazy
                place = file.module.name, line
                record["places"][place] = is_sure or record["places"].get(place, False)
                if answer.remedy:
                    record["level"] = (
                        "stops" if is_sure or record["level"] == "stops" else "may stop"
                    )
                    record["scripts"].update((self._files[s].module.name, 0) for s in stopped or ())
        for record in records.values():
            places = sorted(record["places"].items(), key=lambda item: (not item[1], item[0]))
            record["places"] = [{"file": file, "line": line} for (file, line), _ in places]
            record["scripts"] = sorted(record["scripts"], key=lambda name: (name.count("/"), name))
        order = ("stops", "may stop", "note")
        return sorted(records.values(), key=lambda r: (order.index(r["level"]), -len(r["scripts"])))
