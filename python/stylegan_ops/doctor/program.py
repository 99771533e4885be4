"""The files of a repository or of one script, and where each of their imports leads."""

import os
from typing import Dict, Iterable, Iterator, List

from ..dropin import survey
from ..recognition import syntax
from ..recognition.extensions import Verdict
from . import imports, libraries, reach
from .libraries import Answer
from .reach import File
from .uses import Use

_NOT_IN_THE_REPOSITORY = (
    "the copy may be incomplete: run `git submodule update --init`, and see its README for "
    "what must be downloaded or built"
)
TRUST = "if the sources compute what the usual ones do, `stylegan-ops run --trust` serves them"


class Program:
    """An installed package is read too, if it holds operators."""

    def __init__(self, path: str, has_torch: bool) -> None:
        self._has_torch = has_torch
        self.script = None if os.path.isdir(path) else os.path.realpath(path)
        self.root = imports.root_of(self.script) if self.script else os.path.abspath(path)
        self.files: reach.Files = {}
        self._pending: List[File] = []
        self._packages: Dict[str, bool] = {}  # Whether each installed package holds operators.
        self._folders = imports.Folders(self.root)

    def read(self) -> None:
        """Find the files, and note on each what is wrong with its imports."""
        self._add([self._module(self.script)] if self.script else survey.modules(self.root))
        while self._pending:
            self._follow_imports(self._pending.pop(0))

    def _follow_imports(self, file: File) -> None:
        may_have_any_path = not self._has_known_start(file) or (
            not self._is_script(file) and any(each.edits_path_at for each in self.files.values())
        )
        for use in file.needs.uses:
            if use.kind == "mention":
                _, paths = imports.first(self._likely(file), use.name.rpartition(".")[0])
                self._run(file, use, paths or [])
            elif use.kind == "import":
                may_have_any_path |= use.line >= (file.edits_path_at or use.line + 1)
                count = len(file.imports)
                file.note("import", use, self._follow(file, use, may_have_any_path))
                imported = (self.files.get(path) for path, _ in file.imports[count:])
                may_have_any_path |= any(each and each.edits_path_at for each in imported)

    def _is_script(self, file: File) -> bool:
        if self.script:
            return file.module.path == self.script
        is_of_a_package = file.module.path.endswith(("__init__.py", "__main__.py"))
        return file.is_own and file.needs.is_script and not is_of_a_package

    def _has_known_start(self, file: File) -> bool:
        """Among many scripts, a module may be imported by any."""
        return self._is_script(file) or (file.is_own and self.script is not None)

    def _start(self, file: File) -> str:
        """The folder that Python puts on the path, if the file is or belongs to the script."""
        return os.path.dirname(self.script or file.module.path)

    def _likely(self, file: File) -> List[str]:
        if not self._has_known_start(file):
            return self._folders.likely(file.module.path)
        return [self._start(file), *self._folders.likely(self.script or file.module.path)]

    def _note_wrong_start(self, file: File, use: Use, folder: str) -> None:
        """An import needs a folder on the path, which is not there when the script is started."""
        where = "the repository's top folder"
        if folder != self.root:
            where = survey.relative(folder, self.root)
        module = "FOLDER.SCRIPT"
        if self.script and self.script.startswith(folder + os.sep):
            module = survey.relative(self.script[: -len(".py")], folder).replace("/", ".")
        remedy = f"in {where}, use `stylegan-ops run -m {module}`"
        remedy += "" if use.name.startswith(".") else ", or set PYTHONPATH=."
        cause = "a script that is started by its path can't import from the rest of its repository"
        use = use._replace(is_for_script=use.is_for_script or not self.script)
        file.note("path", use, [Answer(cause, remedy)])

    def _follow(self, file: File, use: Use, may_have_any_path: bool) -> Iterable[Answer]:
        """Find what an import statement runs, in Python's order, and say what is wrong with it."""
        importer, name, top = file.module.path, use.name, use.name.partition(".")[0]

        def is_in_reach(folder: str) -> bool:
            is_there = folder == self._start(file) or self._folders.is_on_the_path(folder)
            return may_have_any_path or is_there

        if top:
            folder, paths = imports.first(self._likely(file), name)
        else:
            folder, paths = self._start(file), imports.relative(importer, name)
            if self._is_script(file):
                self._note_wrong_start(file, use, self.root)
        # A folder without `__init__.py` yields to an installed module.
        is_first = paths and os.path.isfile(paths[0]) and is_in_reach(folder)
        spec = libraries.find(top) if top and not is_first else None
        if spec and not is_in_reach(folder):
            paths = None
        if spec and libraries.is_inspected(spec):
            if top.startswith("torch") and not self._has_torch:
                return []  # The report says why.
            file.libraries.add(top)
            return libraries.check_import(name, use.details)
        if spec and not paths:
            package = next(iter(spec.submodule_search_locations or ()), None)
            if not package or not self._holds_operators(package):
                return []
            folder = self._start(file)
            paths = imports.below(os.path.dirname(package), name.split("."))
        plugin = None if paths else survey.supplied(name, importer)
        if plugin:
            return [] if plugin.served else [Answer(self.unrecognised(plugin), TRUST)]
        if top and not paths:
            folder, paths = imports.first(self._folders.possible(importer, top), name)
        if paths:
            if not is_in_reach(folder):
                self._note_wrong_start(file, use, folder)
            return self._enter(file, use, paths)
        if top and (spec or not imports.first(self._folders.possible(importer, top), top)[1]):
            return [libraries.missing_module(name, use.details)]
        return [Answer(f"the repository has no module '{name}'", _NOT_IN_THE_REPOSITORY)]

    def _run(self, file: File, use: Use, paths: List[str]) -> None:
        """Record the files that a line runs, and read those that are new."""
        for path in map(os.path.realpath, paths):
            file.imports.append((path, use))
            if path not in self.files and path.endswith(".py") and os.path.isfile(path):
                self._add([self._module(path)], file.is_own)

    def _enter(self, file: File, use: Use, paths: List[str]) -> Iterator[Answer]:
        """Record the files that an import runs, and check the names that it takes from a package.

        ``from package import name`` is how the product of a setup.py is imported.
        """
        self._run(file, use, paths)
        package, name = os.path.split(paths[-1])
        if name != "__init__.py":
            return
        init = self.files.get(os.path.realpath(paths[-1]))
        text = init.module.text if init else ""
        may_have_any = "import *" in text or "__getattr__" in text or "globals()" in text
        for member in use.details:
            below = imports.below(package, [member]) or []
            self._run(file, use, below)
            if below or may_have_any or member == "*" or member in text:
                continue
            plugin = survey.supplied(member, file.module.path)
            if plugin is None:
                cause = f"the package '{os.path.basename(package)}' has no '{member}'"
                yield Answer(cause, _NOT_IN_THE_REPOSITORY)
            elif not plugin.served:
                yield Answer(self.unrecognised(plugin), TRUST)

    def _holds_operators(self, folder: str) -> bool:
        """Whether an installed package does. If so, its files are examined too."""
        if folder not in self._packages:
            names = (name for _, _, names in os.walk(folder) for name in names)
            is_ours = os.path.basename(folder) == __name__.partition(".")[0]
            self._packages[folder] = not is_ours and any(map(survey.is_operators_file, names))
            if self._packages[folder]:
                self._add(survey.modules(folder, is_installed=True), is_own=False)
        return self._packages[folder]

    def _module(self, path: str) -> survey.Module:
        name = survey.relative(path, self.root)
        try:
            return survey.Module(path, name, syntax.read(path))
        except (OSError, SyntaxError, ValueError) as error:
            return survey.Module(path, name, "", str(getattr(error, "strerror", error)))

    def _add(self, modules: Iterable[survey.Module], is_own: bool = True) -> None:
        for module in modules:
            path = os.path.realpath(module.path)
            if path not in self.files:
                self.files[path] = File(module, is_own)
                if is_own:
                    self._folders.note(module.text)
                self._pending.append(self.files[path])

    def unrecognised(self, verdict: Verdict) -> str:
        names = ", ".join(survey.relative(path, self.root) for path in verdict.unfamiliar)
        return f"the plugin '{verdict.plugin}' has sources that we do not recognise ({names})"
