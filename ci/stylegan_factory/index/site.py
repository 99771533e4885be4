"""A site folder on disk.

Every file appears whole or not at all, wheels come before the pages that link them, and one
process at a time makes changes. A killed run therefore leaves a site that still installs.
"""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from stylegan_factory.index import pages
from stylegan_factory.index.checks import Check, merged
from stylegan_factory.index.describe import describe, metadata_of, sha256_of
from stylegan_factory.index.errors import BadManifest, ReleaseRefused
from stylegan_factory.index.manifest import MANIFEST, WHEELS, Manifest, Wheel, dumps, loads


def add_wheels(out: Path, wheels: Sequence[Path]) -> None:
    """Put audited wheels into a build folder, replacing any of the same name."""
    with locked(out):
        manifest = read(out) if (out / MANIFEST).exists() else {}
        manifest = {
            file: wheel
            for file, wheel in manifest.items()
            if not wheel.lives_in_site or (out / WHEELS / file).exists()
        }
        added = {path: describe(path) for path in wheels}
        stale = [w.file for w in added.values() if manifest.get(w.file, w).sha256 != w.sha256]
        if stale:  # unlink them first: no page may name a hash that its file does not have
            manifest = {file: wheel for file, wheel in manifest.items() if file not in stale}
            write(out, manifest)
        for path, wheel in added.items():
            store(wheel, path, out / WHEELS)
            manifest.setdefault(wheel.file, wheel)
        write(out, manifest)


def add_checks(out: Path, checks: Mapping[str, Sequence[Check]]) -> None:
    """Record checks, keyed by the sha256 of their wheel."""
    with locked(out):
        write(out, with_checks(read(out), checks))


def with_checks(manifest: Manifest, checks: Mapping[str, Sequence[Check]]) -> Manifest:
    return {
        file: replace(wheel, checks=merged(wheel.checks, checks.get(wheel.sha256, ())))
        for file, wheel in manifest.items()
    }


def read(folder: Path) -> Manifest:
    path = folder / MANIFEST
    try:
        return loads(path.read_bytes(), str(path))
    except OSError as error:
        raise BadManifest(
            f"Cannot read {path}: {error.strerror}.",
            "Name a folder that `ci/factory build` or `ci/factory index` wrote.",
        ) from error


def write(out: Path, manifest: Manifest) -> None:
    """Write the pages and the manifest. The caller holds the lock."""
    files = pages.render(manifest)
    for name, text in {**files, MANIFEST: dumps(manifest)}.items():
        _write_if_changed(out / name, text.encode())
    for page in out.glob(f"*/{pages.SIMPLE_PROJECT}"):
        tag = page.relative_to(out).parts[0]
        if f"{tag}/index.html" not in files:
            for name in pages.FILES:
                (out / tag / name).unlink(missing_ok=True)


def store(wheel: Wheel, source: Path, folder: Path) -> None:
    """Copy a wheel into `folder`, with its metadata file beside it."""
    target = folder / wheel.file
    if not holds(wheel, folder):
        with _appearing(target) as partial:
            shutil.copyfile(source, partial)
            require_intact(wheel, partial, str(source))
        _write_if_changed(folder / f"{wheel.file}.metadata", metadata_of(target))


def holds(wheel: Wheel, folder: Path) -> bool:
    """Whether `store` has already run to its end."""
    path = folder / wheel.file
    files = {path: wheel.sha256, Path(f"{path}.metadata"): wheel.metadata_sha256}
    return all(file.is_file() and sha256_of(file) == sha256 for file, sha256 in files.items())


def require_intact(wheel: Wheel, path: Path, origin: str = "") -> None:
    if not path.is_file() or sha256_of(path) != wheel.sha256:
        raise ReleaseRefused(
            f"{origin or path} is missing, or lacks the sha256 that the manifest gives for it.",
            "Build or fetch that wheel again.",
        )


@contextmanager
def locked(out: Path) -> Iterator[None]:
    out.mkdir(parents=True, exist_ok=True)
    with FileLock(out / ".lock"):
        yield


@contextmanager
def _appearing(target: Path) -> Iterator[Path]:
    """A scratch name that becomes `target` if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(".partial")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _write_if_changed(target: Path, content: bytes) -> None:
    if not target.exists() or target.read_bytes() != content:
        with _appearing(target) as partial:
            partial.write_bytes(content)
