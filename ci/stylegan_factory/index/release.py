"""Write the site of a release: everything published so far, plus the new builds."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from stylegan_factory.cell import PURE
from stylegan_factory.index import assemble, previous, site
from stylegan_factory.index.checks import read_reports
from stylegan_factory.index.errors import ReleaseRefused
from stylegan_factory.index.manifest import MANIFEST, WHEELS, Manifest, site_url
from stylegan_factory.matrix.load import load


@dataclass(frozen=True)
class Request:
    """The options of `ci/factory index`."""

    builds: Sequence[Path]
    out: Path
    matrix: Path
    previous: str | None
    first_release: bool
    base_url: str | None
    wheels: Path | None
    mirror: bool
    report: Sequence[Path]
    hold_back: bool
    yank: Sequence[str]
    reason: str | None
    unyank: Sequence[str]


def write(request: Request) -> None:
    """Every refusal comes before the first change to `out`."""
    matrix = load(request.matrix)
    before = previous.read(request.previous or matrix.index_url, request.first_release)
    built = [
        (build / WHEELS / wheel.file, wheel)
        for build in request.builds
        for wheel in site.read(build).values()
        if wheel.lives_in_site
    ]
    for path, wheel in built:
        site.require_intact(wheel, path)
    sources = {wheel.file: path for path, wheel in built}

    combined = assemble.combine(before.manifest, [wheel for _, wheel in built])
    known = {wheel.sha256 for wheel in combined.values()}
    combined = site.with_checks(combined, read_reports(request.report, known))
    manifest, held = assemble.admit(
        before.manifest, combined, matrix.waivers, request.base_url, request.hold_back
    )
    manifest = assemble.yank(manifest, request.unyank, None)
    manifest = assemble.yank(manifest, request.yank, request.reason)

    with site.locked(request.out):
        _require_nothing_lost(request.out, manifest)
        for file, wheel in manifest.items():
            in_site = wheel.lives_in_site or request.mirror
            folders = {request.out / WHEELS} if in_site else set()
            if file in sources:
                for folder in folders | ({request.wheels} if request.wheels else set()):
                    site.store(wheel, sources[file], folder)
            elif in_site and not site.holds(wheel, request.out / WHEELS):
                before.fetch(wheel, request.out / WHEELS)
        if request.mirror:
            manifest = {f: replace(wheel, url=site_url(f)) for f, wheel in manifest.items()}
        site.write(request.out, manifest)

    for file, reason in held.items():
        print(f"warning: held back {combined[file].identifier}: {reason}", file=sys.stderr)
    _warn_of_pure_fallback(manifest)
    yanked = sum(wheel.yanked is not None for wheel in manifest.values())
    print(
        f"{request.out}: {len(manifest)} wheels ({len(manifest) - len(before.manifest)} new, "
        f"{yanked} yanked, {len(held)} held back)"
    )


def _require_nothing_lost(out: Path, manifest: Manifest) -> None:
    """`out` may itself be a live site, or a build folder given by mistake."""
    for file, wheel in (site.read(out) if (out / MANIFEST).exists() else {}).items():
        if file not in manifest or manifest[file].sha256 != wheel.sha256:
            raise ReleaseRefused(
                f"{out} already holds an index with {file}, which this one would drop or change.",
                f"Pass --previous {out} to build on it, or choose an empty folder for --out.",
            )


def _warn_of_pure_fallback(manifest: Manifest) -> None:
    pure = {w.release for w in manifest.values() if w.platform == PURE and w.yanked is None}
    for wheel in manifest.values():
        if wheel.torch is None and wheel.yanked is not None and wheel.release in pure:
            print(
                f"warning: with {wheel.file} yanked, pip takes the pure wheel of {wheel.release} "
                f"on {wheel.platform}, which has no kernels. Yank that one too.",
                file=sys.stderr,
            )
