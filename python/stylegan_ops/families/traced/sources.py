"""From a running function to its syntax. A text counts only if it compiles to that very code."""

import __future__

import ast
import functools
import linecache
import sys
import warnings
from types import CodeType, FunctionType
from typing import Dict, Iterator, List, Optional, Union

from ...reads import bytecode
from ...reads.redirect import original_of

Definition = Union[ast.FunctionDef, ast.Lambda]

_FUTURE = sum({getattr(__future__, name).compiler_flag for name in __future__.all_feature_names})

_given: Dict[int, str] = {}  # By the identity of a module's variables.


def note_text(variables: Dict[str, object], text: str) -> None:
    """For a module that has no file, as in NVlabs' pickles."""
    _given[id(variables)] = text


def _texts(function: FunctionType) -> Iterator[str]:
    variables, path = function.__globals__, function.__code__.co_filename
    yield _given.get(id(variables), "")
    yield "".join(linecache.getlines(path, variables))  # Notebooks put their cells there.
    yield "".join(linecache.getlines(str(variables.get("__file__")), variables))
    if variables.get("__name__") == "__main__" and sys.argv[:1] == ["-c"]:
        yield from getattr(sys, "orig_argv", [])[-len(sys.argv) :][:1]


@functools.lru_cache(maxsize=32)
def _statements(text: str) -> List[ast.stmt]:
    return ast.parse(text).body


def _compiled(statements: List[ast.stmt], like: CodeType) -> Iterator[CodeType]:
    module = ast.parse("")
    module.body = statements
    return bytecode.nested(compile(module, like.co_filename, "exec", like.co_flags & _FUTURE, True))


def _first_line(node: Union[ast.stmt, ast.Lambda]) -> int:
    return min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))


def _definition_in(text: str, code: CodeType) -> Optional[Definition]:
    statements, line = _statements(text), code.co_firstlineno
    around = [each for each in statements if _first_line(each) <= line][-1:]
    found = [
        node
        for statement in around
        for node in ast.walk(statement)
        if isinstance(node, (ast.FunctionDef, ast.Lambda))
        and (getattr(node, "name", "<lambda>"), _first_line(node)) == (code.co_name, line)
    ]
    # Python compiles a method call otherwise if the module imports the name. Notebooks compile
    # each statement alone.
    imports: List[ast.stmt] = [s for s in statements if isinstance(s, (ast.Import, ast.ImportFrom))]
    units = imports + around, around, statements
    return found[0] if len(found) == 1 and any(code in _compiled(u, code) for u in units) else None


_definitions: Dict[CodeType, Optional[Definition]] = {}


def definition_of(function: FunctionType) -> Optional[Definition]:
    """Of a function's own code, if it has been redirected."""
    code = original_of(function).__code__
    if code not in _definitions:
        found = None
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Importing it has given them already.
            for text in _texts(function):
                try:
                    found = _definition_in(text, code)
                except (SyntaxError, ValueError):
                    continue
                if found is not None:
                    break
        _definitions[code] = found
    return _definitions[code]
