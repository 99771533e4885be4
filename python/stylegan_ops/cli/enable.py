"""`stylegan-ops enable` and `disable`: the drop-in for every program of an environment."""

import argparse
import sys
from typing import Any

from .. import settings
from ..dropin.processes import environment
from . import options


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "enable",
        allow_abbrev=False,
        help="turn the drop-in on for every program of this Python environment",
        description="Turn the drop-in on for every program of this Python environment, so that a "
        "plain `python train.py` gets it. `disable`, uninstalling or reinstalling undoes that.",
    )
    options.add_to(parser)
    parser.set_defaults(handler=handler, enable=True)
    subparsers.add_parser(
        "disable", help="undo `enable`", description="Undo `stylegan-ops enable`."
    ).set_defaults(handler=handler, enable=False)


def handler(args: argparse.Namespace) -> int:
    if args.enable and sys.flags.no_site:
        print(
            "stylegan-ops: this Python reads no .pth files, so `enable` would do nothing. In a "
            "portable Python, add the line `import site` to its ._pth file; or use "
            "`stylegan-ops run`.",
            file=sys.stderr,
        )
        return 1
    try:
        if args.enable:
            folder = environment.enable(settings.as_variables(**options.given(args)))
            print(f"The drop-in is on for every program that uses {folder}.")
            print("Restart running programs and notebook kernels. To undo: stylegan-ops disable")
        elif environment.disable():
            print("The drop-in is off for this environment.")
        else:
            print("The drop-in was not enabled for this environment.")
    except OSError as error:
        print(
            f"stylegan-ops: cannot change this environment: {error}. Run the command as its owner"
            + ("; or use `stylegan-ops run`, which writes nothing." if args.enable else "."),
            file=sys.stderr,
        )
        return 1
    return 0
