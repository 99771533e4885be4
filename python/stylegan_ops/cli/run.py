"""`stylegan-ops run`: run a script, a module or a program under the drop-in."""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from typing import Any, List, Optional

from .. import settings
from ..dropin.processes import children
from . import options

_NOT_EXECUTABLE, _NOT_FOUND = 126, 127  # As in a shell.
_PYTHON_FILES = (".py", ".pyw", ".pyz", ".pyc")
_SHELL_FILES = (".sh", ".bash", ".bat", ".cmd")


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "run",
        allow_abbrev=False,
        usage="%(prog)s [OPTION ...] [PYTHON OPTION ...] "
        "(SCRIPT | -m MODULE | -c CODE | PROGRAM) [ARGUMENT ...]",
        help="run an unmodified StyleGAN repository on the prebuilt kernels",
        description="Run a Python or shell script, a module, or a program such as torchrun or "
        "jupyter, with the drop-in on in every Python process that it starts.",
    )
    options.add_to(parser)
    parser.add_argument(
        "--off", action="store_true", help="run it without the drop-in, in spite of `enable`"
    )
    parser.add_argument("-m", dest="module", action="store_true", help="run a module, like python")
    parser.add_argument(
        "target", nargs=argparse.REMAINDER, help="what to run, followed by its own arguments"
    )
    parser.set_defaults(handler=handler)


def separate(arguments: List[str]) -> List[str]:
    """Put `--` before the first word that is not ours, which may be an option of Python's."""
    for index, word in enumerate(arguments):
        if word == "--":
            break
        is_value = arguments[index - 1 : index] == ["--device"]
        if not (is_value or word.startswith("--") or word in ("-h", "-m")):
            return [*arguments[:index], "--", *arguments[index:]]
    return arguments


def _search_path() -> str:
    """This environment's programs come first, whether or not it has been activated."""
    own = [sysconfig.get_path("scripts"), os.path.dirname(sys.executable)]
    return os.pathsep.join(dict.fromkeys(own + os.get_exec_path()))


def _shell_command(script: str, arguments: List[str]) -> Optional[List[str]]:
    """The command for a shell script, which need not be executable. None for any other file."""
    if not os.path.isfile(script):
        return None
    with open(script, "rb") as file:
        line = os.fsdecode(file.readline(256)) if file.peek(2)[:2] == b"#!" else ""
    interpreter = line[2:].strip().split(None, 1)
    is_shell = any(word.endswith("sh") for word in interpreter)
    if not (is_shell or script.lower().endswith(_SHELL_FILES)):
        return None
    from ..recognition import digests

    children.check_script(script, digests.read(script))
    os.environ["PATH"] = _search_path()  # So that `python` means the same there as here.
    if script.lower().endswith((".bat", ".cmd")):
        return [os.path.abspath(script), *arguments]
    if not (interpreter and os.path.isfile(interpreter[0])):
        interpreter = [shutil.which("bash") or shutil.which("sh") or "sh"]
    return [*interpreter, script, *arguments]


def _command(target: List[str]) -> Optional[List[str]]:
    """The command line for a script or a program, or None if there is no such thing."""
    name = target[0]
    if name.startswith("-") or (name.lower().endswith(_PYTHON_FILES) and os.path.exists(name)):
        return [sys.executable, *target]
    program = shutil.which(name, path=_search_path())
    is_script = program is None or os.path.dirname(name) or name.lower().endswith(_SHELL_FILES)
    script = _shell_command(program or name, target[1:]) if is_script else None
    if script or program:
        return script or [str(program), *target[1:]]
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
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)  # Python ignores these, and exec keeps that.
        os.execv(command[0], command)


def _fail(message: str, status: int) -> int:
    print(f"stylegan-ops run: {message}", file=sys.stderr)
    return status


def _with_dropin(command: List[str]) -> List[str]:
    children.reach()
    if children.is_python(command[0]):
        return children.with_hook(command)
    if children.is_portable(sys.executable):
        children.say_lost(
            f"this portable Python ignores PYTHONPATH, on which {command[0]} relies",
            "Name a script or a module instead, or run `stylegan-ops enable` once.",
        )
    return command


def handler(args: argparse.Namespace) -> int:
    target = args.target[1:] if args.target[:1] == ["--"] else args.target
    if not target:
        return _fail("nothing to run; for example: stylegan-ops run train.py --help", 2)
    if args.off:
        os.environ[settings.OFF] = "1"
    try:
        for table in settings.extra_tables():
            from ..recognition import fingerprints

            fingerprints.read(table)
    except ValueError as error:
        return _fail(str(error), 2)
    try:
        command = [sys.executable, "-m", *target] if args.module else _command(target)
        if command is None:
            return _fail(f"'{target[0]}' is neither a file nor a program on the PATH", _NOT_FOUND)
        settings.update(**options.given(args))
        return _become(command if settings.is_off() else _with_dropin(command))
    except OSError as error:
        return _fail(f"cannot start {target[0]}: {error.strerror}", _NOT_EXECUTABLE)
