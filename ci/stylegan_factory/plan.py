"""`ci/factory plan`: the cells, and the compiles that they share."""

import argparse
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict

from stylegan_factory import project
from stylegan_factory.cell import PURE, Cell, Target, version_key
from stylegan_factory.matrix import arches, options
from stylegan_factory.matrix.load import Matrix


def add_parser(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = subparsers.add_parser("plan", help="list the cells and the compiles that they share")
    options.add_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, for CI")
    parser.set_defaults(handler=handler)


def handler(args: argparse.Namespace) -> int:
    matrix, cells = options.chosen(args)
    print(json.dumps(as_json(matrix, cells), indent=2) if args.json else as_text(cells))
    return 0


def compiles(cells: Sequence[Cell]) -> dict[Target, list[str]]:
    """Each device compile, with the cells that use it."""
    users = defaultdict(list)
    for cell in cells:
        for target in cell.targets:
            users[target].append(cell.identifier)
    order = sorted(users, key=lambda target: (version_key(target.cuda), target))
    return {target: users[target] for target in order}


def libraries(cells: Sequence[Cell]) -> list[str]:
    return list(dict.fromkeys(cell.platform for cell in cells if cell.platform != PURE))


def as_json(matrix: Matrix, cells: Sequence[Cell]) -> dict[str, object]:
    names = "identifier", "tag", "platform", "torch", "cuda", "version"
    return {
        "format": 1,
        "version": project.version(),
        "cells": [
            {name: getattr(cell, name) for name in names}
            | {"arch_list": arches.as_text(cell.targets), "wheel": cell.wheel_name}
            | {"image": matrix.image(cell)}
            for cell in cells
        ],
        "compiles": [
            asdict(target) | {"arch": target.arch, "cells": users}
            for target, users in compiles(cells).items()
        ],
        "libraries": libraries(cells),
    }


def as_text(cells: Sequence[Cell]) -> str:
    shared = compiles(cells)
    width = max(len(cell.identifier) for cell in cells)
    lines = [f"Cells: {len(cells)}"]
    for cell in cells:
        lines.append(f"  {cell.identifier:{width}}  {arches.as_text(cell.targets) or 'no kernels'}")
    lines.append(f"Device compiles: {len(shared)}, each with the number of cells that share it")
    by_cuda = defaultdict(list)
    for target, users in shared.items():
        by_cuda[target.cuda].append(f"{target.arch} ({len(users)})")
    lines += (f"  CUDA {cuda}: {', '.join(items)}" for cuda, items in by_cuda.items())
    lines.append(f"Host libraries: {', '.join(libraries(cells)) or 'none'}")
    return "\n".join(lines)
