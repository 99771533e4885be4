"""The "modules" section of users' tables, which knows an operator by its whole Python file.

No command writes it. All that keeps those tables working is here.
"""

import re
from typing import Iterator, List

from . import digests
from .fingerprints import Table
from .replacement import Replacement

_PYTHON_TOKEN = re.compile(
    r"""(?P<comment> \#[^\n]* | \\\n )
      | (?P<prefix>[rRbBuUfF]{0,2}) (?P<quote>\"{3}|'{3}|"|') (?P<body>(?:\\.|[^\\])*?) (?P=quote)
      | \n(?P<indent>[ \t]*) | \w+ | \S""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)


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


def of_module(text: str) -> str:
    """The digest of a Python file; docstrings and the style of quotes do not count either."""
    return digests.of_tokens(" ".join(line) for line in _python_statements(text))


def vouches_for(table: Table, text: str, replacement: Replacement) -> bool:
    """A file is listed under its operator, which also stands for the filters built on that."""
    if not table.modules or not replacement.is_operator:
        return False
    names = [replacement.name, *(each.name for each in replacement.needs.get("upfirdn2d", ()))]
    return any(of_module(text) in table.modules.get(name, ()) for name in names)
