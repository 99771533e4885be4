"""Where setup.py runs: on this machine, or in the container that the matrix names."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from stylegan_factory.build.container import BUILD_WHEEL, Container
from stylegan_factory.builder import Builder
from stylegan_factory.cell import Cell
from stylegan_factory.errors import BuildError, MatrixError
from stylegan_factory.matrix.load import Matrix


class Host:
    builder = Builder("host")

    def build(self, cell: Cell, tree: Path, out: Path, variables: Mapping[str, str]) -> None:
        """Run the setup.py of `tree`, which writes its wheel into `out`."""
        command = [sys.executable, "-c", BUILD_WHEEL, str(out)]
        if status := subprocess.call(command, cwd=tree, env={**os.environ, **variables}):
            raise BuildError(f"setup.py ended with status {status}.")


def choose(engine: str, cells: Sequence[Cell], matrix: Matrix) -> Mapping[Cell, Host | Container]:
    """What builds each cell, ready to start."""
    if engine == "host":
        return dict.fromkeys(cells, Host())
    images = {}
    for cell in cells:
        if not (image := matrix.image(cell)):
            raise MatrixError(
                f"the matrix names no container for {cell.identifier}.",
                'Add `"*": IMAGE` under `containers`, or use --engine host.',
            )
        images[cell] = image
    containers = {image: Container(engine, image) for image in dict.fromkeys(images.values())}
    return {cell: containers[image] for cell, image in images.items()}
