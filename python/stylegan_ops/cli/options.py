"""The options that `run` and `enable` share with `install()`."""

import argparse
from typing import Any, Dict

from .. import settings

_SWITCHES = {
    "--trust": "serve familiar plugins even from unfamiliar sources",
    "--verbose": "report what is replaced or mended, and what keeps its own code",
    "--ops-only": "replace only the operators, and no layers",
    "--graphs": "replay networks as CUDA graphs",
}


def add_to(parser: argparse.ArgumentParser) -> None:
    for flag, meaning in _SWITCHES.items():
        parser.add_argument(flag, action="store_true", default=None, help=meaning)
    parser.add_argument(
        "--device", choices=settings.DEVICES, help="'cpu' runs on the CPU what names CUDA"
    )


def given(args: argparse.Namespace) -> Dict[str, Any]:
    """The options on the command line, by their names in `install()`."""
    return {name: vars(args)[name] for name in settings.VARIABLES if vars(args)[name]}
