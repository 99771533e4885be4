"""Digests of whole files that ignore comments, white space and line endings.

Python is recognised by function (see `syntax`). Its files are digested only for the sake of users'
tables that have a "modules" section.
"""

import hashlib
import re
from typing import Iterable, Iterator, List

_C_TOKEN = re.compile(
    r"""(?P<comment> //[^\n]* | /\*.*?\*/ )
      | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*' | \w+ | \n | \+\+ | -- | && | \S""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_PYTHON_TOKEN = re.compile(
    r"""(?P<comment> \#[^\n]* | \\\n )
      | (?P<prefix>[rRbBuUfF]{0,2}) (?P<quote>\"{3}|'{3}|"|') (?P<body>(?:\\.|[^\\])*?) (?P=quote)
      | \n(?P<indent>[ \t]*) | \w+ | \S""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)


def read(path: str) -> str:
    """A source file's text, whatever its line endings and whatever the locale."""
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


def _python_statements(text: str) -> Iterator[List[str]]:
    """The logical lines of Python source, without docstrings.

    Each starts with its nesting depth. Strings are written in double quotes, after their prefix.
    """
    indents = [0]
    indent = brackets = 0
    line: List[str] = []
    for match in _PYTHON_TOKEN.finditer(text + "\n"):
        token = match.group()
        if match.group("quote"):
            line.append('{}"{}"'.format(match.group("prefix").lower(), match.group("body")))
        elif match.group("indent") is None:
            if match.group("comment") is None:
                brackets += (token in "([{") - (token in ")]}")
                line.append(token)
        elif brackets <= 0:
            if line and not (len(line) == 1 and line[0].endswith('"')):
                indents = [outer for outer in indents if outer < indent] + [indent]
                yield [str(len(indents) - 1), *line]
            line = []
            indent = len(match.group("indent").expandtabs())


def _digest(tokens: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(tokens).encode("utf-8")).hexdigest()[:32]


def of_source(text: str) -> str:
    """The digest of a C++ or CUDA file."""
    return _digest(c_tokens(text))


def of_module(text: str) -> str:
    """The digest of a Python file; docstrings and the style of quotes do not count either."""
    return _digest(" ".join(line) for line in _python_statements(text))
