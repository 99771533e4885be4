"""Render the pages of an index from its manifest.

pip sorts local versions as text and takes the greatest, so a page links the wheels of one tag
only. The front page is the universal wheels' page.
"""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2
from packaging.version import Version

from stylegan_factory.index.manifest import PROJECT, UNIVERSAL, Manifest, Wheel

SIMPLE_PROJECT = f"simple/{PROJECT}/index.html"
FILES = ("index.html", "simple/index.html", SIMPLE_PROJECT)

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def render(manifest: Manifest) -> dict[str, str]:
    """Every page, by its path in the site."""
    by_tag: dict[str, list[Wheel]] = defaultdict(list, {UNIVERSAL: []})
    for wheel in sorted(manifest.values(), key=_newest_first, reverse=True):
        by_tag[wheel.tag].append(wheel)

    files = {}
    for tag, wheels in by_tag.items():
        folder = "" if tag == UNIVERSAL else f"{tag}/"
        front = "front.html" if tag == UNIVERSAL else "links.html"
        for name, template in zip(FILES, (front, "projects.html", "links.html"), strict=True):
            files[folder + name] = _TEMPLATES.get_template(template).render(
                project=PROJECT,
                tag=tag,
                wheels=wheels,
                root="../" * (folder + name).count("/"),
                cells=_cells(manifest.values()) if template == "front.html" else None,
            )
    return files


def _newest_first(wheel: Wheel) -> tuple[Version, str]:
    return Version(wheel.release), wheel.file


def _cells(wheels: Iterable[Wheel]) -> list[dict[str, Any]]:
    """For each cell, the wheel that pip would take. It carries no link to the file."""

    def preference(wheel: Wheel) -> tuple[bool, Version]:
        version = Version(wheel.release)
        return not version.is_prerelease, version

    def order(wheel: Wheel) -> tuple[bool, Version, Version, int, str]:
        torch, cuda = (Version(text or "0") for text in (wheel.torch, wheel.cuda))
        return wheel.tag == UNIVERSAL, torch, cuda, -len(wheel.tag), wheel.platform

    live = sorted((wheel for wheel in wheels if wheel.yanked is None), key=preference)
    chosen = {wheel.identifier: wheel for wheel in live}
    return [
        {
            "tag": wheel.tag,
            "platform": wheel.platform,
            "torch": wheel.torch,
            "cuda": wheel.cuda,
            "version": wheel.version,
            "size": wheel.size,
            "images": wheel.images,
            "verified": _verified(wheel),
        }
        for wheel in sorted(chosen.values(), key=order, reverse=True)
    ]


def _verified(wheel: Wheel) -> list[str]:
    lines = [check.summary() for check in wheel.checks] or ["Audit only: this file was never run"]
    return lines + ([f"Waived: {wheel.waiver}"] if wheel.waiver else [])
