"""Run setup.py in a container that has no network, and gets all that it needs through mounts.

The image supplies a Python of the factory's own minor version, so the factory's environment serves
there as it is. Every cell is built on x86-64, since zig and NVRTC cross-compile.
"""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from stylegan_factory import project
from stylegan_factory.builder import Builder
from stylegan_factory.cell import Cell
from stylegan_factory.compile import ninja
from stylegan_factory.errors import BuildError, ToolchainError
from stylegan_factory.toolchains import nvrtc, zig

BUILD_WHEEL = "import sys, setuptools.build_meta as backend; backend.build_wheel(sys.argv[1])"
LABEL = "stylegan-factory"  # Every container of ours has it, with a value for each build.

_PYTHON_TAG = f"cp{sys.version_info.major}{sys.version_info.minor}"
PYTHON = f"/opt/python/{_PYTHON_TAG}-{_PYTHON_TAG}/bin/python"
_PLATFORM = "--platform=linux/amd64"
_OR_HOST = "Or use --engine host, which needs no container and builds the same wheels."

# It waits for a line, or for the end of its input, which means that the build was killed. In that
# case a container may still be starting, so it looks a second time.
_SWEEPER = """
engine=$1 label=$2; shift 2
sweep() {
    for id in $($engine ps --all --quiet --filter "label=$label"); do $engine rm --force $id; done
}
read -r line || { sweep; sleep 2; }
sweep
"$@"
"""


class Container:
    def __init__(self, engine: str, image: str) -> None:
        """Pull the image if it is missing, and refuse what would fail every cell in turn."""
        self.engine = engine
        self._require_engine()
        self.image_id, digest = self._pulled(image)
        self.builder = Builder(engine, image, self.image_id, digest)
        self._require_python(image)

    def build(self, cell: Cell, tree: Path, out: Path, variables: Mapping[str, str]) -> None:
        """Run the setup.py of `tree`, which writes its wheel into `out`. Both lie in the cache."""
        packages = Path(sysconfig.get_path("purelib"))
        inside = {
            **variables,
            "PYTHONPATH": str(packages),
            ninja.PROGRAM_VARIABLE: ninja.program(),
            nvrtc.INSTALLED_VARIABLE: "/usr/local/cuda/lib64",
            project.CACHE_VARIABLE: str(project.cache_root()),
            project.BUILD_CACHE_VARIABLE: str(project.build_cache()),
        }
        toolchains = project.cache_root() / "toolchains"
        written = (project.build_cache(), zig.runtimes())
        for folder in (toolchains, *written):
            folder.mkdir(parents=True, exist_ok=True)
        # Each keeps its path: zig's cache depends on that, and the logs name them.
        options = _mounts((packages, Path(ninja.program()), toolchains), "ro,z")
        options += _mounts(written, "z")
        options += (f"--env={name}={text}" for name, text in inside.items())
        with self._leaving_nothing(written) as label:
            options += (f"--label={label}", "--network=none", "--stop-timeout=0")
            if cell.is_repaired:
                self._cibuildwheel(tree, out, options, variables)
            else:  # cibuildwheel builds neither a Windows wheel on Linux nor a pure one.
                command = [PYTHON, "-c", BUILD_WHEEL, str(out)]
                _call(self._run([*options, f"--workdir={tree}"], command), tree, os.environ)

    def _cibuildwheel(
        self, tree: Path, out: Path, options: Sequence[str], variables: Mapping[str, str]
    ) -> None:
        settings = {
            "CIBW_CONTAINER_ENGINE": (
                f"{self.engine}; disable_host_mount: true; create_args: {shlex.join(options)}"
            ),
            "CIBW_MANYLINUX_X86_64_IMAGE": self.image_id,
            "CIBW_BUILD_FRONTEND": "build; args: --no-isolation --skip-dependency-check",
            "CIBW_DEPENDENCY_VERSIONS": "latest",  # It installs nothing, so it needs no pins.
            # The factory's pinned auditwheel repairs and audits the wheels of every engine alike.
            "CIBW_REPAIR_WHEEL_COMMAND": "",
            "CIBW_AUDIT_COMMAND": "",
        }
        inherited = {key: text for key, text in os.environ.items() if not key.startswith("CIBW_")}
        arguments = ["--only", f"{_PYTHON_TAG}-manylinux_x86_64", "--output-dir", str(out)]
        command = [sys.executable, "-m", "cibuildwheel", *arguments]
        _call(command, tree, {**inherited, **variables, **settings})

    @contextmanager
    def _leaving_nothing(self, written: Sequence[Path]) -> Iterator[str]:
        """Gives a label. When the block ends, even by a kill, the containers that have it go.

        A container may write as root, so what it wrote then goes to each folder's owner.
        """
        label = f"{LABEL}={uuid.uuid4()}"
        last = []
        if owned := [folder for folder in written if folder.stat().st_uid != 0]:
            script = 'for folder; do chown -Rf --reference="$folder" "$folder"; done'
            options = [*_mounts(owned, "z"), "--network=none"]
            last = self._run(options, ["/bin/bash", "-c", script, "chown", *map(str, owned)])
        command = ["sh", "-c", _SWEEPER, "sweeper", self.engine, label, *last]
        sweeper = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
        try:
            yield label
        finally:
            sweeper.communicate(b"\n")

    def _run(self, options: Sequence[str], command: Sequence[str]) -> list[str]:
        return [self.engine, "run", "--rm", _PLATFORM, *options, self.image_id, *command]

    def _require_engine(self) -> None:
        if not shutil.which(self.engine):
            raise ToolchainError(f"{self.engine} is not on PATH.", f"Install it. {_OR_HOST}")
        if (answer := _ask([self.engine, "version"])).returncode:
            cause = f"{self.engine} does not answer: {answer.stderr.strip()}"
            raise ToolchainError(cause, f"Start it. {_OR_HOST}")

    def _pulled(self, image: str) -> tuple[str, str | None]:
        """The image's ID, from which containers start, and its digest if a registry gave it one."""
        wanted = "--format={{.Id}}{{range .RepoDigests}} {{.}}{{end}}"
        inspect = [self.engine, "image", "inspect", wanted, image]
        if (answer := _ask(inspect)).returncode:
            print(f"Pulling {image}", flush=True)
            subprocess.call([self.engine, "pull", _PLATFORM, image])
            answer = _ask(inspect)
        if answer.returncode:
            raise ToolchainError(
                f"{self.engine} could not pull {image}.",
                f"Check its name under `containers`, the network and the disk. {_OR_HOST}",
            )
        image_id, *digests = answer.stdout.split()
        return "sha256:" + image_id.removeprefix("sha256:"), min(digests, default=None)

    def _require_python(self, image: str) -> None:
        if (answer := _ask(self._run(["--network=none"], [PYTHON, "-V"]))).returncode:
            raise ToolchainError(
                f"{self.engine} cannot run {PYTHON} in {image}: {answer.stderr.strip()}",
                f"The image must have the Python version that runs the factory. {_OR_HOST}",
            )


def _mounts(paths: Sequence[Path], mode: str) -> list[str]:
    return [f"--volume={path}:{path}:{mode}" for path in paths]


def _ask(command: Sequence[str]) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, errors="replace")


def _call(command: Sequence[str], folder: Path, variables: Mapping[str, str]) -> None:
    print(shlex.join(command), flush=True)
    if status := subprocess.call(command, cwd=folder, env=variables):
        raise BuildError(f"the container's build ended with status {status}.")
