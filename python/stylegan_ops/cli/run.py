"""`stylegan-ops run`: run a script, a module or a program under the drop-in."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from typing import Any, List, Optional

from ..dropin import environment, fingerprints, settings
from . import options

_NOT_EXECUTABLE, _NOT_FOUND = 126, 127  # As in a shell.


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "run",
        allow_abbrev=False,
        usage="%(prog)s [OPTION ...] (SCRIPT | -m MODULE | PROGRAM) [ARGUMENT ...]",
        help="run an unmodified StyleGAN repository on the prebuilt kernels",
        description="Run a Python script, a module, or a program such as torchrun or jupyter, "
        "with the drop-in on in it and in every Python process that it starts.",
    )
    options.add_to(parser)
    parser.add_argument("-m", dest="module", action="store_true", help="run a module, like python")
    parser.add_argument(
        "target", nargs=argparse.REMAINDER, help="what to run, followed by its own arguments"
    )
    parser.set_defaults(handler=handler)


def _command(target: List[str]) -> Optional[List[str]]:
    """The command line for a script or a program, or None if there is no such thing."""
    name = target[0]
    if name.lower().endswith((".py", ".pyw", ".pyz", ".pyc")) and os.path.exists(name):
        return [sys.executable, *target]
    # This environment's programs come first, whether or not it has been activated.
    own = [sysconfig.get_path("scripts"), os.path.dirname(sys.executable)]
    program = shutil.which(name, path=os.pathsep.join(own + os.get_exec_path()))
    if program is not None:
        return [program, *target[1:]]
    return [sys.executable, *target] if os.path.exists(name) else None


def _become(command: List[str]) -> int:
    """Hand this process over to `command`, so that its signals and exit status are its own."""
    sys.stdout.flush()
    sys.stderr.flush()
    if sys.platform == "win32":
        # Windows cannot replace a process. The console sends these to the child too: let it decide.
        for number in (signal.SIGINT, signal.SIGBREAK):
            signal.signal(number, lambda *_: None)
        status = subprocess.call(command)
        return status - (1 << 32) if status >= 1 << 31 else status  # sys.exit takes a signed int.
    else:
        for number in (
            signal.SIGPIPE,
            signal.SIGXFSZ,
        ):  # Python ignores these, and exec keeps that.
            signal.signal(number, signal.SIG_DFL)
        os.execv(command[0], command)


def _fail(message: str, status: int) -> int:
    print(f"stylegan-ops run: {message}", file=sys.stderr)
    return status


def handler(args: argparse.Namespace) -> int:
    target = args.target[1:] if args.target[:1] == ["--"] else args.target
    if not target:
        return _fail("nothing to run; for example: stylegan-ops run train.py --help", 2)
    command = [sys.executable, "-m", *target] if args.module else _command(target)
    if command is None:
        return _fail(f"'{target[0]}' is neither a file nor a program on the PATH", _NOT_FOUND)
    try:
        fingerprints.current()
    except ValueError as error:
        return _fail(str(error), 2)
    settings.update(**options.given(args))
    environment.reach_children()
    try:
        return _become(command)
    except OSError as error:
        return _fail(f"cannot start {command[0]}: {error.strerror}", _NOT_EXECUTABLE)
