"""A copy of the project with tiny kernels, in which the real factory builds in seconds."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from stylegan_factory import project

TINY = Path(__file__).parent / "tiny"
ONE_CELL = ("--torch", "2.0", "--cuda", "11.8", "--arch", "8.0")
ONE_WHEEL = "*+pt20cu118-*"

# Both kinds of cubin, an `a` target of each kind, and PTX.
MATRIX = """
index-url: https://wheels.example.org/ops
torch: {2.0: 11.8}
arch: 8.0 8.6+PTX
platform: [linux_x86_64, win_amd64]
universal:
  linux_x86_64: {11.8: 8.0, 12.8: 9.0a 10.0 12.0a 12.0+PTX}
  linux_aarch64: {11.8: 8.0}
  any: {}
containers:
  "*": example.org/manylinux:cuda
"""


class Checkout:
    """It has its own build cache, and shares the toolchains with every other build."""

    def __init__(self, folder):
        self.root = folder / "checkout"
        self.cache = folder / "build-cache"
        self.out = folder / "dist"
        shutil.copytree(TINY, self.root)
        for name in ("setup.py", "pyproject.toml", "MANIFEST.in", "VERSION", "LICENSE"):
            shutil.copy(project.ROOT / name, self.root)
        for name in ("ci/requirements", "ci/stylegan_factory"):
            shutil.copytree(project.ROOT / name, self.root / name)
        shutil.copy(project.ROOT / "ci/factory", self.root / "ci")
        (self.root / "matrix.yaml").write_text(MATRIX)
        self.environment = os.environ | {project.BUILD_CACHE_VARIABLE: str(self.cache)}
        for name in ("PYTHONPATH", "TORCH_CUDA_ARCH_LIST"):
            self.environment.pop(name, None)

    def start(self, *arguments, wrapper=(), **options):
        command = [sys.executable, self.root / "ci/factory", "build", "--out", self.out]
        return subprocess.Popen(
            [*wrapper, *command, *arguments],
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **options,
        )

    def build(self, *arguments, status=0, **options):
        process = self.start(*arguments, **options)
        output = process.communicate()[0]
        assert process.returncode == status, output
        return output

    def wheels(self):
        return {path.name: path.read_bytes() for path in self.out.glob("wheels/*.whl")}

    def wheel(self, pattern):
        (path,) = self.out.glob(f"wheels/{pattern}.whl")
        return path


def steps(output):
    return re.findall(r"^\[\d+/\d+ in [^]]+\] (.*)", output, re.MULTILINE)


def build_record(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return json.loads(archive.read(f"{project.BUILT}/record.json"))


def mount_namespace():
    """The command that runs another with mounts of its own. Skips the test if there is none."""
    command = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    if not shutil.which("unshare") or subprocess.call([*command, "true"]):
        pytest.skip("needs mount namespaces (util-linux's unshare)")
    return command
