"""The `stylegan-ops` command. Each subcommand is a module with an `add_parser`."""

import argparse
import codecs
import io
import sys
from typing import Optional, Sequence

from .. import __version__
from . import bench, doctor, enable, fingerprint, run


def _print_any_text() -> None:
    """A path may hold characters that the console's code page, or LANG=C, cannot show."""
    stream = sys.stdout
    if not isinstance(stream, io.TextIOWrapper) or codecs.lookup(stream.encoding).name == "utf-8":
        return
    if hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="backslashreplace")
    else:  # Python 3.6
        encoding = stream.encoding
        sys.stdout = io.TextIOWrapper(stream.detach(), encoding, "backslashreplace")


def main(argv: Optional[Sequence[str]] = None) -> int:
    parser = argparse.ArgumentParser(
        prog="stylegan-ops",
        description="StyleGAN's operators, prebuilt. With no command, runs `doctor`.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"stylegan-ops {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    for command in (doctor, run, enable, fingerprint, bench):
        command.add_parser(subparsers)
    _print_any_text()
    args = parser.parse_args((sys.argv[1:] if argv is None else list(argv)) or ["doctor"])
    if "handler" not in args:
        parser.error("name a command")
    return int(args.handler(args))
