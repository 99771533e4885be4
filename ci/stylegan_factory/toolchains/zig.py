"""zig, as a C and C++ compiler for every platform."""

import os
import shlex
import subprocess
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from stylegan_factory import facts, project, store
from stylegan_factory.errors import BuildError
from stylegan_factory.toolchains.download import Toolchain


def toolchain() -> Toolchain:
    return Toolchain(facts.zig(), keep="ziglang/*")


def runtimes() -> Path:
    """Where zig keeps each platform's C runtime, which it takes minutes to build on first use."""
    return project.cache_root() / "runtimes"


def cc(platform: str, arguments: Sequence[str], folder: Path) -> None:
    """Run `zig cc` for a platform of the matrix in a scratch folder. It has been fetched."""
    zig = toolchain().folder / "ziglang" / "zig"
    command = [str(zig), "cc", "-target", facts.platforms()[platform].target, *arguments]
    own = folder.absolute() / ".zig"
    links = "-c" not in arguments
    runtime = runtimes() / f"{toolchain().folder.name}-{platform}" if links else own
    # Other variables would let this machine's files into a build.
    variables = {
        name: os.environ[name] for name in ("PATH", "HOME", "TMPDIR") if name in os.environ
    }
    variables |= {"ZIG_GLOBAL_CACHE_DIR": str(runtime), "ZIG_LOCAL_CACHE_DIR": str(own)}
    with store.lent(runtime) if links else nullcontext():
        status = subprocess.call(command, cwd=folder, env=variables)
    if status:
        raise BuildError(f"zig ended with status {status}: {shlex.join(command)}")
