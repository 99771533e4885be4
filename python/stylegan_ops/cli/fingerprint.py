"""`stylegan-ops fingerprint`: teach the drop-in to recognise a fork."""

import argparse
import os
import sys

from .. import settings
from ..recognition import fingerprints

_DEFAULT_TABLE = "stylegan-ops-fingerprints.json"


def add_parser(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = subparsers.add_parser(
        "fingerprint",
        help="add a fork's copies of the ops to the table of recognised files",
        description="Add a fork's plugin sources and operators to the table of recognised code. "
        "By running this you vouch that they compute what the usual ones do.",
    )
    parser.add_argument("path", metavar="PATH", help="the fork's folder, or one file")
    parser.add_argument(
        "--as",
        dest="meaning",
        metavar="NAME",
        help="add only the function that this replacement is for, such as a layer's `forward`",
    )
    parser.add_argument(
        "--origin", metavar="NAME", help="how to credit the files (default: the folder's name)"
    )
    parser.add_argument(
        "--table",
        metavar="FILE",
        help=f"the table to add to (default: the first that {settings.FINGERPRINTS} names, or "
        f"else {_DEFAULT_TABLE} in this folder)",
    )
    parser.add_argument(
        "--plugins-only",
        action="store_true",
        help="add only the C++ and CUDA files, so that the fork's own Python keeps running",
    )
    parser.set_defaults(handler=handler)


def handler(args: argparse.Namespace) -> int:
    from .. import families
    from ..dropin import learning

    origin = args.origin or os.path.basename(os.path.abspath(args.path))
    named = settings.extra_tables()
    path = args.table or next(iter(named), _DEFAULT_TABLE)
    in_use = (*named, *families.catalogue().tables)
    is_in_use, lines = os.path.abspath(path) in map(os.path.abspath, in_use), []
    try:
        is_new = not os.path.exists(path)
        table = fingerprints.Table({}, {}, {}) if is_new else fingerprints.read(path)
        if is_new and is_in_use:  # It is about to be read with the others.
            fingerprints.write(path, table)
        for addition in learning.additions(args.path, args.plugins_only, args.meaning):
            known = getattr(table, addition.section).setdefault(addition.name, {})
            if addition.digest not in known:
                known[addition.digest] = f"{origin}: {addition.file}"
                lines.append(f"added {addition.file} as {addition.name}")
        if lines:
            fingerprints.write(path, table)
    except (OSError, SyntaxError, ValueError) as error:
        print(f"stylegan-ops fingerprint: {error}", file=sys.stderr)
        return 1
    if lines and not is_in_use:
        lines.append(f"To use this table, set {settings.FINGERPRINTS}={os.path.abspath(path)}")
    print("\n".join(lines) or "Nothing to add; `stylegan-ops doctor PATH` lists what is there.")
    return 0
