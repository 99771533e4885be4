"""The `stylegan-ops` command. Each subcommand is a module with an `add_parser`."""

import argparse
import codecs
import importlib
import io
import sys
from typing import Any, Optional, Sequence

# The module of each command. Only the one that is named is imported, since some need torch.
_MODULES = {
    "doctor": "doctor",
    "run": "run",
    "enable": "enable",
    "disable": "enable",
    "fingerprint": "fingerprint",
    "bench": "bench",
}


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


def _version() -> str:
    try:
        from ..native import build_info
    except Exception:  # `doctor` says what is damaged.
        return "0+damaged"
    return build_info.version()


def _add_commands(subparsers: Any, wanted: Optional[str]) -> Optional[str]:
    """Add the command that is wanted, or else all. Returns why that one cannot be loaded, if so."""
    for name in [_MODULES[wanted]] if wanted in _MODULES else dict.fromkeys(_MODULES.values()):
        try:
            importlib.import_module(f"{__name__}.{name}").add_parser(subparsers)
        except Exception as error:  # A broken torch raises all kinds.
            problem = f"cannot be loaded ({type(error).__name__}: {error})"
            if wanted in _MODULES:
                return problem
            subparsers.add_parser(name, help=problem.replace("%", "%%"))
    return None


def main(argv: Optional[Sequence[str]] = None) -> int:
    _print_any_text()
    words = (sys.argv[1:] if argv is None else list(argv)) or ["doctor"]
    if words[0] == "--version":
        print(f"stylegan-ops {_version()}")
        sys.exit(0)
    parser = argparse.ArgumentParser(
        prog="stylegan-ops",
        description="StyleGAN's operators, prebuilt. With no command, runs `doctor`.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    problem = _add_commands(parser.add_subparsers(title="commands", metavar="COMMAND"), words[0])
    if problem:
        remedy = "Reinstall stylegan-ops" if words[0] == "doctor" else "Run `stylegan-ops doctor`"
        print(f"stylegan-ops: `{words[0]}` {problem}. {remedy}.", file=sys.stderr)
        return 1
    if words[0] == "run":
        from . import run

        words[1:] = run.separate(words[1:])
    args = parser.parse_args(words)
    if "handler" not in args:
        parser.error("name a command")
    return int(args.handler(args))
