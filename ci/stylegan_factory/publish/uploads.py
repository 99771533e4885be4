"""What every upload shares: send only released files, and only those that the host lacks."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from stylegan_factory import project, seal
from stylegan_factory.cell import PURE
from stylegan_factory.errors import ReleaseRefused
from stylegan_factory.index import assemble, gate, site
from stylegan_factory.index.manifest import WHEELS, Wheel


def released(folder: Path, wheels: Path | None) -> dict[Path, Wheel]:
    """The site's wheels of this checkout's version that lie here, in the order to send them.

    Yanked ones are among them. The pure wheel is last: while it is the only one on a host, pip
    takes it everywhere.
    """
    manifest, home = site.read(folder), wheels or folder / WHEELS
    assemble.require_one_source(manifest, {project.version()})
    current = [w for w in manifest.values() if w.release == project.version()]
    found = {
        home / wheel.file: wheel
        for wheel in sorted(current, key=lambda wheel: wheel.platform == PURE)
        if (home / wheel.file).exists()
    }
    if not found:
        raise ReleaseRefused(
            f"{home} holds no wheel of version {project.version()} that {folder} lists.",
            "Name the folders that `ci/factory index` wrote: its --out, and its --wheels if any.",
        )
    for path, wheel in found.items():
        site.require_intact(wheel, path)
        is_excused = wheel.waiver or wheel.yanked is not None
        if not is_excused and (reason := gate.objection(wheel, manifest.values())):
            raise ReleaseRefused(
                f"{wheel.identifier} is not fit to release: {reason}.",
                "Run `ci/factory verify` and `ci/factory index`, and publish what that writes.",
            )
    return found


def send_missing(
    paths: Sequence[Path],
    present: Mapping[str, str | None],
    send: Callable[[Path], None],
    host: str,
    dry_run: bool,
) -> None:
    """`present` has the sha256 of each file on the host. A conflict stops the first upload."""
    for path in paths:
        if path.name in present and present[path.name] != seal.sha256(path):
            raise ReleaseRefused(
                f"{host} already has a {path.name} with other bytes "
                f"(sha256 {present[path.name] or 'not given'}).",
                "A published name never changes its content. Raise the version.",
            )
    missing = [path for path in paths if path.name not in present]
    for path in missing:
        print(f"{'would send' if dry_run else 'sending'} {path.name}", flush=True)
        if not dry_run:
            send(path)
    verb = "to send" if dry_run else "sent"
    print(f"{host}: {len(missing)} {verb}, {len(paths) - len(missing)} already there")
