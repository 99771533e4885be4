"""The options with which `plan` and `build` choose their cells."""

import argparse
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from stylegan_factory import project
from stylegan_factory.cell import DEFAULT_ARCH_LIST, Cell
from stylegan_factory.errors import MatrixError
from stylegan_factory.matrix import arches, cross, values
from stylegan_factory.matrix.document import Node
from stylegan_factory.matrix.load import Matrix, load
from stylegan_factory.matrix.select import select

NATIVE = "native"
_T = TypeVar("_T")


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
    group.add_argument(
        "--arch",
        metavar="LIST",
        help=f"a TORCH_CUDA_ARCH_LIST, a list's name, or {NATIVE} for this machine's GPUs; "
        "without --torch, the wheel is for any torch",
    )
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
    if "arch" in axes and axes["arch"].text().lower() == NATIVE and NATIVE not in matrix.arch_lists:
        axes = axes | {"arch": arches.of_this_machine(axes["arch"])}
    choose = partial(cross.chosen_lists, lists=matrix.arch_lists)
    if "torch" in axes:
        cell = _only(cross.points(axes["torch"], axes, choose)).cell()
        return _with_own_tag(cell, matrix)
    _, wanted = _only(choose(axes["arch"])) if "arch" in axes else (None, None)
    if wanted and "cuda" not in axes:
        platform = values.platform(axes.get("platform", Node("linux_x86_64", "")))
        targets = arches.for_any_torch(wanted, matrix.universal(platform))
        return Cell(platform, targets, arch_list=arches.as_name(targets))
    if wanted:  # Their clash is the more useful thing to hear.
        arches.targets(wanted, axes["cuda"])
    raise MatrixError(
        "a cell needs a torch version.", "Add one, such as --torch 1.12, or give --arch alone."
    )


def _only(found: Iterable[_T]) -> _T:
    first, *others = found
    if others:
        raise MatrixError("these options describe several cells.", "Give one, or use --matrix.")
    return first


def _with_own_tag(cell: Cell, matrix: Matrix) -> Cell:
    """One name stands for one content: a plain tag is for the GPUs that the matrix gives it."""
    assert cell.cuda
    listed = {each.identifier: each.targets for each in matrix.cells}
    if cell.arch_list == DEFAULT_ARCH_LIST:
        cuda = Node(cell.cuda, "--cuda")
        usual = listed.get(cell.identifier) or arches.targets(
            arches.default(cuda, cell.platform), cuda
        )
        if cell.targets != usual:
            cell = replace(cell, arch_list=arches.as_name(cell.targets))
    if listed.get(cell.identifier, cell.targets) != cell.targets:
        raise MatrixError(
            f"the matrix gives the tag {cell.tag} to a wheel for other GPUs.",
            "Rename that list under `arch-lists`.",
        )
    return cell
