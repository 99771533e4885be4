"""`stylegan-ops fingerprint`: teach the drop-in to recognise a fork."""

import argparse
import os
import sys
from typing import Any

from .. import settings
from ..dropin import fingerprints


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "fingerprint",
        help="add a fork's copies of the ops to the table of recognised files",
        description="Add a fork's plugin sources and operators to the table of recognised code. "
        "By running this you vouch that they compute what the usual ones do.",
    )
    parser.add_argument("path", metavar="PATH", help="the fork's folder, or one file")
    parser.add_argument(
        "--as",
        dest="entry",
        metavar="NAME",
        help="add only the function that this replacement is for, such as a layer's `forward`",
    )
    parser.add_argument(
        "--origin", metavar="NAME", help="how to credit the files (default: the folder's name)"
    )
    parser.add_argument(
        "--table",
        metavar="FILE",
        default=fingerprints.PACKAGED,
        help=f"a table of your own, for {settings.FINGERPRINTS} (default: the packaged one)",
    )
    parser.add_argument(
        "--plugins-only",
        action="store_true",
        help="add only the C++ and CUDA files, so that the fork's own Python keeps running",
    )
    parser.set_defaults(handler=handler)


def handler(args: argparse.Namespace) -> int:
    from ..dropin import learning

    origin = args.origin or os.path.basename(os.path.abspath(args.path))
    lines = []
    try:
        is_new = not os.path.exists(args.table)
        table = fingerprints.Table({}, {}, {}) if is_new else fingerprints.read(args.table)
        for addition in learning.additions(args.path, args.plugins_only, args.entry):
            known = getattr(table, addition.section).setdefault(addition.name, {})
            if addition.digest not in known:
                known[addition.digest] = f"{origin}: {addition.file}"
                lines.append(f"added {addition.file} as {addition.name}")
        if lines:
            fingerprints.write(args.table, table)
    except (OSError, ValueError) as error:
        print(f"stylegan-ops fingerprint: {error}", file=sys.stderr)
        return 1
    print("\n".join(lines) or "Nothing to add; `stylegan-ops doctor PATH` lists what is there.")
    return 0
