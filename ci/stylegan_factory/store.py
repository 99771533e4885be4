"""Cached results that are whole or made again, whatever kills a run or damages a file."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from stylegan_factory import seal


def digest(*parts: str | bytes) -> str:
    """A short name for the inputs of a cached result."""
    hashed = hashlib.sha256()
    for part in parts:
        data = part.encode() if isinstance(part, str) else part
        hashed.update(b"%d:%s" % (len(data), data))
    return hashed.hexdigest()[:20]


def produce(cached: Path, make: Callable[[Path, Path], None]) -> None:
    """See that the folder `cached` is whole. If it is not, `make(result, scratch)` fills it anew.

    One process makes a result while the others wait. It appears by a rename, once its files and
    their seal are on the disk. What a killed run left behind is cleared by the next attempt.
    """
    if not seal.damage(cached):
        return
    partial = cached.parent / ".partial" / cached.name
    partial.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{partial}.lock"):
        if not seal.damage(cached):
            return
        if cached.exists():
            discard(cached)
        shutil.rmtree(partial, ignore_errors=True)
        result, scratch = partial / "result", partial / "scratch"
        try:
            result.mkdir(parents=True)
            scratch.mkdir()
            make(result, scratch)
            seal.write(result)
            _flush(result)
            result.rename(cached)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


@contextmanager
def lent(folder: Path) -> Iterator[None]:
    """Lend a folder to a tool that keeps a cache in it. After damage, the tool gets it empty."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if seal.damage(folder):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        try:
            yield
        finally:
            seal.write(folder)


def discard(cached: Path) -> None:
    """Remove a cached result. It leaves by a rename, so nobody finds half of it."""
    with tempfile.TemporaryDirectory(dir=cached.parent, prefix=".discarded-") as folder:
        cached.rename(Path(folder, cached.name))


def _flush(folder: Path) -> None:
    files = [path for path in folder.rglob("*") if path.is_file()]
    if len(files) > 100:  # One pass over the disk is far quicker than one for each file of zig.
        os.sync()
        return
    for path in files:
        with path.open("rb") as file:
            os.fsync(file.fileno())
