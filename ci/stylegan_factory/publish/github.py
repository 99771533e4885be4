"""Attach wheels to a GitHub release, through the `gh` program."""

import json
import shutil
import subprocess
from pathlib import Path

from packaging.version import Version

from stylegan_factory import project
from stylegan_factory.errors import UploadFailed
from stylegan_factory.index.manifest import MANIFEST, Wheel
from stylegan_factory.publish.uploads import send_missing


def attach(site: Path, files: dict[Path, Wheel], tag: str, dry_run: bool) -> None:
    """Each wheel goes with its metadata file, which pip looks for beside it."""
    assets = _assets(tag)
    if assets is None and not dry_run:
        early = ["--prerelease"] if Version(project.version()).is_prerelease else []
        _gh("create", tag, "--verify-tag", "--title", tag, "--generate-notes", *early)

    # A cut upload leaves an asset that never became whole, which --clobber replaces.
    present: dict[str, str | None] = {
        asset["name"]: (asset.get("digest") or "").removeprefix("sha256:") or None
        for asset in assets or ()
        if asset["state"] == "uploaded"
    }

    def send(path: Path) -> None:
        _gh("upload", tag, str(path), "--clobber")

    paths = [each for path in files for each in (Path(f"{path}.metadata"), path)]
    send_missing(paths, present, send, f"release {tag}", dry_run)
    if not dry_run:
        send(site / MANIFEST)  # a copy to restore the site from


def _assets(tag: str) -> list[dict[str, str]] | None:
    try:
        return list(json.loads(_gh("view", tag, "--json", "assets"))["assets"])
    except UploadFailed as error:
        if "release not found" in error.cause:
            return None
        raise


def _gh(*arguments: str) -> str:
    if not shutil.which("gh"):
        raise UploadFailed("GitHub's `gh` program is not on PATH.", "Install it and log in.")
    done = subprocess.run(["gh", "release", *arguments], capture_output=True, text=True)
    if done.returncode:
        raise UploadFailed(
            f"`gh release {arguments[0]}` failed: {done.stderr.strip()}",
            "Put that right and repeat the command: it sends only what is missing.",
        )
    return done.stdout
