"""What will stop a repository's scripts on this machine, found without running any of them."""

import os
import re
from typing import Any, Dict, Iterable, Iterator, List, NamedTuple, Optional, Set, Tuple

from ..dropin import survey
from ..dropin.mends import known_errors, removed
from ..recognition.extensions import Verdict
from . import imports, libraries, reach, toolchain, uses
from .libraries import Answer
from .reach import File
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


class Forecast:
    """Reads a repository, and each installed package with operators that it imports."""

    def __init__(self, root: str, machine: Machine) -> None:
        self._machine = machine
        self._root = os.path.abspath(root)
        self._files: Dict[str, File] = {}  # By real path.
        self._pending: List[File] = []
        self._packages: Dict[str, bool] = {}  # Whether each installed package holds operators.
        self._add(survey.modules(root))
        self._own = dict(self._files)
        self._folders = imports.Folders(self._root, (file.module for file in self._own.values()))
        self._assigned = {name for file in self._own.values() for name in file.needs.assigned}
        with libraries.apart_from(root):
            while self._pending:
                self._examine(self._pending.pop())

    def copies(self) -> List[Json]:
        """What the drop-in will do, as `survey.records` gives it."""
        files = self._files.values()
        return survey.records(self._root, ((file.module, file.plan, file.mends) for file in files))

    def findings(self) -> List[Json]:
        return reach.records(self._files, self._own)

    def _examine(self, file: File) -> None:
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

    def _follow(self, file: File, use: Use, inspected: Set[str]) -> Iterable[Answer]:
        """Find what an import statement runs, in Python's order, and say what is wrong with it."""
        importer, name, top = file.module.path, use.name, use.name.partition(".")[0]
        if top:
            paths = imports.first(self._folders.likely(importer), name)
        else:
            paths = imports.relative(importer, name)
        # A folder without `__init__.py` yields to an installed module.
        spec = libraries.find(top) if top and not (paths and os.path.isfile(paths[0])) else None
        if spec and libraries.is_inspected(spec):
            if top.startswith("torch") and not self._machine.has_torch:
                return []  # The report says why.
            inspected.add(top)
            return libraries.check_import(name, use.details)
        if spec and not paths:
            folder = next(iter(spec.submodule_search_locations or ()), None)
            if not folder or not self._holds_operators(folder):
                return []
            paths = imports.below(os.path.dirname(folder), name.split("."))
        plugin = None if paths else survey.supplied(name, importer)
        if plugin:
            return [] if plugin.served else [Answer(self._unrecognised(plugin), _TRUST)]
        others = self._folders.possible(importer, top) if top else []
        paths = paths or imports.first(others, name)
        if paths:
            return self._enter(file, use, paths)
        if top and (spec or not imports.first(others, top)):
            return [libraries.missing_module(name, use.details)]
        return [Answer(f"the repository has no module '{name}'", _NOT_IN_THE_REPOSITORY)]

    def _enter(self, file: File, use: Use, paths: List[str]) -> Iterator[Answer]:
        """Record the files that an import runs, and check the names that it takes from a package.

        ``from package import name`` is how the product of a setup.py is imported.
        """
        file.imports += [(os.path.realpath(path), use.when) for path in paths]
        package, name = os.path.split(paths[-1])
        if name != "__init__.py":
            return
        init = self._files.get(os.path.realpath(paths[-1]))
        text = init.module.text if init else ""
        may_have_any = "import *" in text or "__getattr__" in text or "globals()" in text
        for member in use.details:
            below = imports.below(package, [member]) or []
            file.imports += [(os.path.realpath(path), use.when) for path in below]
            if below or may_have_any or member == "*" or member in text:
                continue
            plugin = survey.supplied(member, file.module.path)
            if plugin is None:
                cause = f"the package '{os.path.basename(package)}' has no '{member}'"
                yield Answer(cause, _NOT_IN_THE_REPOSITORY)
            elif not plugin.served:
                yield Answer(self._unrecognised(plugin), _TRUST)

    def _holds_operators(self, folder: str) -> bool:
        """Whether an installed package does. If so, its files are examined too."""
        if folder not in self._packages:
            names = (name for _, _, names in os.walk(folder) for name in names)
            is_ours = os.path.basename(folder) == __name__.partition(".")[0]
            self._packages[folder] = not is_ours and any(map(survey.is_operators_file, names))
            if self._packages[folder]:
                self._add(survey.modules(folder, is_installed=True))
        return self._packages[folder]

    def _add(self, modules: Iterable[survey.Module]) -> None:
        for module in modules:
            path = os.path.realpath(module.path)
            if path not in self._files:
                self._files[path] = File(module)
                self._pending.append(self._files[path])

    def _unrecognised(self, verdict: Verdict) -> str:
        names = ", ".join(survey.relative(path, self._root) for path in verdict.unfamiliar)
        return f"the plugin '{verdict.plugin}' has sources that we do not recognise ({names})"

    def _examine_extension(self, file: File) -> None:
        verdict = file.plan.verdict
        by_kind = {use.kind: use for use in reversed(file.needs.uses)}
        use = by_kind.get("compile") or by_kind.get("source")
        if verdict and verdict.plugin and not verdict.served:
            cause, remedies = self._unrecognised(verdict), [_TRUST]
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
