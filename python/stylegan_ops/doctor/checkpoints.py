"""Finds the library names inside a repository's checkpoints, without unpickling any."""

import glob
import os
import pickletools
import re
import zipfile
from typing import IO, Dict, Iterator, List, Set, Tuple

from ..dropin.mends import known_errors
from . import libraries
from .libraries import Answer

_DEPTHS = ("", "*", "*/*", "*/*/*")
_NO_CHECKPOINT = (b"<", b"version https://git-lfs")
_PICKLES_IN_AN_OLD_FILE = 4  # The object comes after three short ones.
#: The bytes of the length with which each instruction for bulk data starts.
_BULK = {"BINBYTES": 4, "BINBYTES8": 8, "BYTEARRAY8": 8, "BINUNICODE8": 8, "BINSTRING": 4}
_LONGEST_NAME = 200


def below(root: str) -> List[str]:
    """Of the snapshots of one training run, which differ only in their digits, the last."""
    found: Dict[str, str] = {}
    for depth in _DEPTHS:
        for path in sorted(glob.glob(os.path.join(glob.escape(root), depth, "*.p[kt]*"))):
            is_ours = "-packages" not in path[len(root) :] and os.path.isfile(path)
            if is_ours and path.endswith((".pkl", ".pt", ".pth")):
                found[re.sub(r"\d{4,}", "", path)] = path
    return list(found.values())


def _instructions(file: IO[bytes]) -> Iterator[Tuple[str, object]]:
    """Those of one pickle. Bulk data is skipped."""
    while True:
        opcode = pickletools.code2op[file.read(1).decode("latin-1")]  # type: ignore[attr-defined]
        argument = None
        if opcode.name in _BULK or opcode.name == "BINUNICODE":
            size = int.from_bytes(file.read(_BULK.get(opcode.name, 4)), "little")
            if size > _LONGEST_NAME:
                file.seek(size, os.SEEK_CUR)
            else:
                argument = file.read(size).decode("latin-1")
        elif opcode.arg:
            argument = opcode.arg.reader(file)
        yield opcode.name, argument
        if opcode.name == "STOP":
            return


def _globals(file: IO[bytes]) -> Iterator[Tuple[str, str]]:
    """From protocol 4, a module and a name are the last two values, which may be remembered."""
    memo: Dict[object, object] = {}
    before, last = None, None
    for instruction, argument in _instructions(file):
        if instruction == "GLOBAL":
            module, _, name = str(argument).partition(" ")
            yield module, name
        elif instruction == "STACK_GLOBAL":
            yield str(before), str(last)
        if instruction == "MEMOIZE":
            memo[len(memo)] = last
        elif instruction != "FRAME":
            before, last = last, memo.get(argument) if instruction.endswith("GET") else argument


def _names(file: IO[bytes]) -> Set[Tuple[str, str]]:
    """As many as can be read."""
    names: Set[Tuple[str, str]] = set()
    try:
        if file.read(2) == b"PK":
            archive = zipfile.ZipFile(file)
            member = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
            names.update(_globals(archive.open(member)))
        else:
            file.seek(0)
            for _ in range(_PICKLES_IN_AN_OLD_FILE):
                names.update(_globals(file))
    except Exception:  # Each layer has its own errors for the end of a file, or damage to it.
        pass
    return names


def examine(path: str) -> Iterator[Answer]:
    try:
        with open(path, "rb") as file:
            is_checkpoint = not file.read(64).lstrip().startswith(_NO_CHECKPOINT)
            file.seek(0)
            names = _names(file)
    except OSError as error:
        yield Answer(f"a file can't be read ({error.strerror})", "make it readable")
        return
    if not is_checkpoint:
        known = known_errors.TABLE["not-a-checkpoint"]
        yield Answer(known.cause, known.remedy)
    for module, name in sorted(names):
        is_a_name = re.fullmatch(r"[\w.]+", module + name, re.ASCII)
        if is_a_name and module.partition(".")[0] in libraries.INSPECTED:
            yield from libraries.check_import(module, [name.partition(".")[0]])
