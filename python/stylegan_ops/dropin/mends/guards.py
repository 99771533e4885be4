"""Finds out whether a program is ready for an error, so that a mend can leave that error to it.

A guard is a handler that would catch the error and go on: ``try: import old`` with
``except ImportError: old = None``, in the frame that fails or in any frame that called it.
"""

import ast
import dis
import functools
import linecache
import os
from types import CodeType, FrameType
from typing import Dict, FrozenSet, Iterator, List, NamedTuple, Optional, Set, Tuple, Type

Names = FrozenSet[str]

CATCH_ALL = frozenset({"Exception", "BaseException"})
_EXITS = {"exit", "_exit", "quit"}
_REPORTS = {"print_exc", "format_exc", "exception"}
_IMPORT_MACHINERY = ("importlib", "_frozen_importlib", "runpy")
_WORKERS = ("concurrent", "multiprocessing", "threading")  # They only pass a failure on.
_LIBRARY_FOLDERS = ("site-packages", "dist-packages")
_STANDARD_LIBRARY = os.path.dirname(ast.__file__) + os.sep
_OUR_PACKAGE = __name__.partition(".")[0]


class Guard(NamedTuple):
    place: str  # The file and line of the guarded statement.
    is_aimed: bool  # False for a program's catch-all, which may not be meant for this error.


def _names_in(*expressions: ast.AST) -> Names:
    nodes = (node for expression in expressions for node in ast.walk(expression))
    names = (getattr(node, "id", None) or getattr(node, "attr", None) for node in nodes)
    return frozenset(filter(None, names))


def _gives_up(handler: ast.ExceptHandler) -> bool:
    """Whether it ends in `raise` or `exit`, or is a catch-all that only reports a traceback."""
    last = handler.body[-1]
    called = _names_in(last) if isinstance(last, ast.Expr) else frozenset()
    is_catch_all = handler.type is None or _names_in(handler.type) <= CATCH_ALL
    only_reports = called & _REPORTS and all(isinstance(each, ast.Expr) for each in handler.body)
    return isinstance(last, ast.Raise) or bool(called & _EXITS or (is_catch_all and only_reports))


def _caught_round_body(node: ast.AST) -> Iterator[str]:
    for handler in getattr(node, "handlers", ()):
        if not _gives_up(handler):
            yield from _names_in(handler.type) if handler.type else CATCH_ALL
    if isinstance(node, ast.With):  # As in `with suppress(ImportError)`.
        for item in node.items:
            names = _names_in(*getattr(item.context_expr, "args", ()))
            yield from (name for name in names if name.endswith(("Error", "Exception")))


def caught_by_line(tree: ast.AST) -> Dict[int, Names]:
    """For each guarded line, the names in the handlers round it within its own function."""
    caught: Dict[int, Names] = {}
    pending: List[Tuple[ast.AST, Names]] = [(tree, frozenset())]
    while pending:
        node, outside = pending.pop()
        if outside and hasattr(node, "lineno"):
            caught[node.lineno] = outside
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)):
            inside: Names = frozenset()
        else:
            inside = outside.union(_caught_round_body(node))
        body = set(map(id, getattr(node, "body", ()))) if inside != outside else ()
        pending += [(n, inside if id(n) in body else outside) for n in ast.iter_child_nodes(node)]
    return caught


def aimed_at(error: Type[BaseException]) -> Names:
    """The names by which a handler catches an error on purpose."""
    return frozenset(base.__name__ for base in error.__mro__[:-1]) - CATCH_ALL


@functools.lru_cache(maxsize=64)
def _caught_in_source(source: str) -> Dict[int, Names]:
    try:
        return caught_by_line(ast.parse(source))
    except (SyntaxError, ValueError):  # A notebook's cell, or a file that has been edited since.
        return {}


@functools.lru_cache(maxsize=1024)
def _caught_at(code: CodeType, path: str, line: int) -> Optional[Names]:
    """None if the code has handlers, but no source from which to read them."""
    if not {dis.opmap.get("POP_EXCEPT"), dis.opmap.get("SETUP_WITH")} & set(code.co_code[::2]):
        return frozenset()
    # Python 3.13 keeps the text of `-c` under the name that all `exec` code has too.
    source = "" if path == "<string>" else "".join(linecache.getlines(path))
    return _caught_in_source(source).get(line, frozenset()) if source else None


def _spelled_out(names: Names, frame: FrameType) -> Set[str]:
    """Add the classes behind a handler such as ``except OPTIONAL_ERRORS``."""
    found = set(names)
    for value in map(frame.f_globals.get, names):
        classes = value if isinstance(value, tuple) else (value,)
        found.update(each.__name__ for each in classes if isinstance(each, type))
    return found


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _is_library(frame: FrameType) -> bool:
    path = str(frame.f_globals.get("__file__"))  # Code from an archive has no whole path itself.
    is_installed = any(folder in path for folder in _LIBRARY_FOLDERS)
    return is_installed or path.startswith(_STANDARD_LIBRARY) or _package(frame) == _OUR_PACKAGE


def find(start: FrameType, error: Type[BaseException]) -> Optional[Guard]:
    """The guard that would handle `error` if the current instruction of `start` raised it.

    A library's catch-all round a call is none. That is how threads, workers and notebooks pass on
    a failure; round an import, it does mean that the import is optional.
    """
    frame: Optional[FrameType] = start
    is_direct = True  # Whether this frame makes the lookup, or the import that led to it.
    while frame is not None:
        is_machinery = _package(frame) in _IMPORT_MACHINERY
        if not is_machinery and _package(frame) not in _WORKERS:
            path, line = frame.f_code.co_filename, frame.f_lineno
            caught = _caught_at(frame.f_code, path, line)
            names = CATCH_ALL if caught is None else _spelled_out(caught, frame)
            is_import = is_direct and (frame is not start or issubclass(error, ImportError))
            if aimed_at(error) & names or (is_import and CATCH_ALL & names):
                return Guard(f"{path}:{line}", is_aimed=True)
            if CATCH_ALL & names and (is_direct or not _is_library(frame)):
                return Guard(f"{path}:{line}", is_aimed=_is_library(frame))
        is_direct = is_machinery and _package(frame) != "runpy"
        frame = frame.f_back
    return None
