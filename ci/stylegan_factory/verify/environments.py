"""Cached environments that hold a torch and a Python that fits it, and never our package.

Python comes from conda-forge. torch is conda-forge's CPU build on Linux x86-64 where there is
one, since PyPI's builds there bring gigabytes of CUDA libraries, and PyPI's otherwise.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from stylegan_factory import project, seal
from stylegan_factory.errors import Unavailable
from stylegan_factory.verify import conda, hosts
from stylegan_factory.verify.interpreter import Interpreter, tail

# Tried in this order, so each torch runs on the oldest Python for which PyPI has it.
_PYTHONS = [f"3.{minor}" for minor in range(7, 20)]
_UV_PLATFORMS = {
    "linux_x86_64": "x86_64-manylinux_2_28",
    "linux_aarch64": "aarch64-manylinux_2_28",
    "win_amd64": "x86_64-pc-windows-msvc",
}
# OpenBLAS builds are a fraction of the size of MKL ones, but only later releases have them.
_CPU_BUILDS = ("cpu_generic*", "cpu*")


def cache() -> Path:
    return project.cache_root() / "verify"


def beside(torch: str, platform: str) -> Interpreter:
    """An interpreter with `torch` (a minor, or an exact release), made on first use."""
    hosts.host_for(platform)
    prefix = cache() / f"torch{torch}-{platform}"
    source = prefix / "torch-source"
    cache().mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if damage := seal.damage(prefix, quick=True):
            if (prefix / seal.NAME).exists():
                print(f"warning: {prefix} is damaged: {damage}", file=sys.stderr)
                # Its files are hard links into these caches, so the damage is there too.
                for installer in ("conda", "uv"):
                    shutil.rmtree(cache() / installer, ignore_errors=True)
            print(f"Installing torch {torch} for {platform} in {prefix}", flush=True)
            shutil.rmtree(prefix, ignore_errors=True)
            source.write_text(_create(prefix, torch, platform))
            seal.write(prefix, without={"__pycache__"})  # Python rewrites those as it runs.
    return hosts.interpreter(prefix, platform, source.read_text(), cache())


def _create(prefix: Path, torch: str, platform: str) -> str:
    packages = cache() / "conda"
    # On Python 3.9, torch 1.7 can crash at the exit of any program that has run a backward pass.
    others = ["pip", *["python <3.9"] * (torch.split(".")[:2] == ["1", "7"])]
    for build in _CPU_BUILDS if platform == "linux_x86_64" else ():
        if conda.create(prefix, platform, [f"pytorch {torch}.* {build}", *others], packages):
            return "conda-forge"

    requirement = f"torch=={torch}.*"
    runtime = [] if platform == "win_amd64" else ["libstdcxx-ng"]
    for python in _PYTHONS:
        if _uv(requirement, python, platform, prefix / "unused", "--dry-run") and conda.create(
            prefix, platform, [f"python {python}.*", "pip", *runtime], packages
        ):
            if platform == "win_amd64":
                _install_for_windows(requirement, python, prefix)
            else:
                _uv(requirement, python, platform, prefix / f"lib/python{python}/site-packages")
            return "PyPI"
    shutil.rmtree(prefix, ignore_errors=True)
    raise Unavailable(
        f"No build of torch {torch} for {platform} can be installed from conda-forge or PyPI.",
        "Verify beside your own copy with --python, or waive these cells in matrix.yaml.",
    )


def _uv(requirement: str, python: str, platform: str, target: Path, *options: str) -> bool:
    """Install for any platform's Python without running it. False if there is no such wheel."""
    command = [sys.executable, "-m", "uv", "pip", "install", requirement, *options]
    command += ["--python", sys.executable, "--no-python-downloads", "--only-binary", ":all:"]
    command += ["--python-version", python, "--python-platform", _UV_PLATFORMS[platform]]
    command += ["--target", str(target), "--cache-dir", str(cache() / "uv")]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode and "No solution found" not in done.stderr:
        raise Unavailable(
            f"uv could not fetch {requirement} for {platform} (status {done.returncode}):\n"
            + tail(done.stderr),
            "Check the network and the free disk space, then run the command again.",
        )
    return done.returncode == 0


def _install_for_windows(requirement: str, python: str, prefix: Path) -> None:
    # conda's packages use both `lib` and `Lib`, which are two folders on Linux.
    _merge(prefix / "lib", prefix / "Lib")
    site = prefix / "Lib/site-packages"
    _uv(requirement, python, "win_amd64", site)
    # pip puts a wheel's data, such as MKL's DLLs, in the prefix, and torch looks for it there.
    _merge(site / "Library", prefix / "Library")


def _merge(source: Path, target: Path) -> None:
    if source.exists() and not (target.exists() and source.samefile(target)):
        shutil.copytree(source, target, copy_function=os.replace, dirs_exist_ok=True)
        shutil.rmtree(source)
