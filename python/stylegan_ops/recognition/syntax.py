"""Digests of a function, with the helpers that it reaches, by its syntax tree.

Layout, quotes, comments, docstrings, annotations and the rest of the file don't count. Nor does
the way in which something was imported. Every Python from 3.6 gives the same digest.
"""

import ast
import hashlib
import tokenize
import warnings
from typing import Collection, Dict, Iterator, List, NamedTuple, Optional, Set, Tuple, Union

# What these hold is the same everywhere, so a name from them counts by its whole path. Any other
# import counts by its last name, since forks move their modules about.
_LIBRARIES = ("torch", "numpy", "scipy", "math", "contextlib", "warnings")
_IGNORED_FIELDS = ("ctx", "kind", "annotation", "returns", "type_comment")
# The field that holds the value in each kind of constant. Python 3.8 merged them.
_CONSTANTS = {"Constant": "value", "NameConstant": "value", "Num": "n", "Str": "s", "Bytes": "s"}
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_SCOPES = (*_DEFINITIONS, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class Import(NamedTuple):
    level: int  # The number of leading dots.
    module: str
    name: Optional[str]  # None for a plain `import`.

    @property
    def path(self) -> List[str]:
        return [part for part in (*self.module.split("."), self.name) if part]


class Closure(NamedTuple):
    """A function with all that it reaches in its file."""

    digest: str
    statements: List[ast.stmt]


def read(path: str) -> str:
    """A Python file's text, as Python decodes it. May raise OSError, SyntaxError or ValueError."""
    with tokenize.open(path) as file:
        return file.read()


def constant(node: ast.AST) -> object:
    """The value of a literal number or string, and None for any other node."""
    return getattr(node, _CONSTANTS.get(type(node).__name__, ""), None)


def _imports(node: ast.AST) -> Iterator[Tuple[str, Import]]:
    """The names that an import statement binds."""
    if isinstance(node, ast.ImportFrom):
        for alias in node.names:
            yield alias.asname or alias.name, Import(node.level, node.module or "", alias.name)
    elif isinstance(node, ast.Import):
        for alias in node.names:
            module = alias.name if alias.asname else alias.name.partition(".")[0]
            yield alias.asname or module, Import(0, module, None)


def _in_scope(node: ast.AST) -> Iterator[ast.AST]:
    """A node and those below it, but not the insides of functions, classes and comprehensions."""
    yield node
    if not isinstance(node, _SCOPES):
        for child in ast.iter_child_nodes(node):
            yield from _in_scope(child)


def _bound_by(statement: ast.AST) -> Iterator[str]:
    """The names that a statement defines, assigns or alters, as `name.field = 1` does."""
    for node in _in_scope(statement):
        if isinstance(node, _DEFINITIONS):
            yield node.name
        elif isinstance(getattr(node, "ctx", None), (ast.Store, ast.Del)):
            while isinstance(node, (ast.Attribute, ast.Subscript)):
                node = node.value
            if isinstance(node, ast.Name):
                yield node.id


def _statements_by_name(body: List[ast.stmt]) -> Dict[str, List[ast.stmt]]:
    found: Dict[str, List[ast.stmt]] = {}
    for statement in body:
        for name in set(_bound_by(statement)):
            found.setdefault(name, []).append(statement)
    return found


def _locals(function: Union[ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda]) -> Set[str]:
    names = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
    for statement in function.body if isinstance(function.body, list) else ():
        for node in _in_scope(statement):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                names.add(node.id)
    declared = [node.names for node in ast.walk(function) if isinstance(node, ast.Global)]
    return names.difference(*declared)


def _does_nothing(node: object) -> bool:
    """True of `pass` and of a docstring."""
    is_text = isinstance(node, ast.Expr) and isinstance(constant(node.value), str)
    return is_text or isinstance(node, ast.Pass)


class Source:
    """The text of one module. One that this Python cannot parse counts as empty."""

    def __init__(self, text: str) -> None:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Importing it has given them already.
                self.tree = ast.parse(text.lstrip("\ufeff"))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            self.tree = ast.parse("")
        #: The top-level statements that define or alter each name.
        self.statements = _statements_by_name(self.tree.body)
        #: What each imported name may be. The name "*" has the modules that are imported whole.
        self.imports: Dict[str, List[Import]] = {}
        for statement in self.tree.body:
            for node in _in_scope(statement):
                for name, origin in _imports(node):
                    self.imports.setdefault(name, []).append(origin)

    def members(self, owner: str) -> Dict[str, List[ast.stmt]]:
        """The statements that define each method and attribute of a top-level class."""
        classes = [s for s in self.statements.get(owner, ()) if isinstance(s, ast.ClassDef)]
        return _statements_by_name(classes[-1].body) if classes else {}

    def definition(self, target: str) -> Optional[ast.FunctionDef]:
        """The `def` of a top-level function or of a "Class.method"."""
        owner, _, name = target.rpartition(".")
        statements = (self.members(owner) if owner else self.statements).get(name, ())
        nodes = [node for statement in statements for node in _in_scope(statement)]
        found = [node for node in nodes if isinstance(node, ast.FunctionDef) and node.name == name]
        return found[-1] if found else None

    def closure(self, target: str, without: Collection[str] = ()) -> Optional[Closure]:
        """That of a function or "Class.method", or None if there is none.

        The helpers that are named in `without` count by their names alone.
        """
        if self.definition(target) is None:
            return None
        writer = _Writer(self, target, without)
        try:
            text = writer.text()
        except RecursionError:
            return None
        return Closure(hashlib.sha256(text.encode("ascii")).hexdigest()[:32], writer.statements)


class _Writer:
    """Writes a function and all that it reaches in a form that is the same on every Python."""

    def __init__(self, source: Source, target: str, without: Collection[str]) -> None:
        self._source, self._without = source, without
        self._owner = target.rpartition(".")[0]
        self._members = source.members(self._owner)
        self._reached = [target]
        #: Those that `text` has written.
        self.statements: List[ast.stmt] = []

    def text(self) -> str:
        parts = []
        for name in self._reached:  # It grows meanwhile.
            owner, _, member = name.rpartition(".")
            if owner:  # A later `Class.method = ...` counts too.
                later = self._source.statements[owner]
                statements = self._members[member]
                statements = statements + [s for s in later if not isinstance(s, ast.ClassDef)]
            else:
                statements = self._source.statements[name]
            self.statements += statements
            parts.append(self._write(statements, set()))
        return "\n".join(parts)

    def _reach(self, name: str) -> None:
        if name not in self._reached and name not in self._without:
            self._reached.append(name)

    def _global(self, name: str) -> str:
        if name in self._without:
            return name
        if name in self._source.statements:
            self._reach(name)
        spellings = {
            ".".join(each.path if each.path[0] in _LIBRARIES and not each.level else each.path[-1:])
            for each in self._source.imports.get(name, ())
        }
        if any(spelling.partition(".")[0] in _LIBRARIES for spelling in spellings):
            return "|".join(sorted(spellings))
        return "|".join(sorted({name, *spellings}))

    def _write(self, node: object, local: Set[str]) -> str:
        kind = type(node).__name__
        if isinstance(node, list):
            kept = [self._write(each, local) for each in node if not _does_nothing(each)]
            return "[{}]".format(",".join(kept))
        if not isinstance(node, ast.AST):
            return ascii(node)
        if kind in _CONSTANTS or kind == "Ellipsis":
            return ascii(... if kind == "Ellipsis" else constant(node))
        if isinstance(node, ast.Name):
            return ascii(node.id if node.id in local else self._global(node.id))[1:-1]
        if isinstance(node, ast.Attribute):
            if getattr(node.value, "id", None) == "self" and node.attr in self._members:
                self._reach(f"{self._owner}.{node.attr}")
            return f"{self._write(node.value, local)}.{ascii(node.attr)[1:-1]}"
        fields = dict(ast.iter_fields(node))
        if kind == "Index":  # Python 3.9 dropped this and the next.
            return self._write(fields["value"], local)
        if kind == "ExtSlice":
            kind, fields = "Tuple", {"elts": fields["dims"]}
        elif kind == "JoinedStr":
            fields["values"] = [part for part in fields["values"] if constant(part) != ""]
        inside = local | _locals(node) if isinstance(node, _FUNCTIONS) else local  # Not defaults.
        written = [
            f"{name}={self._write(value, inside if name == 'body' else local)}"
            for name, value in sorted(fields.items())
            if name not in _IGNORED_FIELDS and value is not None and value != []
        ]
        return "{}({})".format(kind, ",".join(written))
