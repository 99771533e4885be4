"""Create a conda-forge prefix for any platform.

py-rattler's threads can crash an interpreter that is shutting down, so the work is done in a
child process, which leaves without shutting down.
"""

import asyncio
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from stylegan_factory.errors import Unavailable
from stylegan_factory.verify.interpreter import tail

SUBDIRS = {"linux_x86_64": "linux-64", "linux_aarch64": "linux-aarch64", "win_amd64": "win-64"}

# What the solver is told of the target system. No `__cuda`, so it never picks a CUDA build.
_LINUX = {"__unix": "0", "__linux": "5.4", "__glibc": "2.28"}
_WINDOWS = {"__win": "10"}
_NO_SOLUTION = 3


def create(prefix: Path, platform: str, specs: Sequence[str], cache: Path) -> bool:
    """Install `specs` into `prefix`. False if conda-forge has no such packages."""
    done = subprocess.run(
        [sys.executable, "-m", __name__, str(prefix), SUBDIRS[platform], str(cache), *specs],
        env={**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])},
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode not in (0, _NO_SOLUTION):
        raise Unavailable(
            f"conda-forge could not supply {', '.join(specs)} for {platform}:\n{tail(done.stderr)}",
            "Check the network and the free disk space, then run the command again.",
        )
    return done.returncode == 0


async def _create(prefix: str, subdir: str, cache: Path, specs: Sequence[str]) -> int:
    import rattler
    from rattler.exceptions import SolverError

    system = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in (_WINDOWS if subdir.startswith("win") else _LINUX).items()
    ]
    try:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=cache / "repodata"),
            platforms=[rattler.Subdir(subdir), rattler.Subdir("noarch")],
            virtual_packages=system,
        )
    except SolverError:
        return _NO_SOLUTION
    await rattler.install(
        records,
        prefix,
        cache_dir=cache / "packages",
        platform=rattler.Subdir(subdir),
        show_progress=False,
    )
    return 0


if __name__ == "__main__":
    os._exit(asyncio.run(_create(sys.argv[1], sys.argv[2], Path(sys.argv[3]), sys.argv[4:])))
