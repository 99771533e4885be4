"""A seal lists a folder's files with their hashes, so that later damage is noticed.

The launcher imports this: no libraries here.
"""

import hashlib
import json
import os
from collections.abc import Container
from pathlib import Path

NAME = "seal.json"


def sha256(path: Path | str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write(folder: Path, without: Container[str] = ()) -> None:
    """Seal a folder as it is now, but for links and for the subfolders named in `without`."""
    files = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in without]
        for path in (Path(parent, name) for name in names):
            if not path.is_symlink() and path != folder / NAME:
                files[path.relative_to(folder).as_posix()] = [sha256(path), _stamp(path)]
    content = json.dumps(files, sort_keys=True).encode()
    if not (folder / NAME).exists() or (folder / NAME).read_bytes() != content:
        (folder / NAME).write_bytes(content)


def damage(folder: Path, quick: bool = False) -> str | None:
    """What has become of a sealed folder, or None if it is whole.

    `quick` reads only the files whose size or time has changed. It is for environments, which are
    large and put nothing of their own into a wheel.
    """
    try:
        files = json.loads((folder / NAME).read_bytes()).items()
        for name, (digest, stamp) in files:
            path = os.path.join(folder, name)
            if not (quick and _stamp(path) == stamp) and sha256(path) != digest:
                return f"{name} has changed"
    except (FileNotFoundError, NotADirectoryError) as error:
        return f"{os.path.relpath(error.filename, folder)} is missing"
    except (ValueError, TypeError, AttributeError):
        return f"{NAME} has changed"
    return None


def _stamp(path: Path | str) -> list[int]:
    status = os.stat(path)
    return [status.st_size, status.st_mtime_ns]
