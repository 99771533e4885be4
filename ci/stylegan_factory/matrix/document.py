"""YAML as nodes that know their line. Every scalar stays text, so 1.10 is never 1.1."""

import codecs
import difflib
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml

from stylegan_factory import facts
from stylegan_factory.errors import MatrixError

MAX_BYTES = 256 * 1024
MAX_NODES = 20_000  # Keys and words, with each alias counted as what it stands for.
MAX_WORD = 1_000  # Characters.
MAX_DEPTH = 16

_SYNTAX = (
    "Indent with spaces, close each bracket and quote, and quote a pattern that starts with *."
)


def suggest(word: str, known: Collection[str]) -> str:
    """A remedy for a word that is not among the known ones."""
    close = difflib.get_close_matches(word.lower(), known, n=1)
    return (f"Did you mean `{close[0]}`? " if close else "") + f"Known: {', '.join(known)}."


@dataclass(frozen=True, eq=False)
class Node:
    """Text, a list, or a mapping (a dict from each key's text to that key and its value)."""

    value: "str | list[Node] | dict[str, tuple[Node, Node]]"
    where: str  # `matrix.yaml:12`, or the option that gave the value.
    size: int = 1  # What it counts towards MAX_NODES.

    def error(self, cause: str, remedy: str) -> MatrixError:
        return MatrixError(f"{self.where}: {cause}", remedy)

    def text(self) -> str:
        if not isinstance(self.value, str):
            raise self.error("a single value belongs here.", "Remove the list or mapping.")
        return self.value.strip()

    def items(self) -> "list[Node]":
        """A list's items. Anything else is a list of one, and nothing is an empty list."""
        return self.value if isinstance(self.value, list) else [self] if self.value else []

    def words(self) -> "list[Node]":
        """The items, split further at spaces, commas and semicolons."""
        return [Node(word, item.where) for item in self.items() for word in _words(item.text())]

    def pairs(self) -> "list[tuple[Node, Node]]":
        if self.value and not isinstance(self.value, dict):
            raise self.error("a mapping belongs here.", "Write `key: value`, with the space.")
        return list(self.value.values()) if isinstance(self.value, dict) else []

    def fields(self, known: Collection[str]) -> "dict[str, Node]":
        """A mapping that has no keys but the known ones."""
        for key, value in self.pairs():
            if key.text() not in known:
                hint = "" if value.value else " Inside { }, put [ ] around a list with commas."
                raise key.error(f"unknown key `{key.text()}`.", suggest(key.text(), known) + hint)
        return {key.text(): value for key, value in self.pairs()}


def _words(text: str) -> list[str]:
    return re.findall(r"[^\s,;]+", "+".join(part.strip() for part in text.split("+")))


def read(path: Path) -> Node:
    text = _decode(path)
    try:
        return _Composer(path, yaml.parse(text, facts.LOADER)).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        began = (
            f" ({error.context} on line {mark.line + 1})" if (mark := error.context_mark) else ""
        )
        raise MatrixError(f"{path}:{line}: not YAML: {error.problem}{began}.", _SYNTAX) from None


def _decode(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise MatrixError(f"{path}: {error.strerror}.", "Give --matrix a YAML file.") from None
    if len(data) > MAX_BYTES:
        raise MatrixError(f"{path}: larger than {MAX_BYTES // 1024} KiB.", "Is it the right file?")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # A byte of a legacy encoding does no harm in a comment, and no value accepts its replacement.
    text = data.decode("utf-16" if wide else "utf-8-sig", errors="replace")
    if control := yaml.reader.Reader.NON_PRINTABLE.search(text):
        line = text.count("\n", 0, control.start()) + 1
        raise MatrixError(
            f"{path}:{line}: holds the control character U+{ord(control[0]):04X}.",
            "Remove it, and save the file as UTF-8.",
        )
    return text.replace("\N{NO-BREAK SPACE}", " ")  # As copied from a web page.


class _Composer:
    """Builds nodes from PyYAML's events and their marks, and stops at a limit before any harm.

    PyYAML's own composer has no limit on nesting and refuses an anchor that is set twice, and
    ruamel.yaml's refuses a tab after a colon. Matrices that this one reads would then not open.
    """

    def __init__(self, path: Path, events: Iterator[yaml.Event]) -> None:
        self._path = path
        self._events = events
        self._anchors: dict[str, Node] = {}
        self._count = 0

    def document(self) -> Node:
        roots = [
            self._node(event, 0) for event in self._events if isinstance(event, yaml.NodeEvent)
        ]
        roots = [root for root in roots if root.value] or [Node("", f"{self._path}:1")]
        if len(roots) > 1:
            raise roots[1].error("a second document starts here.", "Remove the `---` above it.")
        return roots[0]

    def _node(self, event: yaml.NodeEvent, depth: int) -> Node:
        here = Node("", f"{self._path}:{event.start_mark.line + 1 if event.start_mark else 1}")
        if depth > MAX_DEPTH:
            raise here.error(f"nested more than {MAX_DEPTH} deep.", "No key needs more than three.")
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise here.error(f"the alias *{event.anchor} has no anchor before it.", _SYNTAX)
            return self._counted(self._anchors[event.anchor], here)
        if isinstance(event, yaml.ScalarEvent):
            null = not event.style and event.value in ("~", "null")
            node = self._counted(_scalar("" if null else event.value, here), here)
        else:
            start = self._count
            self._counted(here, here)
            children = []
            while isinstance(child := next(self._events), yaml.NodeEvent):
                children.append(self._node(child, depth + 1))
            value = _mapping(children) if isinstance(event, yaml.MappingStartEvent) else children
            node = Node(value, here.where, self._count - start)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _counted(self, node: Node, here: Node) -> Node:
        self._count += node.size
        if self._count > MAX_NODES:
            cause = f"more than {MAX_NODES} keys and words, with the aliases expanded."
            raise here.error(cause, "Use fewer aliases, or split the matrix into files.")
        return node


def _scalar(text: str, here: Node) -> Node:
    """Runs of spaces become one, so that a value costs no more to read than its words do."""
    text = " ".join(text.split())
    words = _words(text)
    if any(len(word) > MAX_WORD for word in words):
        raise here.error(f"a word of more than {MAX_WORD} characters.", "Is it the right file?")
    return Node(text, here.where, max(1, len(words), len(text) // 20))


def _mapping(children: list[Node]) -> dict[str, tuple[Node, Node]]:
    pairs: dict[str, tuple[Node, Node]] = {}
    for key, value in zip(children[::2], children[1::2], strict=True):
        if key.text() in pairs:
            cause = f"duplicate key `{key.text()}`, first at {pairs[key.text()][0].where}."
            raise key.error(cause, "Merge the two entries.")
        pairs[key.text()] = key, value
    return pairs
