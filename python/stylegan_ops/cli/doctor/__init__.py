"""`stylegan-ops doctor`: what is installed, what it finds, and whether it gives right answers."""

import argparse
import json
import sys
from typing import Any

from ...dropin import survey
from . import findings, text


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "doctor",
        help="check this installation, or say what will happen to a repository",
        description="Say what this wheel was built from and which code each device will use, and "
        "run each operator against plain PyTorch there. The exit status is 1 if a result is wrong, "
        "the installation is damaged, or an NVIDIA GPU can't use the kernels.",
    )
    parser.add_argument(
        "path",
        nargs="?",
        metavar="PATH",
        help="also read this repository, without running it, and list its copies of the operators",
    )
    parser.add_argument("--json", action="store_true", help="print the report as one JSON object")
    parser.set_defaults(handler=handler)


def handler(args: argparse.Namespace) -> int:
    try:
        copies = None if args.path is None else survey.survey(args.path)
    except (OSError, ValueError) as error:
        print(f"stylegan-ops doctor: {error}", file=sys.stderr)
        return 2
    report = findings.gather()
    if copies is not None:
        report["repository"] = copies
        report["ok"] = report["ok"] and all(copy.get("ok", True) for copy in copies)
    if args.json:
        print(json.dumps(report, indent=2))
    else:
        repository = [] if copies is None else survey.describe(copies)
        print("\n".join(text.lines(report, repository)))
    return 0 if report["ok"] else 1
