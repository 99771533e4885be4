"""Cache entries that are whole or absent, whatever kills a run and however many runs there are."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock


def digest(*parts: str | bytes) -> str:
    """A short name for the inputs of a cache entry."""
    hashed = hashlib.sha256()
    for part in parts:
        data = part.encode() if isinstance(part, str) else part
        hashed.update(b"%d:%s" % (len(data), data))
    return hashed.hexdigest()[:20]


def produce(entry: Path, make: Callable[[Path, Path], None]) -> None:
    """See that the folder `entry` exists. If it does not, `make(result, scratch)` fills it.

    One process makes an entry while the others wait. It appears by a rename, once its files are on
    the disk. What a killed run left behind is cleared by the next attempt.
    """
    if entry.exists():
        return
    partial = entry.parent / ".partial" / entry.name
    partial.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{partial}.lock"):
        if entry.exists():
            return
        shutil.rmtree(partial, ignore_errors=True)
        result, scratch = partial / "result", partial / "scratch"
        try:
            result.mkdir(parents=True)
            scratch.mkdir()
            make(result, scratch)
            _flush(result)
            result.rename(entry)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def discard(entry: Path) -> None:
    """Remove an entry. It leaves by a rename, so nobody finds half of it."""
    with tempfile.TemporaryDirectory(dir=entry.parent, prefix=".discarded-") as folder:
        entry.rename(Path(folder, entry.name))


def _flush(folder: Path) -> None:
    files = [path for path in folder.rglob("*") if path.is_file()]
    if len(files) > 100:  # One pass over the disk is far quicker than one for each file of zig.
        os.sync()
        return
    for path in files:
        with path.open("rb") as file:
            os.fsync(file.fileno())
