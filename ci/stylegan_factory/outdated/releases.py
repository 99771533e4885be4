"""Which torch builds and NVRTC releases exist, by their package indexes."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import pypi_simple
import requests
from packaging.utils import InvalidWheelFilename, parse_wheel_filename
from packaging.version import Version
from pypi_simple import DistributionPackage, PyPISimple

from stylegan_factory import facts
from stylegan_factory.cell import version_key
from stylegan_factory.errors import ToolchainError

TIMEOUT_SECONDS = 60
MACHINES = ("x86_64", "aarch64")

Builds = dict[str, set[str]]  # For each torch minor, its CUDA versions.

_CUDA_REQUIREMENT = re.compile(
    r"^Requires-Dist: (?:nvidia-cuda-nvrtc|cuda-toolkit)[^=\n]*==\s*(\d+\.\d+)", re.MULTILINE
)


def torch_builds(index: str) -> Builds:
    """From an index whose versions name their CUDA, as in 2.8.0+cu129."""
    builds: Builds = defaultdict(set)
    with _reading(index) as client:
        for version, _ in _wheels(client, "torch"):
            if cuda := re.fullmatch(r"cu(\d+)(\d)", version.local or ""):
                builds[_minor(version)].add(f"{cuda[1]}.{cuda[2]}")
    if not builds:
        raise ToolchainError(
            f"{index} has no torch with a version such as 2.8.0+cu129.",
            "Give --torch-index the address of PyTorch's own index, or leave it out.",
        )
    return dict(builds)


def default_torch_builds(index: str | None, oldest: str) -> Builds:
    """From PyPI, where only a Linux wheel's requirements tell its CUDA, and only since 1.13."""
    builds: Builds = {}
    with _reading(index) as client:
        latest = {
            _minor(version): wheel
            for version, wheel in _wheels(client, "torch")
            if _is_for(wheel, "x86_64") and version.release >= version_key(oldest)
        }
        for minor, wheel in latest.items():
            builds[minor] = set()
            with suppress(pypi_simple.NoMetadataError):  # A mirror may not keep it.
                text = client.get_package_metadata(wheel, verify=False, timeout=TIMEOUT_SECONDS)
                builds[minor].update(_CUDA_REQUIREMENT.findall(text))
    return builds


def nvrtc(index: str | None) -> dict[str, facts.Pin]:
    """For each CUDA version, its newest NVRTC in the PyPI projects that the pins come from."""
    pins = (release.nvrtc for release in facts.cudas().values())
    newest = {}
    with _reading(index) as client:
        for name in sorted({pin.name for pin in pins if pin and pin.build is None}):
            hashes: dict[Version, dict[str, str]] = defaultdict(dict)
            for version, wheel in _wheels(client, name):
                for machine in MACHINES:
                    if _is_for(wheel, machine) and "sha256" in wheel.digests:
                        hashes[version][machine] = wheel.digests["sha256"]
            for version, sha256 in hashes.items():
                if "x86_64" in sha256:
                    newest[_minor(version)] = facts.Pin(name, str(version), sha256)
    return newest


@contextmanager
def _reading(index: str | None) -> Iterator[PyPISimple]:
    with PyPISimple(index or pypi_simple.PYPI_SIMPLE_ENDPOINT) as client:
        try:
            yield client
        except (
            requests.RequestException,
            pypi_simple.NoSuchProjectError,
            pypi_simple.UnsupportedRepoVersionError,
            ValueError,
        ) as error:
            raise ToolchainError(
                f"the index {client.endpoint} cannot be read: {error}",
                "Check its address and the network, then run the command again.",
            ) from None


def _wheels(client: PyPISimple, name: str) -> list[tuple[Version, DistributionPackage]]:
    """A project's wheels, oldest first, without pre-releases and yanked ones."""
    wheels = []
    for package in client.get_project_page(name, timeout=TIMEOUT_SECONDS).packages:
        try:
            version = parse_wheel_filename(package.filename)[1]
        except InvalidWheelFilename:
            continue
        if not package.is_yanked and not version.is_prerelease:
            wheels.append((version, package))
    if not wheels:
        raise ValueError(f"it lists no wheel of {name}")
    return sorted(wheels, key=lambda pair: pair[0])


def _is_for(wheel: DistributionPackage, machine: str) -> bool:
    return "linux" in wheel.filename and wheel.filename.endswith(f"_{machine}.whl")


def _minor(version: Version) -> str:
    return f"{version.major}.{version.minor}"
