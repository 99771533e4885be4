"""Gives each rank its ``--local_rank``, as torch's launcher once did.

torch.distributed.launch now spells it ``--local-rank``, which such a script refuses. torchrun only
sets LOCAL_RANK, so that every rank would take the option's default, and with it the same GPU.
"""

import os
import re
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Callable, Iterable, List, Optional

from ... import settings
from .. import patching

if TYPE_CHECKING:
    from argparse import ArgumentParser

_OPTION = "--local_rank"


def _with_rank(parser: "ArgumentParser", arguments: List[str]) -> List[str]:
    options = parser._option_string_actions
    if _OPTION not in options or options[_OPTION].nargs not in (None, "?"):
        return arguments
    if arguments and "--local-rank" not in options:  # The launcher puts it first.
        arguments[0] = re.sub("^--local-rank(?==|$)", _OPTION, arguments[0])
    settings.report(f"mended 'local-rank' in {parser.prog}")
    # A later option overrides an earlier one, so a rank that was given still counts.
    return [f"{_OPTION}={os.environ['LOCAL_RANK']}", *arguments]


def _parse_known_args(
    original: Callable[..., object],
    self: "ArgumentParser",
    args: Optional[Iterable[str]] = None,
    namespace: object = None,
) -> object:
    # A program that parses a list of its own wants only what it wrote.
    args = sys.argv[1:] if args is None else list(args)
    if args == sys.argv[1:] and "LOCAL_RANK" in os.environ:
        args = _with_rank(self, args)
    return original(self, args, namespace)


def mend(argparse: ModuleType) -> None:
    patching.wrap(argparse.ArgumentParser, "parse_known_args", _parse_known_args)
