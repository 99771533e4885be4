"""zig, as a C and C++ compiler for every platform."""

import os
from pathlib import Path

from stylegan_factory import facts
from stylegan_factory.toolchains.download import Toolchain


def toolchain() -> Toolchain:
    return Toolchain(facts.zig(), keep="ziglang/*")


def command(platform: str) -> list[str]:
    """`zig cc` for a platform of the matrix. Run it with `environment()`."""
    zig = toolchain().fetch() / "ziglang" / "zig"
    return [str(zig), "cc", "-target", facts.platforms()[platform].target]


def environment(scratch: Path | None = None) -> dict[str, str]:
    """The variables for zig, without those that would let this machine's files into a build.

    What zig builds for a target on first use, its C runtime, is kept beside it. What it would
    remember of our own sources goes to `scratch`, where one is given.
    """
    shared = f"{toolchain().folder}-cache"
    kept = {name: os.environ[name] for name in ("PATH", "HOME", "TMPDIR") if name in os.environ}
    return kept | {"ZIG_GLOBAL_CACHE_DIR": shared, "ZIG_LOCAL_CACHE_DIR": str(scratch or shared)}
