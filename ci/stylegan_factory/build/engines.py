"""Where setup.py runs: on this machine, or in a CUDA manylinux container."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from stylegan_factory import project
from stylegan_factory.cell import Cell, version_key
from stylegan_factory.errors import BuildError, MatrixError, ToolchainError
from stylegan_factory.toolchains import download, nvrtc

_BUILD_WHEEL = "import sys, setuptools.build_meta as backend; backend.build_wheel(sys.argv[1])"

# Every cell is built in an x86-64 container, since zig and NVRTC cross-compile.
_PYTHON = "cp312"
_INSTALL = "python -m pip install -q --require-hashes --no-deps -r ci/requirements/build.txt"
_MIRRORS = ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", download.CHANNEL_VARIABLE)


@dataclass(frozen=True)
class Host:
    def build(self, cell: Cell, tree: Path, out: Path, variables: Mapping[str, str]) -> None:
        """Run the setup.py of `tree`, which writes its wheel into `out`."""
        _call([sys.executable, "-c", _BUILD_WHEEL, str(out)], tree, {**os.environ, **variables})


@dataclass(frozen=True)
class Container:
    program: str
    image: str

    def build(self, cell: Cell, tree: Path, out: Path, variables: Mapping[str, str]) -> None:
        passed = {name: os.environ[name] for name in _MIRRORS if name in os.environ}
        passed |= {
            **variables,
            project.CACHE_VARIABLE: str(project.cache_root()),
            project.BUILD_CACHE_VARIABLE: str(project.build_cache()),
            nvrtc.INSTALLED_VARIABLE: "/usr/local/cuda/lib64",
        }
        # The caches keep their paths: zig's own cache depends on them, and the logs name them.
        caches = (project.cache_root() / "toolchains", project.build_cache())
        mounts = {folder: str(folder) for folder in caches}
        for folder in mounts:
            folder.mkdir(parents=True, exist_ok=True)
        try:
            if cell.is_repaired:
                self._cibuildwheel(tree, out, mounts, passed)
            else:  # cibuildwheel builds neither a Windows wheel on Linux nor a pure one.
                script = (
                    f"cd /project && PATH=/opt/python/{_PYTHON}-{_PYTHON}/bin:$PATH && "
                    f"{_INSTALL} && python -c {shlex.quote(_BUILD_WHEEL)} /output"
                )
                self._run(script, mounts | {tree: "/project", out: "/output"}, passed)
        finally:
            # The container writes as root, which would lock the user out of their own cache.
            paths = map(shlex.quote, mounts.values())
            chowns = "".join(f"chown -Rf --reference={path} {path}; " for path in paths)
            self._run(f"{chowns}true", mounts, {})

    def _cibuildwheel(
        self, tree: Path, out: Path, mounts: Mapping[Path, str], passed: Mapping[str, str]
    ) -> None:
        volumes = shlex.join(_volumes(mounts))
        settings = {
            "CIBW_CONTAINER_ENGINE": (
                f"{self.program}; disable_host_mount: true; create_args: {volumes}"
            ),
            "CIBW_MANYLINUX_X86_64_IMAGE": self.image,
            "CIBW_ENVIRONMENT_PASS_LINUX": " ".join(passed),
            "CIBW_BEFORE_BUILD": _INSTALL,
            "CIBW_BUILD_FRONTEND": "pip; args: --no-build-isolation",
            "CIBW_BUILD_VERBOSITY": "1",
            # The factory's pinned auditwheel repairs and audits the wheels of every engine alike.
            "CIBW_REPAIR_WHEEL_COMMAND": "",
            "CIBW_AUDIT_COMMAND": "",
        }
        inherited = {key: text for key, text in os.environ.items() if not key.startswith("CIBW_")}
        arguments = ["--only", f"{_PYTHON}-manylinux_x86_64", "--output-dir", str(out)]
        command = [sys.executable, "-m", "cibuildwheel", *arguments]
        _call(command, tree, {**inherited, **passed, **settings})

    def _run(self, script: str, mounts: Mapping[Path, str], passed: Mapping[str, str]) -> None:
        options = ["--rm", "--platform=linux/amd64", *_volumes(mounts)]
        options += (f"--env={name}" for name in passed)
        command = [self.program, "run", *options, self.image, "/bin/bash", "-c", script]
        _call(command, None, {**os.environ, **passed})


def choose(name: str, cell: Cell, containers: Mapping[str, str]) -> Host | Container:
    """A universal wheel is built in the image of its newest CUDA."""
    if name == "host":
        return Host()
    cuda = max((target.cuda for target in cell.targets), key=version_key, default="")
    for pattern, image in containers.items():
        if fnmatchcase(cuda, pattern):
            return Container(name, image)
    raise MatrixError(
        f"the matrix names no container for {cell.identifier}.",
        'Add `"*": IMAGE` under `containers`, or use --engine host.',
    )


def check(name: str) -> None:
    """Refuse an engine that does not answer, before every cell fails for it in turn."""
    if name == "host":
        return
    remedy = "Or use --engine host, which needs no container and builds the same wheels."
    if not shutil.which(name):
        raise ToolchainError(f"{name} is not on PATH.", f"Install it. {remedy}")
    answer = subprocess.run([name, "version"], capture_output=True, text=True)
    if answer.returncode:
        raise ToolchainError(
            f"{name} does not answer: {answer.stderr.strip()}", f"Start it. {remedy}"
        )


def _volumes(mounts: Mapping[Path, str]) -> list[str]:
    return [f"--volume={outside}:{inside}:z" for outside, inside in mounts.items()]


def _call(command: Sequence[str], folder: Path | None, variables: Mapping[str, str]) -> None:
    print(shlex.join(command), flush=True)
    if status := subprocess.call(command, cwd=folder, env=variables):
        raise BuildError(f"the build ended with status {status}.")
