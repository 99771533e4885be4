"""Attach wheels to a GitHub release."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from packaging.version import Version

from stylegan_factory import project, seal
from stylegan_factory.errors import ReleaseRefused, UploadFailed
from stylegan_factory.index import site
from stylegan_factory.index.manifest import MANIFEST, Wheel
from stylegan_factory.publish.github import GitHub, Interrupted, wait
from stylegan_factory.publish.uploads import send_missing

UPLOAD_ATTEMPTS = 4


def attach(folder: Path, files: Mapping[Path, Wheel], tag: str, dry_run: bool) -> None:
    """Each wheel goes with its metadata file, which pip looks for beside it."""
    release = _Release(GitHub(), tag)
    present = {name: _sha256(asset) for name, asset in release.assets.items() if _is_whole(asset)}
    paths = [each for path in files for each in (Path(f"{path}.metadata"), path)]
    _require_no_dead_link(folder, tag, {*present, *(path.name for path in paths)})
    send_missing(paths, present, release.upload, f"release {tag}", dry_run)
    if not dry_run:
        release.upload(folder / MANIFEST)  # Last: the Pages workflow links whatever this lists.


def _require_no_dead_link(folder: Path, tag: str, names: set[str]) -> None:
    for wheel in site.read(folder).values():
        is_here = wheel.url.split("/")[-2] == tag
        if is_here and not {wheel.file, f"{wheel.file}.metadata"} <= names:
            raise ReleaseRefused(
                f"{folder} links {wheel.file} to the release {tag}, which would not have it.",
                "Run `ci/factory index` again with the build that holds it, and with --wheels.",
            )


class _Release:
    """It is created by the first upload, if need be."""

    def __init__(self, github: GitHub, tag: str) -> None:
        self.github, self.tag = github, tag
        self._look()

    def upload(self, path: Path) -> None:
        for attempt in range(1, UPLOAD_ATTEMPTS + 1):
            try:
                return self._upload(path)
            except Interrupted as error:
                if attempt == UPLOAD_ATTEMPTS:
                    raise
                wait(5**attempt, error.cause)
                self._look()

    def _look(self) -> None:
        self.fields = self.github.get(f"{self.github.url}/releases/tags/{self.tag}")
        assets = self.github.each(self.fields["assets_url"]) if self.fields else ()
        self.assets = {asset["name"]: asset for asset in assets}

    def _upload(self, path: Path) -> None:
        self.fields = self.fields or self._create()
        expected = path.name, seal.sha256(path)
        if known := self.assets.get(path.name):
            if _is_whole(known) and (known["name"], _sha256(known)) == expected:
                return
            if _is_whole(known) and path.name != MANIFEST:
                raise ReleaseRefused(
                    f"The release {self.tag} has just got a {path.name} with other bytes.",
                    "Let one run publish at a time.",
                )
            self.github.write("DELETE", known["url"])
        asset = self.github.write(
            "POST",
            self.fields["upload_url"].partition("{")[0],
            params={"name": path.name},
            headers={"Content-Type": "application/octet-stream"},
            data=path.read_bytes(),
        )
        if (asset["name"], _sha256(asset)) != expected:
            raise UploadFailed(
                f"GitHub stored {path.name} as {asset['name']}, with sha256 {_sha256(asset)}.",
                "The index would link a file that is not there. Delete that one, and try again.",
            )

    def _create(self) -> Any:
        # For a tag that it lacks, GitHub would make one at the head of the default branch.
        if self.github.get(f"{self.github.url}/git/ref/tags/{self.tag}") is None:
            raise UploadFailed(
                f"{self.github.url} has no tag {self.tag}, or the token cannot read it.",
                "Push the tag first.",
            )
        fields = {
            "tag_name": self.tag,
            "name": self.tag,
            "generate_release_notes": True,
            "prerelease": Version(project.version()).is_prerelease,
        }
        return self.github.write("POST", f"{self.github.url}/releases", json=fields)


def _is_whole(asset: Mapping[str, Any]) -> bool:
    """A cut upload leaves an asset in another state, which blocks its name until it is deleted."""
    return bool(asset["state"] == "uploaded")


def _sha256(asset: Mapping[str, Any]) -> str | None:
    return (asset.get("digest") or "").removeprefix("sha256:") or None
