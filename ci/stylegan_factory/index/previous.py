"""The index as it is published now, which every release starts from."""

import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from urllib.request import url2pathname

from stylegan_factory.errors import BadManifest
from stylegan_factory.index import reading, site
from stylegan_factory.index.manifest import MANIFEST, PROJECT, Manifest, Wheel, loads
from stylegan_factory.matrix.load import PLACEHOLDER_URL

WHEEL_SECONDS = 600


@dataclass(frozen=True)
class Previous:
    root: str | Path  # the site's address or folder
    manifest: Manifest

    def fetch(self, wheel: Wheel, folder: Path) -> None:
        """Bring a published wheel into `folder`, checked against its hash."""
        if wheel.lives_in_site and isinstance(self.root, Path):
            site.store(wheel, self.root / url2pathname(wheel.url), folder)
            return
        url = f"{self.root}/{wheel.url}" if wheel.lives_in_site else wheel.url
        try:
            content = reading.from_url(url, wheel.size, WHEEL_SECONDS)
        except OSError as error:
            raise BadManifest(
                f"The published wheel {url} cannot be fetched: {error}",
                "The new site has to hold it. Try again when its host answers.",
            ) from error
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, wheel.file)
            path.write_bytes(content)
            site.require_intact(wheel, path, url)
            site.store(wheel, path, folder)


def read(location: str, first_release: bool = False) -> Previous:
    """Read the manifest of a site, given the site's address or folder, or the manifest's own.

    `first_release` excuses only a site that is certainly absent. Were it to excuse a host that is
    down, or an address that is nearly right, it would one day drop every earlier wheel.
    """
    root, name = _locate(location)
    source = f"{root}/{name}"
    try:
        text = _get(root, name)
        has_pages = text is None and _get(root, f"simple/{PROJECT}/index.html") is not None
    except (OSError, ValueError) as error:
        raise BadManifest(
            f"The previous manifest, {source}, cannot be read: {error}",
            "Check the address and try again, or name a copy with --previous.",
        ) from error
    if text is not None:
        return Previous(root, loads(text, source))
    if has_pages:
        raise BadManifest(
            f"{root} has pages of {PROJECT}, but there is no {source}.",
            "Name the site's front page, or a release's copy of the manifest, with --previous.",
        )
    if not first_release:
        raise BadManifest(
            f"There is no manifest at {source}, and without it earlier wheels would be lost.",
            "Correct index-url in matrix.yaml or --previous. If nothing was ever released, "
            "pass --first-release.",
        )
    return Previous(root, {})


def _locate(location: str) -> tuple[str | Path, str]:
    """The site, and the name of its manifest."""
    location = location.removesuffix("index.html").rstrip("/")
    if re.fullmatch(r"(?i)https?://[^\s#?]+", location):
        if location.endswith(".json"):
            root, name = location.rsplit("/", 1)
            return root, name
        return location, MANIFEST
    if found := re.fullmatch(r"(?i)file:(//(localhost)?)?(?P<path>/(?!/).*)", location):
        path = Path(url2pathname(found["path"]))
    elif Path(location).exists() or not _looks_like_address(location):
        path = Path(location)
    else:
        raise BadManifest(
            f"{location!r} is neither a folder that exists nor the address of a site.",
            "An address starts with https://, http:// or file:///, and has no ? or #.",
        )
    return (path.parent, path.name) if path.suffix == ".json" else (path, MANIFEST)


def _looks_like_address(location: str) -> bool:
    """Such as `owner.github.io/name`, `localhost:8000` or `s3://bucket`."""
    first = location.strip().lstrip("/" if location.startswith("//") else "").partition("/")[0]
    is_host = re.fullmatch(r"localhost|[\w-]+(\.[\w-]+)+|.{2,}:.*", first)
    return bool(is_host) and not Path(first).exists()


def _get(root: str | Path, name: str) -> bytes | None:
    """None if the file is certainly absent."""
    if root == PLACEHOLDER_URL:
        return None
    try:
        if isinstance(root, Path):
            return reading.from_file(root / name)
        return reading.from_url(f"{root}/{name}")
    except FileNotFoundError as error:
        if isinstance(error, reading.NotFound) and error.redirected:
            raise
        return None
