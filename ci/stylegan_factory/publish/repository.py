"""Upload to PyPI, or to a repository like it, with twine.

twine's `--skip-existing` works for PyPI alone and compares no bytes, so the repository's own
index is asked what it has.
"""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import urlsplit

import pypi_simple
import requests

from stylegan_factory import project
from stylegan_factory.cell import PURE
from stylegan_factory.errors import ReleaseRefused, UploadFailed
from stylegan_factory.index.manifest import PROJECT, UNIVERSAL, Manifest, Wheel, select
from stylegan_factory.matrix.load import Matrix
from stylegan_factory.publish.uploads import send_missing

TIMEOUT_SECONDS = 60

Files = dict[str, pypi_simple.DistributionPackage]  # what a repository has, by name

# The hosts that refuse local versions, and the index of each.
_PYPI_INDEXES = {
    "upload.pypi.org": "https://pypi.org/simple",
    "test.pypi.org": "https://test.pypi.org/simple",
}


def native_wheels(matrix: Matrix, manifest: Manifest) -> dict[str, bool]:
    """The names of this version's universal wheels with kernels, and whether each is yanked."""
    planned = [c.wheel_name for c in matrix.cells if c.tag == UNIVERSAL and c.platform != PURE]
    return dict.fromkeys(planned, False) | {
        wheel.file: wheel.yanked is not None
        for wheel in manifest.values()
        if wheel.version == project.version() and wheel.platform != PURE
    }


def publish(
    files: Mapping[Path, Wheel],
    native: Mapping[str, bool],
    url: str,
    index_url: str | None,
    only: Sequence[str],
    dry_run: bool,
) -> None:
    host = urlsplit(url).hostname or url
    wheels = [wheel for wheel in files.values() if wheel.yanked is None]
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
    present = _present(index) if paths else {}
    if any(wheel.platform == PURE and wheel.file not in present for wheel in chosen):
        _require_kernels(native, {wheel.file for wheel in chosen}, present)
    hashes = {name: file.digests.get("sha256") for name, file in present.items()}
    send_missing(paths, hashes, send, host, dry_run)


def _require_kernels(native: Mapping[str, bool], chosen: set[str], present: Files) -> None:
    """Where a platform's own wheel is missing or yanked, pip takes the pure one without a word."""
    lacking = []
    for name, is_yanked in native.items():
        if is_yanked or (name in present and present[name].is_yanked):
            lacking.append(f"{name} is yanked")
        elif name not in chosen and name not in present:
            lacking.append(f"{name} is missing")
    if lacking:
        raise ReleaseRefused(
            "\n    ".join(["With the pure wheel, pip would give no kernels where", *lacking]),
            "Release every universal wheel of the matrix together. If one was yanked, raise "
            "VERSION, or yank the pure wheel too.",
        )


def _present(index: str) -> Files:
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
        packages = pypi_simple.ProjectPage.from_response(response, PROJECT).packages
    except (
        requests.RequestException,
        ValueError,
        pypi_simple.UnsupportedRepoVersionError,
    ) as error:
        raise UploadFailed(
            f"Cannot learn from {page} what the repository already has: {error}",
            "Check that it is up, or give its PEP 503 index with --index-url.",
        ) from error
    return {package.filename: package for package in packages}


def _get(page: str, auth: tuple[str, str] | None) -> requests.Response:
    return requests.get(page, auth=auth, allow_redirects=False, timeout=TIMEOUT_SECONDS)


def _leaves_host(response: requests.Response) -> bool:
    target = urlsplit(response.headers.get("Location", "")).netloc
    return response.is_redirect and target not in ("", urlsplit(response.url).netloc)
