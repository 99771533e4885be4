"""Render the pages of an index from its manifest.

pip sorts local versions as text and takes the greatest, so a page links the wheels of one tag
only. The front page is the universal wheels' page.
"""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

import jinja2
from packaging.version import Version

from stylegan_factory import facts
from stylegan_factory.index import cards, offers
from stylegan_factory.index.manifest import PROJECT, UNIVERSAL, Manifest

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


@dataclass(frozen=True)
class Page:
    tag: str
    path: str  # in the site
    template: str
    title: str  # It never changes, since the factory knows its own pages by it.


def tags(manifest: Manifest) -> set[str]:
    return {UNIVERSAL, *(wheel.tag for wheel in manifest.values())}


def of(tags: Iterable[str]) -> list[Page]:
    """Each tag has a page for people and `pip install -f`, and a PEP 503 index of two pages."""
    pages = []
    for tag in sorted(tags):
        title = f"{PROJECT}: {tag}"
        if tag == UNIVERSAL:
            folder = ""
            pages.append(Page(tag, "index.html", "front.html", f"{PROJECT} wheels"))
        else:
            folder = f"{tag}/"
            pages.append(Page(tag, f"{folder}index.html", "tag.html", title))
        pages += (
            Page(tag, f"{folder}simple/index.html", "projects.html", f"Simple index: {tag}"),
            Page(tag, f"{folder}simple/{PROJECT}/index.html", "simple.html", title),
        )
    return pages


def render(manifest: Manifest) -> dict[str, str]:
    """Every page, by its path in the site."""
    wheels = sorted(manifest.values(), key=lambda w: (Version(w.release), w.file), reverse=True)
    repository = next((wheel.repository for wheel in wheels if wheel.repository), None)
    shared = {
        "project": PROJECT,
        "docs": repository and f"{repository}/blob/HEAD/docs",
        "systems": offers.SYSTEMS,
        "torch_builds": list(map(asdict, facts.torch_builds())),
        "families": {system: list(map(asdict, cards.of(system))) for system in offers.SYSTEMS},
        "offers": list(map(asdict, offers.of(wheels))),
    }
    return {
        page.path: _TEMPLATES.get_template(page.template).render(
            shared,
            page=page,
            wheels=[wheel for wheel in wheels if wheel.tag == page.tag],
            root="../" * page.path.count("/"),
        )
        for page in of(tags(manifest))
    }
