"""Write the site of a release: everything published so far, plus the new builds."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from stylegan_factory import project
from stylegan_factory.cell import PURE
from stylegan_factory.errors import ReleaseRefused
from stylegan_factory.index import assemble, ownership, pages, previous, site
from stylegan_factory.index.checks import merged, read_reports
from stylegan_factory.index.manifest import UNIVERSAL, WHEELS, Manifest, Wheel, now, site_url
from stylegan_factory.matrix.load import Matrix, load


@dataclass(frozen=True)
class Request:
    """The options of `ci/factory index`."""

    builds: Sequence[Path]
    out: Path
    matrix: Path
    previous: str | None
    first_release: bool
    merge: str | None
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
    # `out` may be the published site, so that is read only once another run has finished with it.
    with site.locked(request.out):
        before = previous.read(request.previous or matrix.index_url, request.first_release)
        published = assemble.combine(before.manifest, _to_merge(request.merge, before.manifest))
        built = _current(_built(request.builds), published)
        manifest, held = _admit(request, matrix, published, list(built.values()))
        listed = site.read_if_any(request.out)
        manifest = _with_nothing_lost(request.out, listed, manifest)
        manifest = assemble.yank(manifest, request.unyank, None)
        manifest = assemble.yank(manifest, request.yank, request.reason)

        ownership.require_our_pages(request.out, pages.tags(manifest))
        files = {wheel.file: path for path, wheel in built.items()}
        _place_wheels(request, manifest, listed, files, before)
        site.write(request.out, {f: _as_released(w, request.mirror) for f, w in manifest.items()})

    for identifier, reason in held.items():
        _warn(f"held back {identifier}: {reason}")
    _warn_of_pure_fallback(manifest, matrix, {wheel.release for wheel in built.values()})
    yanked = sum(wheel.yanked is not None for wheel in manifest.values())
    print(
        f"{request.out}: {len(manifest)} wheels ({len(manifest) - len(before.manifest)} new, "
        f"{yanked} yanked, {len(held)} held back)"
    )


def _to_merge(location: str | None, published: Manifest) -> list[Wheel]:
    wheels = list(previous.read(location).manifest.values()) if location else []
    for wheel in wheels:
        if wheel.lives_in_site and wheel.file not in published:
            raise ReleaseRefused(
                f"{location} lists {wheel.file} with no address of its own.",
                "--merge takes the manifest of a release whose wheels are on another host.",
            )
    return wheels


def _built(builds: Sequence[Path]) -> dict[Path, Wheel]:
    return {
        build / WHEELS / wheel.file: wheel
        for build in builds
        for wheel in site.read(build).values()
        if wheel.lives_in_site
    }


def _current(built: Mapping[Path, Wheel], published: Manifest) -> dict[Path, Wheel]:
    """Without the unreleased wheels that an earlier value of VERSION left in the builds."""
    version, releases = project.version(), {wheel.release for wheel in built.values()}
    if version in releases:
        wanted = {version}
    else:  # The builds of a newer checkout may be released from this one.
        wanted = {release for release in releases if Version(release) > Version(version)}
    kept = {p: w for p, w in built.items() if w.release in wanted or w.file in published}
    if others := ", ".join(sorted({w.release for p, w in built.items() if p not in kept})):
        if not kept:
            raise ReleaseRefused(
                f"The builds hold only wheels of {others}, and VERSION is {version}.",
                "Run `ci/factory build` and `verify` again, or check out that version.",
            )
        _warn(f"left out the unreleased wheels of {others}, since VERSION is {version}")
    for path, wheel in kept.items():
        site.require_intact(wheel, path)
    return kept


def _admit(
    request: Request, matrix: Matrix, published: Manifest, built: Sequence[Wheel]
) -> tuple[Manifest, dict[str, str]]:
    """The published wheels with the built ones that pass, and why each of the others is held."""
    combined = assemble.combine(published, built)
    if not request.mirror:
        unreleased = [w for w in combined.values() if w.file not in published or not w.released]
        assemble.require_one_source(combined, {wheel.release for wheel in unreleased})
    known = {wheel.sha256 for wheel in combined.values()}
    combined = site.with_checks(combined, read_reports(request.report, known))
    manifest, held = assemble.admit(
        published, combined, matrix.waivers, request.base_url, request.hold_back
    )
    return manifest, {combined[file].identifier: reason for file, reason in held.items()}


def _with_nothing_lost(out: Path, listed: Manifest, manifest: Manifest) -> Manifest:
    """`out` may be a live site that is ahead of --previous, or a build folder given by mistake."""
    kept = dict(manifest)
    for file, there in listed.items():
        if file not in manifest or manifest[file].sha256 != there.sha256:
            raise ReleaseRefused(
                f"{out} already holds an index with {file}, which this one would drop or change.",
                f"Pass --previous {out} to build on it, or choose an empty folder for --out.",
            )
        wheel = manifest[file]
        kept[file] = replace(
            assemble.with_later_yank(wheel, there),
            checks=merged(there.checks, wheel.checks),
            uploaded=there.uploaded if there.released else wheel.uploaded,
        )
        if kept[file].yanked != wheel.yanked:
            state = "not yanked" if there.yanked is None else "yanked"
            _warn(f"{file} stays {state}, as in {out}, which is ahead of the previous manifest")
    return kept


def _place_wheels(
    request: Request,
    manifest: Manifest,
    listed: Manifest,
    built: Mapping[str, Path],
    before: previous.Previous,
) -> None:
    """Fill the site's folder of wheels, and the folder to upload from."""
    home = request.out / WHEELS
    in_site = [wheel for wheel in manifest.values() if wheel.lives_in_site or request.mirror]
    ownership.require_no_other_bytes(home, (wheel for wheel in in_site if wheel.file not in listed))
    if request.wheels:
        to_upload = [wheel for wheel in manifest.values() if wheel.file in built]
        ownership.require_no_other_bytes(request.wheels, to_upload)
        for wheel in to_upload:
            site.store(wheel, built[wheel.file], request.wheels)
    for wheel in in_site:
        if wheel.file in built:
            site.store(wheel, built[wheel.file], home)
        elif not site.holds(wheel, home):
            before.fetch(wheel, home)


def _as_released(wheel: Wheel, mirror: bool) -> Wheel:
    """A wheel that was published without a time gets the present one, which is never too early."""
    url = site_url(wheel.file) if mirror else wheel.url
    return replace(wheel, url=url, uploaded=wheel.uploaded or now(), released=True)


def _warn_of_pure_fallback(manifest: Manifest, matrix: Matrix, built: set[str]) -> None:
    universal = {(w.release, w.platform): w for w in manifest.values() if w.tag == UNIVERSAL}
    for (release, kind), pure in universal.items():
        if kind != PURE or pure.yanked is not None:
            continue
        result = f"pip takes the pure wheel of {release} there, which has no kernels"
        for (other, platform), wheel in universal.items():
            if other == release and wheel.yanked is not None:
                _warn(f"the universal wheel for {platform} is yanked: {result}. Yank that too.")
        for cell in matrix.cells:
            if release in built and not cell.torch and (release, cell.platform) not in universal:
                _warn(f"there is no universal wheel for {cell.platform}: {result}.")


def _warn(text: str) -> None:
    print(f"warning: {text}", file=sys.stderr)
