"""Finds the files that an import statement would run, without running any."""

import os
import re
from importlib.machinery import EXTENSION_SUFFIXES
from typing import Dict, Iterable, List, Optional, Sequence

from ..dropin import survey

_INIT = "__init__.py"


def _is_package(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, _INIT))


def below(folder: str, parts: Sequence[str]) -> Optional[List[str]]:
    """The paths that a dotted name passes below a folder, or None if it leads nowhere.

    A package is given as its `__init__.py`, whether or not it has one.
    """
    paths: List[str] = []
    for count, part in enumerate(parts, 1):
        folder = os.path.join(folder, part)
        files = [folder + suffix for suffix in (".py", ".pyc", *EXTENSION_SUFFIXES)]
        file = None if _is_package(folder) else next(filter(os.path.isfile, files), None)
        if file:
            return [*paths, file] if count == len(parts) else None
        if not os.path.isdir(folder):
            return None
        paths.append(os.path.join(folder, _INIT))
    return paths


def relative(importer: str, name: str) -> Optional[List[str]]:
    folder, bare = importer, name.lstrip(".")
    for _ in range(len(name) - len(bare)):
        folder = os.path.dirname(folder)
    return below(folder, bare.split(".")) if bare else [os.path.join(folder, _INIT)]


class Folders:
    """The folders of a repository that may be on the path when one of its files runs."""

    def __init__(self, root: str, modules: Iterable[survey.Module]) -> None:
        self._root = root
        self._holding: Dict[str, Dict[str, None]] = {}  # By module name, in the order found.
        self._named_for_the_path = set()
        for module in modules:
            for line in module.text.splitlines():
                if "sys.path" in line:
                    self._named_for_the_path.update(re.findall(r"[\w-]+", line))
            path = module.path[: -len(".py")]
            while len(path) > len(root):
                path, name = os.path.split(path)
                self._holding.setdefault(name, {})[path] = None

    def _above(self, importer: str) -> List[str]:
        folders = [os.path.dirname(importer)] if importer.startswith(self._root) else []
        while folders and len(folders[-1]) > len(self._root):
            folders.append(os.path.dirname(folders[-1]))
        return folders

    def likely(self, importer: str) -> List[str]:
        """Those from which a script is started. They come before what is installed."""
        return [f for f in self._above(importer) if f == self._root or not _is_package(f)]

    def possible(self, importer: str, top: str) -> List[str]:
        """Those that a script may have added. They count only where nothing is installed."""
        return self._above(importer) + [
            folder
            for folder in self._holding.get(top, ())
            if os.path.basename(folder) in self._named_for_the_path
        ]


def first(folders: Iterable[str], name: str) -> Optional[List[str]]:
    return next(filter(None, (below(folder, name.split(".")) for folder in folders)), None)
