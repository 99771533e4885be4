"""Digests of C++ and CUDA files that ignore comments, white space and line endings."""

import hashlib
import re
from typing import Iterable, Iterator

_C_TOKEN = re.compile(
    r"""(?P<comment> //[^\n]* | /\*.*?\*/ )
      | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*' | \w+ | \n | \+\+ | -- | && | \S""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)


def read(path: str) -> str:
    """A C++ file's or a script's text, whatever its line endings and whatever the locale."""
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        return file.read()


def c_tokens(text: str) -> Iterator[str]:
    """The tokens of C++ or CUDA source. Only the line end that closes a directive counts."""
    in_directive = False
    for match in _C_TOKEN.finditer(text.replace("\\\n", "") + "\n"):
        token = match.group()
        if token == "\n":
            if in_directive:
                yield token
            in_directive = False
        elif match.group("comment") is None:
            in_directive = in_directive or token == "#"
            yield token


def of_tokens(tokens: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(tokens).encode("utf-8")).hexdigest()[:32]


def of_source(text: str) -> str:
    """The digest of a C++ or CUDA file."""
    return of_tokens(c_tokens(text))
