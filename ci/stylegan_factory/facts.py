"""What data/ says of CUDA releases, GPUs, platforms and torch's builds."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

# It keeps every scalar as text, so 12.10 is not 12.1.
LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


@dataclass(frozen=True)
class Pin:
    """One package of a registry. Only conda packages have a `build`."""

    name: str
    version: str
    sha256: Mapping[str, str]  # By the build machine's kind, such as x86_64.
    build: str | None = None


@dataclass(frozen=True)
class Cuda:
    version: str
    sms: tuple[str, ...]  # Such as "86" and "90a".
    nvrtc: Pin | None


@dataclass(frozen=True)
class Platform:
    target: str
    library: str
    link: tuple[str, ...]
    imports: tuple[str, ...]
    default_sms: tuple[str, ...]
    drivers: Mapping[str, str]  # By CUDA major, the oldest that loads its cubins.


@dataclass(frozen=True)
class TorchBuild:
    torch: str
    cuda: str


@cache
def _read(name: str) -> Any:
    return yaml.load((Path(__file__).parent / "data" / name).read_bytes(), LOADER)


def _pin(entry: Any) -> Pin:
    if "conda" in entry:
        return Pin(entry["conda"], entry["version"], entry["sha256"], entry["build"])
    return Pin(entry["pypi"], entry["version"], entry["sha256"])


@cache
def cudas() -> Mapping[str, Cuda]:
    """Every known CUDA release, oldest first."""
    return {
        version: Cuda(
            version, tuple(it["sm"].split()), _pin(it["nvrtc"]) if "nvrtc" in it else None
        )
        for version, it in _read("cuda.yaml").items()
    }


@cache
def platforms() -> Mapping[str, Platform]:
    """Every platform that has a host library."""
    return {
        name: Platform(
            it["target"],
            it["library"],
            tuple(it["link"].split()),
            tuple(it["imports"].split()),
            tuple(it["default-sm"].split()),
            it["driver"],
        )
        for name, it in _read("platforms.yaml")["platforms"].items()
    }


def gpu_names() -> Mapping[str, str]:
    return dict(_read("gpus.yaml"))


def cards(machine: str) -> list[tuple[int, str, list[str]]]:
    """Each sm, with a short name for its cards, and the name of each."""
    rows = _read("cards.yaml")[machine].items()
    return [(int(sm), it.get("family", it["cards"][0]), it["cards"]) for sm, it in rows]


def torch_builds() -> list[TorchBuild]:
    rows = _read("torch.yaml")["builds"].items()
    return [TorchBuild(torch, cuda) for cuda, torches in rows for torch in torches.split()]


def oldest_sms() -> Mapping[TorchBuild, int]:
    rows = _read("torch.yaml")["oldest-sm"]
    return {TorchBuild(it["torch"], it["cuda"]): int(it["sm"]) for it in rows}


def zig() -> Pin:
    return _pin(_read("platforms.yaml")["zig"])
