"""Versions and platforms as people type them."""

import re

from stylegan_factory import facts
from stylegan_factory.cell import version_key
from stylegan_factory.matrix.document import Node, suggest

OLDEST_TORCH = "1.6"
CUDA_DATA = "ci/stylegan_factory/data/cuda.yaml"

_FLAGS = re.ASCII | re.IGNORECASE
_TORCH = re.compile(r"(?:v|torch=*)?(\d\d?)\.(\d\d?)(?:\.(?:\d[\w.]*|x))?(?:\+(\w+))?", _FLAGS)
_CUDA = re.compile(r"(?:v|cu|cuda)?[-_]?(?:(\d\d?)\.(\d\d?)(?:\.\d+)?|(\d\d)(\d))", _FLAGS)


def torch(node: Node) -> tuple[str, Node | None]:
    """The minor of `1.12`, `1.12.1` or `1.12.1+cu116`, and the CUDA that the last form names."""
    match = _TORCH.fullmatch(node.text())
    if not match:
        raise node.error(f"`{node.text()}` is not a torch version.", "Write it like 1.12 or 2.0.")
    minor = f"{int(match[1])}.{int(match[2])}"
    if version_key(minor) < version_key(OLDEST_TORCH):
        raise node.error(
            f"torch {minor} is older than {OLDEST_TORCH}, the oldest that the package runs on.",
            f"If a tool dropped a zero, write {minor}0.",
        )
    build = match[3] and match[3].lower().startswith("cu")
    return minor, Node(match[3], node.where) if build else None


def cuda(node: Node) -> str:
    """The release that `11.6`, `11.6.2` or `cu116` names."""
    match = _CUDA.fullmatch(node.text())
    if not match:
        raise node.error(f"`{node.text()}` is not a CUDA version.", "Write it like 11.6 or cu116.")
    version = f"{int(match[1] or match[3])}.{int(match[2] or match[4])}"
    if version not in facts.cudas():
        raise unpinned(node, version)
    return version


def unpinned(node: Node, version: str) -> Exception:
    pinned = [release.version for release in facts.cudas().values() if release.nvrtc]
    if version_key(version) < version_key(pinned[0]):
        return node.error(
            f"CUDA {version} cannot be built with: its NVRTC writes no cubins.",
            f"Use CUDA {pinned[0]} or newer. Such a wheel also runs beside an older CUDA's torch.",
        )
    return node.error(
        f"no compiler is pinned for CUDA {version}.",
        f"Use one of {', '.join(pinned)}, or pin it in {CUDA_DATA}.",
    )


def platform(node: Node) -> str:
    name = node.text().lower().replace("-", "_")
    if name not in facts.platforms():
        raise node.error(f"unknown platform `{node.text()}`.", suggest(name, facts.platforms()))
    return name


def url(node: Node, schemes: str = "https?|file") -> str:
    if not re.fullmatch(f"({schemes})://[!-~]+", node.text()):
        raise node.error(f"`{node.text()}` is not a URL.", "Write it like https://example.org/whl.")
    return node.text().rstrip("/")
