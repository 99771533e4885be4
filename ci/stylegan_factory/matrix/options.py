"""The options with which `plan` and `build` choose their cells."""

import argparse
from functools import partial
from pathlib import Path

from stylegan_factory import project
from stylegan_factory.cell import Cell
from stylegan_factory.errors import MatrixError
from stylegan_factory.matrix import arches, cross
from stylegan_factory.matrix.document import Node
from stylegan_factory.matrix.load import Matrix, load
from stylegan_factory.matrix.select import select


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("cells of the matrix (without these: its `default` key)")
    group.add_argument("--matrix", type=Path, metavar="FILE", help="in place of matrix.yaml")
    group.add_argument("--all", action="store_true", help="every cell")
    group.add_argument(
        "--only",
        action="append",
        metavar="GLOB",
        help="cells by identifier, such as pt112cu116-linux_x86_64 or '*cu116*'; repeatable",
    )
    group = parser.add_argument_group("one cell, without a file")
    group.add_argument("--torch", metavar="V", help="such as 1.12 or 1.12.1+cu116")
    group.add_argument("--cuda", metavar="V", help="such as 11.6 or cu116")
    group.add_argument("--arch", metavar="LIST", help="a TORCH_CUDA_ARCH_LIST, or a list's name")
    group.add_argument("--platform", metavar="NAME", help="default: linux_x86_64")


def chosen(args: argparse.Namespace) -> tuple[Matrix, list[Cell]]:
    project.version()  # A bad VERSION is refused as early as a bad matrix.
    matrix = load(args.matrix or project.MATRIX)
    given = {axis: getattr(args, axis) for axis in cross.AXES}
    axes = {axis: Node(text, f"--{axis}") for axis, text in given.items() if text is not None}
    if axes and (args.all or args.only):
        raise MatrixError(
            f"--{next(iter(axes))} describes a cell of its own, so --all and --only do not apply.",
            "To pick from the matrix, use a pattern alone, such as --only 'pt112*-win_amd64'.",
        )
    if axes:
        return matrix, [_described(axes, matrix)]
    if args.only:
        return matrix, select(matrix.cells, args.only)
    return matrix, list(matrix.cells if args.all else matrix.default)


def _described(axes: dict[str, Node], matrix: Matrix) -> Cell:
    choose = partial(cross.chosen_lists, lists=matrix.arch_lists)
    if "torch" not in axes:
        if "cuda" in axes and "arch" in axes:  # Their clash is the more useful thing to hear.
            for _, wanted in choose(axes["arch"]):
                arches.targets(wanted or (), axes["cuda"])
        raise MatrixError("a cell needs a torch version.", "Add one, such as --torch 1.12.")
    first, *others = cross.points(axes["torch"], axes, choose)
    if others:
        raise MatrixError("these options describe several cells.", "Give one, or use --matrix.")
    return first.cell()
