"""`stylegan-ops doctor`."""

import argparse
import json
import sys

from .. import doctor
from ..doctor import text


def add_parser(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = subparsers.add_parser(
        "doctor",
        help="check this installation, or say whether a script will run",
        description="Say what this wheel was built from and which code each device will use, and "
        "run each operator against plain PyTorch there. The exit status is 1 if a result is wrong, "
        "the installation is damaged, an NVIDIA GPU can't use the kernels, or something will stop "
        "a script of the repository.",
    )
    parser.add_argument(
        "path",
        nargs="?",
        metavar="PATH",
        help="a script or a repository: read it, without running it, and say whether it will run, "
        "and what the drop-in will do to it",
    )
    parser.add_argument(
        "--device", choices=("cpu", "cuda"), help="predict for `stylegan-ops run --device ...`"
    )
    parser.add_argument(
        "--verbose", action="store_true", help="show all of a repository, not only its main scripts"
    )
    parser.add_argument("--json", action="store_true", help="print the report as one JSON object")
    parser.set_defaults(handler=handler)


def handler(args: argparse.Namespace) -> int:
    try:
        report = doctor.examine(args.path, args.device)
    except (OSError, ValueError) as error:
        print(f"stylegan-ops doctor: {error}", file=sys.stderr)
        return 2
    print(
        json.dumps(report, indent=2) if args.json else "\n".join(text.lines(report, args.verbose))
    )
    return 0 if report["ok"] else 1
