"""Fetch a pinned package with its registry's own client, check it, and keep the needed files."""

import os
import platform
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import IO

from stylegan_factory import project, seal, store
from stylegan_factory.errors import ToolchainError
from stylegan_factory.facts import Pin

CHANNEL_VARIABLE = "STYLEGAN_FACTORY_CONDA_CHANNEL"
_RETRY = "Check the network and the free disk space, then run the command again."


@dataclass(frozen=True)
class Toolchain:
    """The files of a pinned package whose paths match `keep`."""

    pin: Pin
    keep: str

    def __str__(self) -> str:
        return f"{self.pin.name} {self.pin.version}"

    @property
    def sha256(self) -> str:
        machine = platform.machine()
        if sys.platform != "linux" or machine not in self.pin.sha256:
            raise ToolchainError(
                f"{self} is not pinned for {sys.platform} on {machine}.",
                "Build on Linux x86-64, which builds every platform's wheels.",
            )
        return self.pin.sha256[machine]

    @property
    def folder(self) -> Path:
        name = f"{self.pin.name}-{self.pin.version}-{self.sha256[:12]}"
        return project.cache_root() / "toolchains" / name

    def fetch(self) -> Path:
        """The toolchain's folder, downloaded first if the cache lacks it whole."""
        store.produce(self.folder, self.unpack)
        return self.folder

    def unpack(self, result: Path, scratch: Path) -> None:
        conda = self.pin.build is not None
        archive = self._from_conda(scratch) if conda else self._from_pypi(scratch)
        if (found := seal.sha256(archive)) != self.sha256:
            raise ToolchainError(
                f"{archive.name} has the hash {found}, but {self.sha256} is pinned.",
                "A cut download does this: run the command again. If it lasts, check the mirror.",
            )
        for name, mode, content in _conda_files(archive) if conda else _wheel_files(archive):
            if fnmatch(name, self.keep):
                path = result / name
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("wb") as file:
                    shutil.copyfileobj(content, file)
                path.chmod(0o755 if mode & 0o100 else 0o644)

    def _from_pypi(self, scratch: Path) -> Path:
        """Through pip, so that the user's mirror, proxy and certificates apply."""
        pins = scratch / "pins.txt"
        pins.write_text(f"{self.pin.name}=={self.pin.version} --hash=sha256:{self.sha256}\n")
        options = ["--no-deps", "--only-binary=:all:", "--no-cache-dir", "--progress-bar=off"]
        command = [sys.executable, "-m", "pip", "download", *options, "-r", pins.name]
        if subprocess.call(command, cwd=scratch, env=os.environ | {"TMPDIR": str(scratch)}):
            raise ToolchainError(f"pip could not download {self}.", _RETRY)
        return next(scratch.glob("*.whl"))

    def _from_conda(self, scratch: Path) -> Path:
        import asyncio

        from rattler import Channel
        from rattler.networking import Client
        from rattler.package_streaming import download_to_path

        channel = Channel(os.environ.get(CHANNEL_VARIABLE) or "conda-forge").base_url.rstrip("/")
        subdir = "linux-" + platform.machine().replace("x86_64", "64")
        archive = scratch / f"{self.pin.name}-{self.pin.version}-{self.pin.build}.conda"
        address = f"{channel}/{subdir}/{archive.name}"
        try:
            asyncio.run(download_to_path(Client.default_client(), address, archive))
        except Exception as error:  # rattler's errors share no narrower base.
            raise ToolchainError(
                f"{archive.name} could not be downloaded: {error}", _RETRY
            ) from None
        return archive


def _wheel_files(archive: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    with zipfile.ZipFile(archive) as wheel:
        for member in wheel.infolist():
            if not member.is_dir():
                with wheel.open(member) as content:
                    yield member.filename, member.external_attr >> 16, content


def _conda_files(archive: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    from conda_package_streaming.package_streaming import stream_conda_component

    with archive.open("rb") as file:
        for tar, member in stream_conda_component(archive, file):
            if member.isfile():
                yield member.name, member.mode, tar.extractfile(member)
