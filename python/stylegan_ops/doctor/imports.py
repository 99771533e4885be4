"""Finds the files that an import statement would run, without running any."""

import os
import pathlib
import re
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from typing import Dict, Iterable, Iterator, List, Optional, Sequence, Set, Tuple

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


def root_of(script: str) -> str:
    """The top folder of a script's repository, as far as it can be told."""
    folder = os.path.dirname(script)
    above = [folder, *map(str, pathlib.Path(folder).parents)]
    clones = (each for each in above if os.path.exists(os.path.join(each, ".git")))
    here = os.path.realpath(os.curdir)
    return next(clones, here if here in above else folder)


class Folders:
    """The folders of a repository that may be on the path when one of its files runs."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._named_for_the_path: Set[str] = set()
        self._holding: Optional[Dict[str, Dict[str, None]]] = None  # By module name.
        # Python has put the folder of its own script first.
        self._on_the_path = set(map(os.path.realpath, sys.path[1:]))

    def note(self, text: str) -> None:
        """Learn from a file which folders it may add."""
        for line in text.splitlines():
            if "sys.path" in line:
                self._named_for_the_path.update(re.findall(r"[\w-]+", line))

    def is_on_the_path(self, folder: str) -> bool:
        """Whether it is there before a script starts, as by PYTHONPATH."""
        return os.path.realpath(folder) in self._on_the_path

    def _above(self, importer: str) -> List[str]:
        folders = [os.path.dirname(importer)] if importer.startswith(self._root) else []
        while folders and len(folders[-1]) > len(self._root):
            folders.append(os.path.dirname(folders[-1]))
        return folders

    def likely(self, importer: str) -> List[str]:
        """Those from which a script is started. They come before what is installed."""
        return [f for f in self._above(importer) if f == self._root or not _is_package(f)]

    def possible(self, importer: str, top: str) -> Iterator[str]:
        """Those that a script may have added. They count only where nothing is installed."""
        yield from self._above(importer)
        if self._named_for_the_path:
            for folder in self._folders_holding(top):
                if os.path.basename(folder) in self._named_for_the_path:
                    yield folder

    def _folders_holding(self, top: str) -> Iterable[str]:
        if self._holding is None:
            self._holding = {}
            for module in survey.modules(self._root):
                path = module.path[: -len(".py")]
                while len(path) > len(self._root):
                    path, name = os.path.split(path)
                    self._holding.setdefault(name, {})[path] = None
        return self._holding.get(top, ())


def first(folders: Iterable[str], name: str) -> Tuple[str, Optional[List[str]]]:
    """The first folder in which a dotted name leads somewhere, and the paths that it passes."""
    found = ((folder, below(folder, name.split("."))) for folder in folders)
    return next((each for each in found if each[1]), ("", None))
