"""Build the stand-in driver for a wheel's platform, so that its launch path runs with no GPU."""

import hashlib
import subprocess
from pathlib import Path

from filelock import FileLock

from stylegan_factory.errors import BuildError
from stylegan_factory.toolchains import zig
from stylegan_factory.verify.check import STAND_IN
from stylegan_factory.verify.environments import cache
from stylegan_factory.verify.interpreter import host_platform, tail

SOURCE = STAND_IN / "driver.c"


def library(platform: str) -> Path | None:
    """The driver, under the real one's name. None on a machine where the factory cannot build."""
    if host_platform() != "linux_x86_64":
        return None
    windows = platform == "win_amd64"
    folder = cache() / "stand-in" / platform / hashlib.sha256(SOURCE.read_bytes()).hexdigest()[:16]
    path = folder / ("nvcuda.dll" if windows else "libcuda.so.1")
    (folder / "partial").mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not path.exists():
            partial = folder / "partial" / path.name
            options = ["-O2", "-shared", *([] if windows else [f"-Wl,-soname,{path.name}"])]
            done = subprocess.run(
                [*zig.command(platform), *options, str(SOURCE), "-o", str(partial)],
                env=zig.environment(),
                capture_output=True,
                text=True,
            )
            if done.returncode:
                raise BuildError(f"{SOURCE} did not compile for {platform}:\n{tail(done.stderr)}")
            partial.replace(path)
    return path
