"""Run a conda prefix's Python on this machine, through an emulator if it is for another."""

import os
import shutil
import subprocess
from pathlib import Path

from filelock import FileLock

from stylegan_factory.errors import Unavailable
from stylegan_factory.verify.interpreter import Interpreter, host_platform

AARCH64_LIBC = Path(os.environ.get("QEMU_LD_PREFIX", "/usr/aarch64-linux-gnu"))

# No prompt for Mono or Gecko, no menu entries, no debugger window, and Microsoft's C runtime.
_WINE_OVERRIDES = "mscoree=;mshtml=;winemenubuilder.exe=;winedbg.exe=;ucrtbase=n,b"
_WINE_IDLE_SECONDS = 15


def interpreter(prefix: Path, platform: str, torch_source: str, cache: Path) -> Interpreter:
    host = host_for(platform)
    if platform != "win_amd64":
        launcher = _qemu(prefix) if host == "qemu-user" else ()
        return Interpreter(prefix / "bin/python", platform, torch_source, host, launcher)

    python, folders = prefix / "python.exe", (prefix, prefix / "Library/bin")
    if host == "native":
        system = Path(os.environ["SYSTEMROOT"], "System32")
        path = os.pathsep.join(map(str, (*folders, system)))
        return Interpreter(python, platform, torch_source, variables={"PATH": path})

    variables = {
        "PATH": os.environ["PATH"],  # for Wine's own scripts; Windows programs do not see it
        "WINEPREFIX": str(cache / "wine"),
        "WINEDLLOVERRIDES": _WINE_OVERRIDES,
        "WINEDEBUG": "-all",
        "KMP_AFFINITY": "disabled",
    }
    wine = Interpreter(python, platform, torch_source, host, ("wine",), variables)
    _start_wine(cache / "wine", variables)
    variables["WINEPATH"] = ";".join(wine.path(folder) for folder in folders)
    return wine


def host_for(platform: str) -> str:
    """How `platform` runs here. Raises if it cannot, so ask before any download."""
    here = host_platform()
    if platform == here:
        return "native"
    if (here, platform) == ("linux_x86_64", "win_amd64"):
        if not shutil.which("wine"):
            raise Unavailable(
                "Windows wheels are verified under Wine, which is not on PATH.",
                "Install it (Debian: apt-get install wine wine64).",
            )
        return "wine"
    if (here, platform) == ("linux_x86_64", "linux_aarch64"):
        if not shutil.which("qemu-aarch64") or not AARCH64_LIBC.is_dir():
            raise Unavailable(
                f"aarch64 wheels need qemu-aarch64 on PATH and a C library in {AARCH64_LIBC}.",
                "Install them (Debian: apt-get install qemu-user libc6-arm64-cross).",
            )
        return "qemu-user"
    raise Unavailable(
        f"Wheels for {platform} cannot run on {here}.",
        f"Verify them on {platform} or on linux_x86_64, or leave them out with --only.",
    )


def _qemu(prefix: Path) -> tuple[str, ...]:
    qemu = str(shutil.which("qemu-aarch64"))
    libraries = f"LD_LIBRARY_PATH={prefix / 'lib'}"
    return qemu, "-cpu", "neoverse-n1", "-L", str(AARCH64_LIBC), "-E", libraries


def _start_wine(prefix: Path, variables: dict[str, str]) -> None:
    """Start Wine's services detached: they would otherwise hold the first caller's pipes open."""

    def quietly(*command: str) -> int:
        null = subprocess.DEVNULL
        environment = {**os.environ, **variables}
        return subprocess.call(command, env=environment, stdin=null, stdout=null, stderr=null)

    prefix.mkdir(parents=True, exist_ok=True)
    with FileLock(prefix.with_suffix(".lock")):
        quietly("wineserver", f"-p{_WINE_IDLE_SECONDS}")  # fails harmlessly if one is running
        if status := quietly("wine", "winecfg", "-v", "win10"):
            raise Unavailable(
                f"Wine could not start in {prefix} (exit status {status}).",
                "Check that 64-bit Wine is installed, delete that folder, and try again.",
            )
