"""`ci/factory verify`."""

import argparse
import re
from pathlib import Path

from stylegan_factory.errors import Unavailable
from stylegan_factory.index import options


def add_parser(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = subparsers.add_parser(
        "verify",
        help="install wheels beside real torch builds and run them",
        description="Install each wheel from its page into a clean environment with its cell's "
        "torch, run `doctor`, and record in the manifest what ran.",
    )
    options.add_builds(parser)
    options.add_only(parser, "verify these cells or files only")
    options.add_matrix(parser, "whose oldest and newest torch the universal wheels run beside")
    beside = parser.add_mutually_exclusive_group()
    beside.add_argument(
        "--torch",
        action="append",
        type=_torch_version,
        metavar="V",
        help="run beside this torch instead of the cell's own; repeatable",
    )
    beside.add_argument(
        "--python", metavar="PATH", help="run beside this Python's torch, downloading nothing"
    )
    beside.add_argument(
        "--merge",
        nargs="+",
        type=Path,
        metavar="REPORT",
        help="run nothing: add reports from other machines to the manifest",
    )
    parser.add_argument(
        "--one-per-torch",
        action="store_true",
        help="of the cells of one torch and platform, take only the one with the newest CUDA",
    )
    parser.add_argument(
        "--require-gpu",
        action="store_true",
        help="with --python: fail unless a GPU ran each wheel that has code for one",
    )
    parser.add_argument("--report", type=Path, metavar="FILE", help="also write the results here")
    parser.set_defaults(handler=handler)


def handler(args: argparse.Namespace) -> int:
    from stylegan_factory.verify import session

    if args.require_gpu and not args.python:
        raise Unavailable(
            "--require-gpu needs --python, since the environments that `verify` makes use no GPU.",
            "Name a Python that has a CUDA build of torch.",
        )
    # A wheel in a build's folder stands for that build, with the file as the selection.
    files = [path for path in args.builds if path.suffix == ".whl"]
    args.only += [path.name for path in files]
    args.builds = [path.absolute().parents[1] if path in files else path for path in args.builds]
    if args.merge:
        session.merge(args.builds, args.merge)
    else:
        runs = session.plan(
            args.builds, args.only, args.matrix, args.torch, args.python, args.one_per_torch
        )
        session.run(runs, args.python, args.require_gpu, args.report)
    return 0


def _torch_version(text: str) -> str:
    if not re.fullmatch(r"\d+\.\d+(\.\d+)?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a version such as 1.12 or 1.12.1")
    return text
