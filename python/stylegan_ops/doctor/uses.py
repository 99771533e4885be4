"""What one file needs of its surroundings, read from its syntax: modules, names, CUDA, a compiler.

What the file is ready to do without is left out: all that lies in a `try` that catches the error,
in that `try`'s handlers, or behind a test of a version, a platform or a name.
"""

import ast
import re
from typing import Dict, Iterator, List, NamedTuple, Optional, Set, Tuple

from ..dropin.mends import guards

# When a line runs, from the surest to the least sure.
ON_IMPORT, AS_SCRIPT, WHEN_CALLED, IN_A_BRANCH = range(4)

_TESTS_THE_SURROUNDINGS = re.compile(
    r"version|hasattr|find_spec|platform|type_checking|available|^(has|have)_|^(nt|posix|py[23])$"
)
_TESTS_THE_DEVICE = re.compile("cuda|gpu|device")
_CUDA_DEVICE = re.compile(r"cuda(:[\d{}%d]*)?$")
_NEEDS_A_GPU = re.compile(r"torch\.cuda\.(\w+Tensor|Event|Stream|set_device|current_\w+)$")
_SOURCE_SUFFIXES = (".cu", ".cpp", ".cc")
_COMPILES = ("torch.utils.cpp_extension.load", "torch.utils.cpp_extension.load_inline")
_DOTTED_NAME = re.compile(r"[A-Za-z_]\w*(\.\w+){2,}$")
_ERRORS = {"import": ModuleNotFoundError, "name": AttributeError, "method": AttributeError}


class Use(NamedTuple):
    #: 'import'; 'name' for a dotted name in a module, and 'assignment' for one that is set;
    #: 'method' for one that is called on an object of any class; 'cuda'; 'source' for the name of
    #: a C++ or CUDA file; 'compile' for a call of torch's compiler; 'mention' for a text that may
    #: name a class, such as "training.networks.Generator".
    kind: str
    name: str  # A relative import keeps its leading dots.
    line: int
    when: int
    #: The names after ``from name import``, or the keywords with which a name is called.
    details: Tuple[str, ...] = ()
    #: The function or class at the top level in which it lies, unless that runs in any case.
    owner: str = ""
    is_for_script: bool = False  # Whether it runs only when its file is the script.


class Needs(NamedTuple):
    uses: List[Use]
    is_script: bool  # Whether it has a main block or function, or parses a command line.
    #: The names that it supplies itself, as in ``np.float = float``, and those of its functions.
    assigned: Set[str]
    mentions: Dict[str, Set[str]]  # The words in the code of each owner.


class _Place(NamedTuple):
    when: int = ON_IMPORT
    knows_the_device: bool = False
    owner: str = ""
    is_for_script: bool = False


def _text(node: Optional[ast.AST]) -> str:
    """The value of a string literal, or the first piece of one that is being formatted."""
    if isinstance(node, ast.JoinedStr) and node.values:
        node = node.values[0]
    elif isinstance(node, ast.BinOp):
        node = node.left
    elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
        node = node.func.value if node.func.attr == "format" else None
    value = vars(node).get("value", vars(node).get("s")) if node else None  # `s` before 3.8.
    return value if isinstance(value, str) else ""


def _word(node: ast.AST) -> str:
    return str(getattr(node, "id", None) or getattr(node, "attr", None) or _text(node))


def _is_main_test(test: ast.AST) -> bool:
    return {"__name__", "__main__"} <= set(map(_word, ast.walk(test)))


def _branches(node: "ast.If | ast.IfExp", place: _Place) -> Iterator[Tuple[ast.AST, _Place]]:
    words = {_word(each).lower() for each in ast.walk(node.test)}
    yield node.test, place
    if any(map(_TESTS_THE_SURROUNDINGS.search, words)):
        return
    knows_the_device = place.knows_the_device or any(map(_TESTS_THE_DEVICE.search, words))
    is_main = _is_main_test(node.test)
    when = max(place.when, AS_SCRIPT if is_main else IN_A_BRANCH)
    inner = _Place(when, knows_the_device, place.owner, place.is_for_script or is_main)
    yield from ((child, inner) for child in ast.iter_child_nodes(node) if child is not node.test)


def _entry_points(tree: ast.Module) -> Set[ast.AST]:
    """The functions that a script calls as soon as it runs, such as its `main`."""
    mains = [each for each in tree.body if isinstance(each, ast.If) and _is_main_test(each.test)]
    statements = tree.body + [each for block in mains for each in block.body]
    calls = (n for each in statements if isinstance(each, ast.Expr) for n in ast.walk(each))
    called = {getattr(each.func, "id", None) for each in calls if isinstance(each, ast.Call)}
    return {each for each in tree.body if isinstance(each, ast.FunctionDef) and each.name in called}


def _owners(tree: ast.Module) -> Dict[ast.AST, str]:
    """The owner of each function that runs only if it, or its class, is named somewhere.

    A decorator may register it under any name.
    """
    kinds = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
    return {
        function: each.name
        for each in tree.body
        if isinstance(each, kinds) and not each.decorator_list and not each.name.startswith("__")
        for function in (each.body if isinstance(each, ast.ClassDef) else [each])
    }


def _walk(tree: ast.Module) -> Iterator[Tuple[ast.AST, _Place]]:
    """Each node that may run, once; of a chain of attributes, only the whole."""
    entry_points, owners = _entry_points(tree), _owners(tree)
    pending: List[Tuple[ast.AST, _Place]] = [(tree, _Place())]
    while pending:
        node, place = pending.pop()
        yield node, place
        while isinstance(node, ast.Attribute) and isinstance(node.value, ast.Attribute):
            node = node.value
        if isinstance(node, (ast.If, ast.IfExp)):
            pending += _branches(node, place)
            continue
        for child in ast.iter_child_nodes(node):
            is_function = isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda))
            if is_function and not isinstance(child, ast.arguments):
                when = max(place.when, AS_SCRIPT if node in entry_points else WHEN_CALLED)
                owner = owners.get(node, place.owner)
                pending.append((child, place._replace(when=when, owner=owner)))
            elif not isinstance(child, ast.ExceptHandler):
                pending.append((child, place))


def _aliases(tree: ast.AST) -> Dict[str, str]:
    """What each imported name stands for, unless the file gives it a second meaning."""
    meanings: Dict[str, Set[str]] = {}
    for node in ast.walk(tree):
        bound = []
        if isinstance(node, ast.Import):
            tops = ((each, each.name.partition(".")[0]) for each in node.names)
            bound = [(a.asname, a.name) if a.asname else (top, top) for a, top in tops]
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            bound = [(each.asname or each.name, f"{module}.{each.name}") for each in node.names]
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            bound = [(node.id, "")]
        elif isinstance(node, ast.arg):
            bound = [(node.arg, "")]
        elif isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            bound = [(node.name, "")]
        for name, meaning in bound:
            meanings.setdefault(name, set()).add(meaning)
    return {name: each.pop() for name, each in meanings.items() if len(each) == 1}


def _dotted(node: ast.AST, aliases: Dict[str, str]) -> str:
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    root = aliases.get(node.id) if isinstance(node, ast.Name) else None
    return ".".join([root, *reversed(parts)]) if root else ""


def _devices(node: ast.AST) -> Iterator[Tuple[ast.AST, bool]]:
    """The expressions that a node takes for a device, and whether each is only a default."""
    if isinstance(node, ast.Call):
        if _word(node.func) in ("to", "device"):
            yield from ((each, False) for each in node.args[:1])
        for keyword in node.keywords:
            if keyword.arg in ("device", "map_location", "default"):
                yield keyword.value, keyword.arg == "default"
    elif isinstance(node, ast.Assign) and "device" in _word(node.targets[0]).lower():
        yield node.value, False
    elif isinstance(node, ast.arguments):
        pairs = zip(reversed(node.args), reversed(node.defaults))
        yield from ((default, True) for each, default in pairs if "device" in each.arg)


def _cuda_uses(node: ast.AST, name: str, when: int) -> Iterator[Use]:
    is_moved = isinstance(node, ast.Call) and getattr(node.func, "attr", None) == "cuda"
    if is_moved or _NEEDS_A_GPU.match(name):
        yield Use("cuda", name, getattr(node, "lineno", 0), when)
    for device, is_default in _devices(node):
        if _CUDA_DEVICE.match(_text(device)):
            yield Use("cuda", "", getattr(device, "lineno", 0), IN_A_BRANCH if is_default else when)


def _uses(node: ast.AST, place: _Place, aliases: Dict[str, str]) -> Iterator[Use]:
    line, when = getattr(node, "lineno", 0), place.when
    name = _dotted(node, aliases) if isinstance(node, ast.Attribute) else ""
    if isinstance(node, ast.Import):
        yield from (Use("import", each.name, line, when) for each in node.names)
    elif isinstance(node, ast.ImportFrom):
        module = "." * node.level + (node.module or "")
        yield Use("import", module, line, when, tuple(each.name for each in node.names))
    elif name:
        is_stored = isinstance(getattr(node, "ctx", None), ast.Store)
        yield Use("assignment" if is_stored else "name", name, line, when)
    elif isinstance(node, ast.Call):
        called = _dotted(node.func, aliases)
        keywords = tuple(each.arg for each in node.keywords if each.arg)
        if called in _COMPILES:
            yield Use("compile", called, line, when)
        if called and keywords:
            yield Use("name", called, line, when, keywords)
        if isinstance(node.func, ast.Attribute) and called in (
            "",
            f"torch.Tensor.{node.func.attr}",
        ):
            yield Use("method", node.func.attr, line, IN_A_BRANCH)  # Its class is only a guess.
    elif _text(node).endswith(_SOURCE_SUFFIXES):
        yield Use("source", _text(node), line, when)
    elif _DOTTED_NAME.match(_text(node)):
        yield Use("mention", _text(node), line, max(when, WHEN_CALLED))
    if not place.knows_the_device:
        yield from _cuda_uses(node, name, when)


def _mentions(tree: ast.Module) -> Dict[str, Set[str]]:
    owners = _owners(tree)
    found: Dict[str, Set[str]] = {}
    pending: List[Tuple[ast.AST, str]] = [(tree, "")]
    while pending:
        node, owner = pending.pop()
        owner = owners.get(node, owner)
        word = node.name if isinstance(node, ast.alias) and node.asname else _word(node)
        found.setdefault(owner, set()).add(word.rpartition(".")[2])
        pending += [(child, owner) for child in ast.iter_child_nodes(node)]
    return found


def read(tree: ast.Module) -> Needs:
    aliases, uses, is_script = _aliases(tree), [], False
    for node, place in _walk(tree):
        parses_arguments = place.when == ON_IMPORT and _word(node) == "parse_args"
        is_script |= place.when == AS_SCRIPT or parses_arguments
        uses += [
            each._replace(owner=place.owner, is_for_script=place.is_for_script)
            for each in _uses(node, place, aliases)
        ]
    assigned = {use.name for use in uses if use.kind == "assignment"}
    assigned |= {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}

    caught = guards.caught_by_line(tree)
    catching = {kind: guards.aimed_at(error) | guards.CATCH_ALL for kind, error in _ERRORS.items()}
    others = guards.aimed_at(RuntimeError) | guards.CATCH_ALL
    unguarded = [u for u in uses if not catching.get(u.kind, others) & caught.get(u.line, set())]
    return Needs(sorted(unguarded, key=lambda use: use.line), is_script, assigned, _mentions(tree))
