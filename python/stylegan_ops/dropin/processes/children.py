"""Carries the drop-in into the processes that a program starts, and says when it is lost."""

import os
import re
import sys
from types import ModuleType
from typing import Any, List, Mapping, Optional, Sequence, Tuple

from ... import settings
from .. import patching
from . import STARTUP

_LAUNCHER = os.path.join(STARTUP, "_stylegan_ops_launch.py")

# Most programs start no child, so these are compiled at their first use.
_PYTHON = r"(?i)python[\d.]*[tw]?(\.exe)?$"
_OPTION = r"(?s)-(?P<letters>[^-cmWX]*)(?:(?P<kind>[cmWX])(?P<value>.*))?$"
# In sh or cmd: an assignment, with its value; or `unset`, which has none.
_SETS_PATH = r"""\bPYTHONPATH=((?:"[^"]*"|\$\([^)]*\)|\S)*)|\bunset PYTHONPATH\b"""


def reach() -> None:
    """Put the start-up folder first on PYTHONPATH, for the processes that this one starts."""
    others = [each for each in _search_path(os.environ) if each != STARTUP]
    os.environ["PYTHONPATH"] = os.pathsep.join([STARTUP, *others])


def _search_path(variables: Mapping[str, str]) -> List[str]:
    value = variables.get("PYTHONPATH")
    return os.fsdecode(value).split(os.pathsep) if value else []


def is_python(program: str) -> bool:
    return program == sys.executable or bool(re.match(_PYTHON, os.path.basename(program)))


def is_portable(python: str) -> bool:
    """Whether a ._pth file beside a Python fixes its path, so that it ignores PYTHONPATH."""
    folder = os.path.dirname(python)
    return os.path.isdir(folder) and any(name.endswith("._pth") for name in os.listdir(folder))


def _split(arguments: Sequence[str]) -> Tuple[List[str], List[str]]:
    """Python's own options, each as one word, and what it is to run."""
    options: List[str] = []
    rest = list(arguments)
    while rest and rest[0] != "-":
        option = re.match(_OPTION, rest[0])
        if option is None:
            break
        del rest[0]
        letters, kind, value = option.group("letters", "kind", "value")
        options += ["-" + letter for letter in letters]
        rest = [value, *rest] if value else rest
        if kind in ("c", "m"):
            return options, ["-" + kind, *rest]
        if kind:
            options.append("-" + kind + "".join(rest[:1]))
            del rest[:1]
    return options, rest[rest[:1] == ["--"] :]


def with_hook(command: Sequence[str]) -> List[str]:
    """A Python's command line, through our launcher if that Python would ignore PYTHONPATH."""
    options, target = _split(command[1:])
    if not (is_portable(command[0]) or {"-E", "-I", "-S"} & set(options)):
        return list(command)
    if target and (target[0] in ("-c", "-m") or os.path.exists(target[0])):
        return [command[0], *options, _LAUNCHER, *target]
    if target in ([], ["-"]) and not {"-V", "-h"} & set(options):
        say_lost(f"{command[0]} ignores PYTHONPATH")
    return list(command)


def say_lost(cause: str, remedy: str = "Run `stylegan-ops enable` once.") -> None:
    from . import environment

    if not (settings.is_off() or environment.is_enabled()):
        settings.tell(f"{cause}, so the drop-in does not reach what it starts. {remedy}")


def _say_reset(who: str) -> None:
    remedy = "Add to the variable instead, or run `stylegan-ops enable` once."
    say_lost(f"{who} resets PYTHONPATH", remedy)


def check_script(name: str, text: str) -> None:
    """Say so if a shell script drops our folder from PYTHONPATH."""
    for number, line in enumerate(text.splitlines(), 1):
        values = re.findall(_SETS_PATH, line.partition("#")[0])
        if any("PYTHONPATH" not in value for value in values):
            _say_reset(f"line {number} of {name}")


def _for_child(command: Any, variables: Optional[Mapping[str, str]]) -> Any:
    """The command to start in the place of one that the program gives."""
    if isinstance(command, str):
        check_script("a shell command", command)
    if not isinstance(command, (list, tuple)) or not command:
        return command
    words = [os.fsdecode(w) for w in command if isinstance(w, (str, bytes, os.PathLike))]
    if len(words) != len(command) or not is_python(words[0]):
        return command
    if is_portable(words[0]) or words[-1] == "--multiprocessing-fork":
        hooked = with_hook(words)
        if hooked != words:
            return hooked
    is_torchs = any("_inductor" in word for word in words[1:3])  # A compiler has no use for us.
    if not is_torchs and STARTUP not in _search_path(
        os.environ if variables is None else variables
    ):
        _say_reset("the program")
    return command


def _popen(original: Any, self: Any, args: Any, *more: Any, **options: Any) -> None:
    original(self, _for_child(args, options.get("env")), *more, **options)


def _get_command_line(original: Any, **options: Any) -> Any:
    return _for_child(original(**options), None)


def watch(module: ModuleType) -> None:
    """Look at each command that `subprocess` or `multiprocessing.spawn` starts."""
    if STARTUP not in _search_path(os.environ):  # `enable` alone reaches every child.
        return
    if module.__name__ == "subprocess":
        patching.wrap(module.Popen, "__init__", _popen)
    else:
        patching.wrap(module, "get_command_line", _get_command_line)
