"""Upload to PyPI, or to a repository like it, with twine.

twine's `--skip-existing` works for PyPI alone and compares no bytes, so the repository's own
index is asked what it has.
"""

import os
import subprocess
import sys
from collections.abc import Sequence
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

import requests

from stylegan_factory.errors import ReleaseRefused, UploadFailed
from stylegan_factory.index.manifest import PROJECT, UNIVERSAL, Wheel, select
from stylegan_factory.index.reading import MOST_SECONDS as TIMEOUT_SECONDS
from stylegan_factory.publish.uploads import send_missing

# The hosts that refuse local versions, and the index of each.
_PYPI_INDEXES = {
    "upload.pypi.org": "https://pypi.org/simple",
    "test.pypi.org": "https://test.pypi.org/simple",
}


def publish(
    files: dict[Path, Wheel], url: str, index_url: str | None, only: Sequence[str], dry_run: bool
) -> None:
    host = urlsplit(url).hostname or url
    wheels = list(files.values())
    chosen = select(wheels, only) if only else [w for w in wheels if w.tag == UNIVERSAL]
    local = [wheel.file for wheel in chosen if wheel.tag != UNIVERSAL]
    if local and host in _PYPI_INDEXES:
        raise ReleaseRefused(
            f"PyPI takes no wheel with a local version, such as {local[0]}.",
            "Drop --only, or name your own repository with --repository-url.",
        )

    def send(path: Path) -> None:
        twine = [sys.executable, "-m", "twine", "upload", "--disable-progress-bar"]
        if not sys.stdin.isatty():
            twine.append("--non-interactive")
        if subprocess.call([*twine, "--repository-url", url, str(path)]):
            raise UploadFailed(
                f"twine could not upload {path.name} (see above).",
                "Put that right and repeat the command: it sends only what is missing.",
            )

    index = index_url or _PYPI_INDEXES.get(host, f"{url.rstrip('/')}/simple")
    paths = [path for path, wheel in files.items() if wheel in chosen]
    send_missing(paths, _present(index) if paths else {}, send, host, dry_run)


def _present(index: str) -> dict[str, str | None]:
    page = f"{index.rstrip('/')}/{PROJECT}/"
    try:
        response = _get(page, None)
        if response.status_code in (401, 403) and "TWINE_PASSWORD" in os.environ:
            user = os.environ.get("TWINE_USERNAME", "__token__")
            response = _get(page, (user, os.environ["TWINE_PASSWORD"]))
        # pypiserver redirects to PyPI for a project that it lacks, so no redirect is followed.
        if response.status_code == 404 or _leaves_host(response):
            return {}
        if response.status_code != 200:
            raise requests.HTTPError(f"status {response.status_code}")
    except requests.RequestException as error:
        raise UploadFailed(
            f"Cannot learn from {page} what the repository already has: {error}",
            "Check that it is up, or give its PEP 503 index with --index-url.",
        ) from error
    links = _Links()
    links.feed(response.text)
    return links.hashes


def _get(page: str, auth: tuple[str, str] | None) -> requests.Response:
    return requests.get(page, auth=auth, allow_redirects=False, timeout=TIMEOUT_SECONDS)


def _leaves_host(response: requests.Response) -> bool:
    target = urlsplit(response.headers.get("Location", "")).netloc
    return response.is_redirect and target not in ("", urlsplit(response.url).netloc)


class _Links(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.hashes: dict[str, str | None] = {}

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a":
            link = urlsplit(dict(attrs).get("href") or "")
            algorithm, _, digest = link.fragment.partition("=")
            name = unquote(link.path.rpartition("/")[2])
            self.hashes[name] = digest if algorithm == "sha256" else None
