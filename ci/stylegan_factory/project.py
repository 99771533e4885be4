"""Where the checkout and the factory's caches lie. The launcher imports this before any library."""

import os
from pathlib import Path

from stylegan_factory.errors import MatrixError

ROOT = Path(__file__).resolve().parents[2]
MATRIX = ROOT / "matrix.yaml"
DISTRIBUTION = "stylegan_ops"

# The folder of a wheel that holds the library, the device images and the build info.
BUILT = "stylegan_ops/native/built"

# What the code in a wheel is made from. All wheels of one version must agree in these.
SOURCES = ("csrc", "python", "pyproject.toml", "setup.py")

CACHE_VARIABLE = "STYLEGAN_FACTORY_CACHE"
BUILD_CACHE_VARIABLE = "STYLEGAN_FACTORY_BUILD_CACHE"

# How the factory tells setup.py what to build.
CELL_VARIABLE = "STYLEGAN_FACTORY_CELL"
INDEX_URL_VARIABLE = "STYLEGAN_FACTORY_INDEX_URL"
REPOSITORY_VARIABLE = "STYLEGAN_FACTORY_REPOSITORY"


def version() -> str:
    """The package's version as wheels spell it, without a local part."""
    from packaging.version import Version

    text = (ROOT / "VERSION").read_text(encoding="utf-8-sig", errors="replace").strip()
    try:
        version = Version(text)
    except ValueError:
        version = None
    if version is None or version.local or version.epoch:
        raise MatrixError(
            f"VERSION: {text[:40]!r} is not a version that can be released.",
            "Write it like 0.3.0 or 0.3.0rc1. The factory adds each wheel's `+` part itself.",
        )
    return str(version)


def cache_root() -> Path:
    """The folder of environments and toolchains. It is outside the checkout by default."""
    if chosen := os.environ.get(CACHE_VARIABLE):
        return Path(chosen).resolve()
    caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(caches, "stylegan-factory").resolve()


def build_cache() -> Path:
    """The folder of everything compiled. Deleting it costs compiles but no download."""
    chosen = os.environ.get(BUILD_CACHE_VARIABLE)
    return Path(chosen).resolve() if chosen else cache_root() / "build"
