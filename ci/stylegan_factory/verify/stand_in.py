"""Build the stand-in driver for a wheel's platform, so that its launch path runs with no GPU."""

from pathlib import Path

from stylegan_factory import store
from stylegan_factory.toolchains import zig
from stylegan_factory.verify.check import STAND_IN
from stylegan_factory.verify.environments import cache
from stylegan_factory.verify.interpreter import host_platform

SOURCE = STAND_IN / "driver.c"


def library(platform: str) -> Path | None:
    """The driver, under the real one's name. None on a machine where the factory cannot build."""
    if host_platform() != "linux_x86_64":
        return None
    windows = platform == "win_amd64"
    name = "nvcuda.dll" if windows else "libcuda.so.1"

    def make(result: Path, scratch: Path) -> None:
        zig.toolchain().fetch()
        options = ["-O2", "-shared", *([] if windows else [f"-Wl,-soname,{name}"])]
        zig.cc(platform, [*options, str(SOURCE), "-o", name], scratch)
        (scratch / name).rename(result / name)

    cached = cache() / "stand-in" / f"{platform}-{store.digest(SOURCE.read_bytes())}"
    store.produce(cached, make)
    return cached / name
