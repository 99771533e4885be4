"""`ci/factory index`."""

import argparse
import re
from dataclasses import fields
from pathlib import Path

from stylegan_factory.errors import ReleaseRefused
from stylegan_factory.index import options


def add_parser(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = subparsers.add_parser(
        "index",
        help="write the site of a release",
        description="Write the static site that holds every wheel published so far plus the "
        "verified wheels of the given builds. With --mirror, --merge, --yank or --unyank, no "
        "build is taken unless one is named.",
    )
    options.add_builds(parser)
    parser.set_defaults(builds=[])
    add = parser.add_argument
    add("--out", type=Path, default=Path("site"), metavar="DIR", help="default: site")
    options.add_matrix(parser, "with the index's address and the waivers")
    add("--previous", metavar="URL|DIR", help="the published site (default: matrix's index-url)")
    add("--first-release", action="store_true", help="go on if no manifest was ever published")
    add("--merge", metavar="URL|FILE", help="also take in this copy of a release's manifest")
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--base-url", type=_url, metavar="URL", help="link the new wheels there, not in the site"
    )
    where.add_argument(
        "--mirror", action="store_true", help="copy every published wheel into the site"
    )
    add("--wheels", type=Path, metavar="DIR", help="copy the files to upload to --base-url here")
    add(
        "--report",
        action="extend",
        nargs="*",
        type=Path,
        default=[],
        metavar="FILE",
        help="results of `verify` from other machines",
    )
    add("--hold-back", action="store_true", help="leave out unverified cells instead of stopping")
    for flag, help in (("--yank", "yank these files (PEP 592)"), ("--unyank", "undo a yank")):
        add(flag, action="extend", type=options.globs, default=[], metavar="GLOB", help=help)
    add("--reason", metavar="TEXT", help="why they are yanked; pip shows it")
    parser.set_defaults(handler=handler)


def handler(args: argparse.Namespace) -> int:
    from stylegan_factory.index import release

    if bool(args.yank) != bool(args.reason):
        raise ReleaseRefused(
            "--yank and --reason go together.", "Say what is wrong: pip shows it to users."
        )
    if not (args.builds or args.mirror or args.merge or args.yank or args.unyank):
        args.builds = [Path("dist")]
    release.write(release.Request(*(getattr(args, f.name) for f in fields(release.Request))))
    return 0


def _url(text: str) -> str:
    if not re.fullmatch(r"https?://[^\s#?/][^\s#?]*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not the http(s) address of a folder")
    return text
