"""What setup.py does: build one cell, which the factory names or else this machine suggests."""

import os
import platform
import sys
import tempfile
from pathlib import Path
from typing import Any

import setuptools
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

from stylegan_factory import project
from stylegan_factory.cell import PURE, Cell
from stylegan_factory.compile import sources
from stylegan_factory.compile.payload import Compiles, Payload
from stylegan_factory.errors import MatrixError
from stylegan_factory.matrix import arches
from stylegan_factory.matrix.document import Node
from stylegan_factory.matrix.load import load
from stylegan_factory.publish.description import project_urls

ARCH_VARIABLE = "TORCH_CUDA_ARCH_LIST"


def setup() -> None:
    if described := os.environ.get(project.CELL_VARIABLE):
        index_url = os.environ[project.INDEX_URL_VARIABLE]
        _setup(Cell.from_json(described), index_url, os.environ[project.REPOSITORY_VARIABLE])
        return
    matrix = load()
    here = f"linux_{platform.machine()}"
    universal = matrix.universal(here)
    if not (arch_list := os.environ.get(ARCH_VARIABLE, "").strip() or arches.as_text(universal)):
        cause = f"matrix.yaml has no universal wheel for {here} to take the GPUs from."
        raise MatrixError(cause, f"Add one, or set {ARCH_VARIABLE}.")
    targets = arches.for_any_torch(arches.parse(Node(arch_list, ARCH_VARIABLE)), universal)
    _setup(Cell(here, targets, source=True), matrix.index_url, matrix.repository)


def _setup(cell: Cell, index_url: str, repository: str | None) -> None:
    class Distribution(setuptools.Distribution):
        def has_ext_modules(self) -> bool:  # Makes the wheel a platform's, not a pure one.
            return cell.platform != PURE

    class BuildPy(build_py):
        def run(self) -> None:
            super().run()
            root = project.ROOT / "python" if self.editable_mode else Path(self.build_lib)
            payload = Payload(Compiles(sources.read(project.ROOT / "csrc")), cell)
            payload.install(root / project.BUILT, index_url)

    class BdistWheel(bdist_wheel):
        def get_tag(self) -> tuple[str, str, str]:
            return "py3", "none", cell.platform

    # A new build folder each time, so that no file of an earlier build gets into the wheel.
    with tempfile.TemporaryDirectory(prefix="stylegan-ops-") as scratch:
        options: dict[str, Any] = {"build": {"build_base": scratch}}
        if not cell.source:  # The factory compresses it, with a pinned compressor.
            options["bdist_wheel"] = {"compression": "stored"}
        if not _can_write(project.cache_root()):
            print(f"{project.cache_root()} is not writable; nothing is kept.", file=sys.stderr)
            os.environ[project.CACHE_VARIABLE] = scratch
        setuptools.setup(
            version=cell.version,
            project_urls=project_urls(index_url, repository),
            distclass=Distribution,
            cmdclass={"build_py": BuildPy, "bdist_wheel": BdistWheel},
            options=options,
        )


def _can_write(folder: Path) -> bool:
    nearest = next(each for each in (folder, *folder.parents) if os.path.exists(each))
    return nearest.is_dir() and os.access(nearest, os.W_OK)
