"""Work out the next manifest from the published one. Nothing here touches a file."""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import replace
from urllib.parse import quote

from stylegan_factory.errors import ReleaseRefused
from stylegan_factory.index import gate
from stylegan_factory.index.checks import merged
from stylegan_factory.index.manifest import UNIVERSAL, Manifest, Wheel, now, select


def combine(published: Manifest, others: Iterable[Wheel]) -> Manifest:
    """Both together. A published wheel keeps its address, and learns what its copy knows."""
    manifest = dict(published)
    for wheel in others:
        known = manifest.setdefault(wheel.file, wheel)
        if known.sha256 != wheel.sha256:
            where = "is already published" if wheel.file in published else "is in two builds"
            raise ReleaseRefused(
                f"{wheel.file} {where} with other bytes (sha256 {known.sha256}, "
                f"now {wheel.sha256}).",
                "A published name never changes its content: lock files hold the hash. "
                "Raise the version, or leave this wheel out.",
            )
        manifest[wheel.file] = replace(
            with_later_yank(known, wheel), checks=merged(known.checks, wheel.checks)
        )
    return manifest


def with_later_yank(wheel: Wheel, copy: Wheel) -> Wheel:
    """`wheel`, yanked or not as it was last decided. If the order is unknown, a yank wins."""
    later = max(wheel, copy, key=lambda each: (each.yank_revision, each.yanked is not None))
    return replace(wheel, yanked=later.yanked, yank_revision=later.yank_revision)


def require_one_source(manifest: Manifest, releases: Container[str]) -> None:
    """Each of these releases must come from one state of the code."""
    by_release: dict[str, dict[str | None, list[str]]] = defaultdict(lambda: defaultdict(list))
    for wheel in manifest.values():
        if wheel.release in releases:
            by_release[wheel.release][wheel.source].append(wheel.identifier)
    for release, by_source in by_release.items():
        if len(by_source) > 1:
            lines = [
                f"source {source or 'not recorded'}: {', '.join(cells[:4])}"
                + (f" and {len(cells) - 4} more" if len(cells) > 4 else "")
                for source, cells in by_source.items()
            ]
            raise ReleaseRefused(
                "\n    ".join([f"The wheels of {release} come from different code:", *lines]),
                "Build them all again from one checkout. If some are published, build the others "
                "from the release's tag, or raise VERSION.",
            )


def admit(
    published: Manifest,
    combined: Manifest,
    waivers: Mapping[str, str],
    base_url: str | None,
    hold_back: bool,
) -> tuple[Manifest, dict[str, str]]:
    """Keep the new wheels that pass the gate, at their final address. Also gives those held."""
    new = [wheel for file, wheel in combined.items() if file not in published]
    released, held = gate.judge(new, combined.values(), waivers)
    # Without its platform's universal wheel, pip would quietly take the pure one.
    universal = any(combined[file].tag == UNIVERSAL for file in held)
    if held and (universal or not hold_back):
        lines = [f"{combined[file].identifier}: {reason}" for file, reason in held.items()]
        raise ReleaseRefused(
            "\n    ".join([f"{len(held)} of the wheels did not pass `verify`:", *lines]),
            "Run `ci/factory verify`, or add them to `waivers` in matrix.yaml. "
            + ("A universal wheel cannot be held back." if universal else "")
            + ("" if universal else "--hold-back releases the others."),
        )
    manifest = {file: combined[file] for file in published}
    for wheel in released:
        url = f"{base_url.rstrip('/')}/{quote(wheel.file)}" if base_url else wheel.url
        manifest[wheel.file] = replace(wheel, url=url, uploaded=now())
    return manifest, held


def yank(manifest: Manifest, patterns: Sequence[str], reason: str | None) -> Manifest:
    """Mark the matching wheels as yanked, or with no reason, as not yanked."""
    chosen = select(list(manifest.values()), patterns) if patterns else []
    return manifest | {
        wheel.file: replace(wheel, yanked=reason, yank_revision=wheel.yank_revision + 1)
        for wheel in chosen
    }
