"""Attach wheels to a GitHub release."""

import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from github import UnknownObjectException
from github.GitRelease import GitRelease
from github.GitReleaseAsset import GitReleaseAsset
from packaging.version import Version

from stylegan_factory import project, seal
from stylegan_factory.errors import ReleaseRefused, UploadFailed
from stylegan_factory.index import site
from stylegan_factory.index.manifest import MANIFEST, Wheel
from stylegan_factory.publish import description, github
from stylegan_factory.publish.uploads import send_missing

UPLOAD_ATTEMPTS = 4
UPLOADS_PER_HOUR = 499  # GitHub allows 500, and making the release counts as one.


def attach(folder: Path, files: Mapping[Path, Wheel], tag: str, dry_run: bool) -> None:
    """Each wheel goes with its metadata file, which pip looks for beside it."""
    release = _Release(tag)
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

    def __init__(self, tag: str) -> None:
        self.repository, self.tag = github.repository(), tag
        self.notes = description.release_notes(self.repository.html_url)
        self._uploads: deque[float] = deque(maxlen=UPLOADS_PER_HOUR)  # when each one ended
        self._look()

    def upload(self, path: Path) -> None:
        for attempt in range(1, UPLOAD_ATTEMPTS + 1):
            try:
                with github.asking(f"attach {path.name} to {self.tag}"):
                    return self._upload(path)
            except github.Interrupted as error:
                if attempt == UPLOAD_ATTEMPTS:
                    raise
                github.wait(5**attempt, error.cause)
                self._look()

    def _look(self) -> None:
        self.assets: dict[str, GitReleaseAsset] = {}
        self.release: GitRelease | None = None
        with github.asking(f"list the release {self.tag}"), suppress(UnknownObjectException):
            release = self.repository.get_release(self.tag)
            self.assets = {asset.name: asset for asset in release.get_assets()}
            self.release = _for_uploads(release)

    def _upload(self, path: Path) -> None:
        self.release = self.release or _for_uploads(self._create())
        expected = path.name, seal.sha256(path)
        if known := self.assets.get(path.name):
            if _is_whole(known) and (known.name, _sha256(known)) == expected:
                return
            if _is_whole(known) and path.name != MANIFEST:
                raise ReleaseRefused(
                    f"The release {self.tag} has just got a {path.name} with other bytes.",
                    "Let one run publish at a time.",
                )
            known.delete_asset()
        self._keep_to_the_hourly_limit()
        asset = self.release.upload_asset(str(path), content_type="application/octet-stream")
        self._uploads.append(time.monotonic())
        if (asset.name, _sha256(asset)) != expected:
            raise UploadFailed(
                f"GitHub stored {path.name} as {asset.name}, with sha256 {_sha256(asset)}.",
                "The index would link a file that is not there. Delete that one, and try again.",
            )

    def _keep_to_the_hourly_limit(self) -> None:
        is_full = len(self._uploads) == UPLOADS_PER_HOUR
        if is_full and (left := self._uploads[0] + github.HOUR - time.monotonic()) > 0:
            github.wait(left, f"{UPLOADS_PER_HOUR} uploads are all that GitHub allows in an hour.")

    def _create(self) -> GitRelease:
        try:  # For a tag that it lacks, GitHub would make one at the head of the default branch.
            self.repository.get_git_ref(f"tags/{self.tag}").complete()
        except UnknownObjectException:
            raise UploadFailed(
                f"{self.repository.html_url} has no tag {self.tag}, or the token cannot read it.",
                "Push the tag first.",
            ) from None
        prerelease = Version(project.version()).is_prerelease
        return self.repository.create_git_release(
            self.tag, self.tag, self.notes, prerelease=prerelease
        )


def _for_uploads(release: GitRelease) -> GitRelease:
    """Uploads go to another host, for which PyGithub sets a timeout only if it is the client's."""
    host = release.upload_url.partition("/repos/")[0]
    return github.client(host).create_from_raw_data(GitRelease, release.raw_data)


def _is_whole(asset: GitReleaseAsset) -> bool:
    """A cut upload leaves an asset in another state, which blocks its name until it is deleted."""
    return asset.state == "uploaded"


def _sha256(asset: GitReleaseAsset) -> str | None:
    return (asset.digest or "").removeprefix("sha256:") or None
