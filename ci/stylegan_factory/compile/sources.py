"""The project's files, read once."""

import os
import posixpath
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from stylegan_factory import project, store

Files = Mapping[str, bytes]

_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*"([^"]+)"', re.MULTILINE)
_LEFTOVER = re.compile(r"\..*|.*~|__pycache__|.*\.(egg-info|orig|rej)")
_FOR_SETUP = (
    "VERSION",
    "README.md",
    "LICENSE",
    "ci/stylegan_factory",
    "ci/requirements/factory.txt",
)


def read(folder: Path, prefix: str = "") -> dict[str, bytes]:
    """The files below a folder, without what editors and earlier builds leave there."""
    files = {}
    for parent, folders, names in os.walk(folder):
        if parent.endswith(project.BUILT):
            folders.clear()
            continue
        folders[:] = [name for name in folders if not _LEFTOVER.fullmatch(name)]
        for path in (Path(parent, name) for name in names if not _LEFTOVER.fullmatch(name)):
            files[prefix + path.relative_to(folder).as_posix()] = path.read_bytes()
    return dict(sorted(files.items()))


def snapshot() -> Files:
    """Everything that setup.py depends on when it builds a cell."""
    return _read_all((*project.SOURCES, *_FOR_SETUP))


def state() -> str:
    """A name for the present state of the code that goes into a wheel."""
    return store.digest(*flatten(_read_all(project.SOURCES)))


def _read_all(names: Iterable[str]) -> Files:
    files: dict[str, bytes] = {}
    for name in names:
        path = project.ROOT / name
        files |= read(path, f"{name}/") if path.is_dir() else {name: path.read_bytes()}
    return files


def below(files: Files, folder: str) -> Files:
    prefix = f"{folder}/"
    return {name[len(prefix) :]: data for name, data in files.items() if name.startswith(prefix)}


def write(files: Files, folder: Path) -> None:
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def flatten(files: Files) -> list[str | bytes]:
    """Names and contents, for a digest."""
    return [part for name in sorted(files) for part in (name, files[name])]


def included(csrc: Files, name: str) -> Files:
    """A source file and all that it includes. A compile is given these alone, so none is missed."""
    found: dict[str, bytes] = {}
    waiting = [name]
    while waiting:
        current = waiting.pop()
        if current in csrc and current not in found:
            found[current] = csrc[current]
            for header in map(bytes.decode, _INCLUDE.findall(csrc[current])):
                beside = posixpath.join(posixpath.dirname(current), header)
                waiting += header, posixpath.normpath(beside)
    return found


def operators(csrc: Files) -> list[str]:
    """The folders that hold a kernels.cu."""
    return [match[1] for name in csrc if (match := re.fullmatch(r"(\w+)/kernels\.cu", name))]
