"""What describes a release: its links, its page on PyPI, and its notes on GitHub.

Those texts are shown away from the repository, and for ever: so no link may be relative, and
nothing may say that the package is not there yet.
"""

import posixpath
import re

from packaging.version import Version

from stylegan_factory import project
from stylegan_factory.errors import ReleaseRefused

CHANGELOG = "CHANGELOG.md"

_PARAGRAPH = re.compile(
    r"(?:.+\n)+(?:(?<=:\n)\n```(?s:.*?)```\n)?\n*"
)  # with a block that it opens
_UNRELEASED = re.compile(r"not\s+on\s+PyPI")
_INDEX_URL = re.compile(r"(https://)?<index-url>")
_RELATIVE_LINK = re.compile(
    r"(?P<code>```.*?```|`[^`\n]*`)"  # Matched only so that it is passed over.
    r"|(?P<image>!?)\[(?P<text>[^\]]*)\]\((?![a-z]+:|#)(?P<path>[^)\s]+)\)",
    re.DOTALL,
)


def project_urls(index_url: str, repository: str | None) -> dict[str, str]:
    """The package's `[project.urls]`. The placeholder for an index gives none."""
    urls = {} if "<" in index_url else {"Homepage": f"{index_url}/"}
    if repository:
        urls["Repository"] = repository
        urls["Changelog"] = f"{repository}/blob/HEAD/{CHANGELOG}"
        urls["Issues"] = f"{repository}/issues"
    return urls


def for_pypi(readme: str, repository: str | None, index_url: str, version: str) -> str:
    text = readme.replace("\r\n", "\n")
    text = _PARAGRAPH.sub(lambda found: "" if _UNRELEASED.search(found[0]) else found[0], text)
    return _with_absolute_links(_INDEX_URL.sub(lambda _: index_url, text), repository, version)


def release_notes(repository: str | None) -> str:
    """This version's section of the changelog. A pre-release may take that of its final version."""
    version, path = project.version(), project.ROOT / CHANGELOG
    text = path.read_text(encoding="utf-8-sig") if path.exists() else ""
    for name in (version, Version(version).base_version):
        section = re.search(rf"(?ms)^## {re.escape(name)}(?: [^\n]*)?$(.*?)(?=^## |\Z)", text)
        if section and section[1].strip():
            return _with_absolute_links(section[1].strip(), repository, version)
    raise ReleaseRefused(
        f"{CHANGELOG} says nothing of {version}.",
        f"Add a section headed `## {version}`: it becomes the release's description.",
    )


def _with_absolute_links(text: str, repository: str | None, version: str) -> str:
    """Links lead to the files at the version's tag. With no repository named, they become text."""

    def absolute(link: re.Match[str]) -> str:
        if link["code"]:
            return link["code"]
        if not repository:
            return link["text"]
        view = "raw" if link["image"] else "blob"
        url = f"{repository}/{view}/v{version}/{posixpath.normpath(link['path'])}"
        return f"{link['image']}[{link['text']}]({url})"

    return _RELATIVE_LINK.sub(absolute, text)
