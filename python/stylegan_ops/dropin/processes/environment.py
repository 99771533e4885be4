"""Gets the start-up hook into every program of a Python environment."""

import csv
import glob
import io
import os
import site
import sysconfig
from typing import Iterable, List, Mapping, Optional

from ... import files
from . import STARTUP

_HOOK = "_stylegan_ops_startup"
_FILES = (f"{_HOOK}.py", "stylegan_ops_enabled.pth")


def _site_folders() -> List[str]:
    """The folders whose .pth files this Python reads, the environment's own first."""
    folders = [sysconfig.get_paths()["purelib"]]
    folders += getattr(site, "getsitepackages", list)()  # Old virtualenvs lack the function.
    if site.ENABLE_USER_SITE and site.USER_SITE:
        folders.append(site.USER_SITE)
    return list(dict.fromkeys(os.path.realpath(folder) for folder in folders))


def _record(folder: str) -> Optional[str]:
    """The installer's list of our files, if we were installed into `folder`."""
    found = glob.glob(os.path.join(glob.escape(folder), "stylegan_ops-*.dist-info", "RECORD"))
    return found[0] if found else None


def _list_in_record(folder: str, names: Iterable[str]) -> None:
    """Make `names` the hook's files in that list, so that uninstalling removes them as well."""
    record = _record(folder)
    if record is None:
        return
    with open(record, encoding="utf-8", newline="") as file:
        old = file.read()
    rows = [row for row in csv.reader(old.splitlines()) if row and row[0] not in _FILES]
    text = io.StringIO()
    ending = "\r\n" if "\r\n" in old else "\n"
    csv.writer(text, lineterminator=ending).writerows(rows + [[name, "", ""] for name in names])
    files.replace(record, text.getvalue().encode("utf-8"))


def _enabled_folders() -> List[str]:
    return [
        folder
        for folder in _site_folders()
        if any(os.path.exists(os.path.join(folder, name)) for name in _FILES)
    ]


def is_enabled() -> bool:
    """Whether `enable` is in force for this Python."""
    return any(os.path.exists(os.path.join(folder, _FILES[1])) for folder in _site_folders())


def enable(variables: Optional[Mapping[str, str]] = None) -> str:
    """Make every program of this environment load the hook. Returns the folder written to.

    Each program gets `variables` in its environment, unless it has its own values for them.
    """
    folders = _site_folders()
    folder = next((each for each in folders if _record(each)), folders[0])
    with open(os.path.join(STARTUP, _FILES[0]), "rb") as file:
        hook = file.read()
    _list_in_record(folder, _FILES)
    files.replace(os.path.join(folder, _FILES[0]), hook)
    defaults = [f"os.environ.setdefault{item!r}" for item in (variables or {}).items()]
    line = "; ".join([f"import os, {_HOOK}", *defaults, f"{_HOOK}.arm()\n"])
    files.replace(os.path.join(folder, _FILES[1]), line.encode())
    return folder


def disable() -> List[str]:
    """Undo `enable`. Returns the folders in which there was something to undo."""
    folders = _enabled_folders()
    for folder in folders:
        cache = os.path.join(folder, "__pycache__")
        paths = [os.path.join(folder, name) for name in reversed(_FILES)]
        paths += glob.glob(os.path.join(glob.escape(cache), f"{_HOOK}.*.pyc"))
        for path in filter(os.path.exists, paths):
            os.remove(path)
        if os.path.isdir(cache) and not os.listdir(cache):
            os.rmdir(cache)
        _list_in_record(folder, ())
    return folders
