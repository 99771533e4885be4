"""What the factory may change in an output folder: what it wrote there, and has not released."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from stylegan_factory import seal
from stylegan_factory.errors import ReleaseRefused
from stylegan_factory.index import gate, pages
from stylegan_factory.index.manifest import Manifest, Wheel

_HEAD_BYTES = 1024  # Each of our pages has its title within these.


def our_pages(out: Path, tags: Iterable[str]) -> list[Path]:
    """The pages of these tags that lie in `out` and are the factory's."""
    return [out / page.path for page in pages.of(tags) if _is_ours(out, page)]


def require_our_pages(out: Path, tags: Iterable[str]) -> None:
    """Refuse to write the pages of these tags over anything else."""
    for page in pages.of(tags):
        if os.path.lexists(out / page.path) and not _is_ours(out, page):
            raise ReleaseRefused(
                f"{out / page.path} is not a page of this index, and would be overwritten.",
                "Move it away, or choose another folder for --out.",
            )


def require_no_other_bytes(folder: Path, wheels: Iterable[Wheel]) -> None:
    for wheel in wheels:
        path = folder / wheel.file
        if path.exists() and seal.sha256(path) != wheel.sha256:
            raise ReleaseRefused(
                f"{path} is already there with other bytes, and would be overwritten.",
                "If it was published, raise VERSION. If not, delete it or choose another folder.",
            )


def require_unreleased(out: Path, listed: Manifest, replaced: Sequence[str] = ()) -> None:
    """`build` replaces files and skips the gate, so it must stay out of a released site."""
    remedy = (
        f"Build into another folder, and add that with `ci/factory index FOLDER --out {out} "
        f"--previous {out}`."
    )
    for wheel in listed.values():
        if wheel.released or wheel.waiver or wheel.yanked is not None or not wheel.lives_in_site:
            raise ReleaseRefused(f"{out} is a released site: `index` wrote it.", remedy)

    # A manifest without times marks no release, but each released wheel has passed the gate.
    unmarked = {file: wheel for file, wheel in listed.items() if wheel.uploaded is None}
    at_risk = [file for file in replaced if file in unmarked]
    if at_risk and not any(gate.objection(w, unmarked.values()) for w in unmarked.values()):
        raise ReleaseRefused(
            f"{out} may be a released site, and this build would replace {at_risk[0]}.",
            f"{remedy} If nothing in it was published, delete it and build again.",
        )


def _is_ours(out: Path, page: pages.Page) -> bool:
    """The title names the page's place in its site, so a site in a subfolder is told apart."""
    path = out / page.path
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return f"<title>{page.title}</title>".encode() in file.read(_HEAD_BYTES)
