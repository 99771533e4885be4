"""The index as it is published now, which every release starts from."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import requests

from stylegan_factory.index import site
from stylegan_factory.index.errors import BadManifest
from stylegan_factory.index.manifest import MANIFEST, WHEELS, Manifest, Wheel, loads

TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Previous:
    root: str  # the site's address or folder
    manifest: Manifest

    def fetch(self, wheel: Wheel, folder: Path) -> None:
        """Bring a published wheel into `folder`, checked against its hash."""
        if wheel.lives_in_site and not is_url(self.root):
            site.store(wheel, Path(self.root, WHEELS, wheel.file), folder)
            return
        url = f"{self.root}/{wheel.url}" if wheel.lives_in_site else wheel.url
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, wheel.file)
            try:
                with requests.get(url, stream=True, timeout=TIMEOUT_SECONDS) as response:
                    response.raise_for_status()
                    with path.open("wb") as file:
                        file.writelines(response.iter_content(1 << 20))
            except requests.RequestException as error:
                raise BadManifest(
                    f"The published wheel {url} cannot be fetched: {error}",
                    "The new site has to hold it. Try again when its host answers.",
                ) from error
            site.require_intact(wheel, path, url)
            site.store(wheel, path, folder)


def is_url(text: str) -> bool:
    return urlsplit(text).scheme in ("http", "https")


def read(location: str, first_release: bool) -> Previous:
    """Read the manifest of a site, given the site's address or folder, or the manifest's own.

    `first_release` excuses only a manifest that is certainly absent. Were it to excuse a host that
    is down, a forgotten flag would one day drop every earlier wheel from the index.
    """
    root, name = location.rstrip("/"), MANIFEST
    if root.endswith(".json"):
        root, name = (
            root.rsplit("/", 1) if is_url(root) else (str(Path(root).parent), Path(root).name)
        )
    source = f"{root}/{name}"
    try:
        text = _get(source)
    except (OSError, requests.RequestException) as error:
        raise BadManifest(
            f"The previous manifest, {source}, cannot be read: {error}",
            "Try again when it can, or name a copy with --previous.",
        ) from error
    if text is not None:
        return Previous(root, loads(text, source))
    if first_release:
        return Previous(root, {})
    raise BadManifest(
        f"There is no previous manifest at {source}, and without it earlier wheels would be lost.",
        "Correct index-url in matrix.yaml or --previous. If nothing was ever released, "
        "pass --first-release.",
    )


def _get(source: str) -> bytes | None:
    if "<" in source:  # the placeholder that stands for an index not hosted yet
        return None
    if not is_url(source):
        return Path(source).read_bytes() if Path(source).exists() else None
    response = requests.get(source, headers={"Cache-Control": "no-cache"}, timeout=TIMEOUT_SECONDS)
    if response.status_code == requests.codes.not_found:
        return None
    response.raise_for_status()
    return response.content
