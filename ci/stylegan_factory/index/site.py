"""A site folder on disk.

Every file appears whole or not at all, wheels come before the pages that link them, and one
process at a time makes changes. A killed run therefore leaves a site that still installs.
Other files may lie in the folder, and are left alone.
"""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from stylegan_factory import seal
from stylegan_factory.builder import Builder
from stylegan_factory.errors import BadManifest, ReleaseRefused
from stylegan_factory.index import ownership, pages, reading
from stylegan_factory.index.checks import Check, merged
from stylegan_factory.index.describe import describe, metadata_of
from stylegan_factory.index.manifest import (
    MANIFEST,
    UNIVERSAL,
    WHEELS,
    Manifest,
    Wheel,
    dumps,
    loads,
)


def require_buildable(out: Path) -> None:
    """Refuse before the first compile a folder that `add_wheels` would refuse after the last."""
    ownership.require_unreleased(out, read_if_any(out))
    ownership.require_our_pages(out, [UNIVERSAL])


def add_wheels(
    out: Path, wheels: Sequence[Path], builders: Mapping[Path, Builder] | None = None
) -> None:
    """Put audited wheels into a build folder, replacing any of the same name."""
    added = {path: describe(path, (builders or {}).get(path)) for path in wheels}
    with locked(out):
        listed = read_if_any(out)
        replaced = [w.file for w in added.values() if listed.get(w.file, w).sha256 != w.sha256]
        ownership.require_unreleased(out, listed, replaced)
        ownership.require_our_pages(out, {UNIVERSAL, *(wheel.tag for wheel in added.values())})
        if not (out / MANIFEST).exists():
            ownership.require_no_other_bytes(out / WHEELS, added.values())

        manifest = {
            file: wheel
            for file, wheel in listed.items()
            if file not in replaced and (out / WHEELS / file).exists()
        }
        # First claim the folder, and see that no page names a hash that its file is about to lose.
        write(out, manifest)
        for path, wheel in added.items():
            store(wheel, path, out / WHEELS)
            known = manifest.get(wheel.file, wheel)
            manifest[wheel.file] = replace(known, builder=wheel.builder or known.builder)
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
        return loads(reading.from_file(path), str(path))
    except OSError as error:
        raise BadManifest(
            f"Cannot read {path}: {error.strerror or error}.",
            "Name a folder that `ci/factory build` or `ci/factory index` wrote.",
        ) from error


def read_if_any(folder: Path) -> Manifest:
    return read(folder) if os.path.lexists(folder / MANIFEST) else {}


def write(out: Path, manifest: Manifest) -> None:
    """Write the pages and the manifest. The caller holds the lock."""
    tags = pages.tags(manifest)
    ownership.require_our_pages(out, tags)
    emptied = pages.tags(read_if_any(out)) - tags
    for page in ownership.our_pages(out, emptied):
        page.unlink()
    for name, text in {MANIFEST: dumps(manifest), **pages.render(manifest)}.items():
        _write_if_changed(out / name, text.encode())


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
    return all(file.is_file() and seal.sha256(file) == sha256 for file, sha256 in files.items())


def require_intact(wheel: Wheel, path: Path, origin: str = "") -> None:
    if not path.is_file() or seal.sha256(path) != wheel.sha256:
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
    partial = target.with_name(".stylegan-ops.partial")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _write_if_changed(target: Path, content: bytes) -> None:
    if not target.exists() or target.read_bytes() != content:
        with _appearing(target) as partial:
            partial.write_bytes(content)
