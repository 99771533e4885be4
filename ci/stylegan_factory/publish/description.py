"""The package's page on PyPI, made from README.md.

PyPI shows the text away from the repository, and for ever: so no link may be relative, and nothing
may say that the package is not there yet.
"""

import posixpath
import re
import tomllib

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


def repository_url(pyproject: str) -> str | None:
    """`Repository` under `[project.urls]`."""
    url = tomllib.loads(pyproject).get("project", {}).get("urls", {}).get("Repository")
    return str(url).rstrip("/") if url else None


def for_pypi(readme: str, pyproject: str, index_url: str, version: str) -> str:
    """Links lead to the files at the version's tag. With no repository named, they become text."""
    repository = repository_url(pyproject)

    def absolute(link: re.Match[str]) -> str:
        if link["code"]:
            return link["code"]
        if not repository:
            return link["text"]
        view = "raw" if link["image"] else "blob"
        url = f"{repository}/{view}/v{version}/{posixpath.normpath(link['path'])}"
        return f"{link['image']}[{link['text']}]({url})"

    text = readme.replace("\r\n", "\n")
    text = _PARAGRAPH.sub(lambda found: "" if _UNRELEASED.search(found[0]) else found[0], text)
    text = _INDEX_URL.sub(lambda _: index_url, text)
    return _RELATIVE_LINK.sub(absolute, text)
