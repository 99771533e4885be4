"""A small podman image made of this machine's own files, for the tests and the rehearsal.

It has what the factory asks of a manylinux image and no more: Python with its standard library
alone, a shell, and a few programs. So whatever a build forgets to mount is missed.
"""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from stylegan_factory.build import container
from stylegan_factory.errors import ToolchainError

_PROGRAMS = "bash cat chown env mkdir mv rm sh tar test true which"
_UNUSED = {"site-packages", "dist-packages", "test", "idlelib", "ensurepip", "lib2to3", "tkinter"}
# Every manylinux image has these. ninja and NVRTC need them, where Python itself may not.
_SYSTEM = ("libdl.so.2", "libpthread.so.0", "librt.so.1", "libstdc++.so.6", "libgcc_s.so.1")

# podman's defaults need limits and cgroups that a machine which is itself a container may lack.
_MODEST_SETTINGS = """\
[containers]
default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
[engine]
runtime = "runc"
"""


@contextmanager
def imported(scratch: Path, extra: Mapping[str, Path] = {}) -> Iterator[tuple[str, dict[str, str]]]:
    """Gives the image's name, and the variables with which podman can run it here.

    `extra` has further files by their paths in the image. The image is removed afterwards. Raises
    ToolchainError, with the reason, where no container can start.
    """
    if not shutil.which("podman"):
        raise ToolchainError("podman is not on PATH.", "Debian: apt-get install podman runc")
    name = f"localhost/stylegan-factory-small:{uuid.uuid4().hex[:12]}"
    archive, settings = scratch / "image.tar", scratch / "containers.conf"
    _write(archive, extra)
    settings.write_text(_MODEST_SETTINGS)
    answer = _podman({}, "import", "--change=ENV PATH=/usr/bin:/bin", str(archive), name)
    archive.unlink()
    if answer.returncode:
        raise ToolchainError(f"podman cannot import an image: {answer.stderr.strip()}")
    try:
        for variables in ({}, {"CONTAINERS_CONF": str(settings)}):
            answer = _podman(variables, "run", "--rm", "--network=none", name, "/bin/true")
            if not answer.returncode:
                yield name, variables
                return
        raise ToolchainError(f"podman cannot start a container: {answer.stderr.strip()}")
    finally:
        _podman(variables, "rmi", "--force", name)


def _podman(variables: Mapping[str, str], *arguments: str) -> subprocess.CompletedProcess[str]:
    command = ["podman", *arguments]
    return subprocess.run(command, env={**os.environ, **variables}, capture_output=True, text=True)


def _write(archive: Path, extra: Mapping[str, Path]) -> None:
    python = Path(sys.executable).resolve()
    standard = Path(sysconfig.get_path("stdlib")).resolve()
    files = {f"/bin/{name}": Path(str(shutil.which(name))) for name in _PROGRAMS.split()}
    files |= {str(path): path for path in (python, *_standard_library(standard))}
    libraries = _libraries(files.values(), standard)
    libc = next(path for path in libraries if path.name == "libc.so.6")
    files |= {str(path): path for path in (*libraries, *map(libc.with_name, _SYSTEM))}
    # cibuildwheel runs its own helpers with cp39, and wants to see a pip that it will not call.
    links = {
        container.PYTHON: python,
        "/opt/python/cp39-cp39/bin/python": python,
        str(PurePosixPath(container.PYTHON).with_name("pip")): Path("/bin/true"),
    }
    with tarfile.open(archive, "w", dereference=True) as tar:
        for name, path in {**files, **extra}.items():
            tar.add(path, name)
        for name, target in links.items():
            link = tarfile.TarInfo(name.lstrip("/"))
            link.type, link.linkname = tarfile.SYMTYPE, str(target)
            tar.addfile(link)
        temporary = tarfile.TarInfo("tmp")
        temporary.type, temporary.mode = tarfile.DIRTYPE, 0o1777
        temporary.mtime = time.time()  # Images made side by side then share no layer to race for.
        tar.addfile(temporary)


def _standard_library(standard: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(standard):
        folders[:] = [name for name in folders if name not in _UNUSED]
        paths = (Path(parent, name) for name in names if not re.search(r"\.opt-\d|\.a$", name))
        yield from filter(Path.is_file, paths)


def _libraries(files: Iterable[Path], standard: Path) -> set[Path]:
    """The shared libraries that the programs and Python's extension modules load."""
    binaries = [path for path in files if path.suffix == ".so" or standard not in path.parents]
    listing = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout
    return {Path(os.path.normpath(path)) for path in re.findall(r"(/\S+) \(0x", listing)}
