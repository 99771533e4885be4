"""Read a matrix file. Everything that can be wrong with it is found here, before any download."""

import fnmatch
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from pathlib import Path

from stylegan_factory import facts, project
from stylegan_factory.cell import PURE, Cell, Target, version_key
from stylegan_factory.matrix import arches, cross, document, values
from stylegan_factory.matrix.document import Node
from stylegan_factory.matrix.select import select

MAX_CELLS = 5_000  # Counted before `exclude`.
MAX_PATTERNS = 1_000  # Each is held against every cell.
PLACEHOLDER_URL = "https://<index-url>"

_KEYS = (
    *cross.AXES,
    *("arch-lists", "exclude", "include", "universal"),
    *("default", "index-url", "repository", "containers", "waivers"),
)


@dataclass(frozen=True)
class Matrix:
    cells: tuple[Cell, ...]
    default: tuple[Cell, ...]
    index_url: str
    repository: str | None
    arch_lists: cross.ArchLists
    containers: Mapping[str, str]  # From a pattern of CUDA versions to an image.
    waivers: Mapping[str, str]  # From a pattern of identifiers to the reason.

    def universal(self, platform: str) -> tuple[Target, ...]:
        """The targets of a platform's universal wheel; none if it has no such wheel."""
        cells = (cell for cell in self.cells if cell.identifier == f"universal-{platform}")
        return next((cell.targets for cell in cells), ())

    def image(self, cell: Cell) -> str | None:
        """The image that builds a cell. For a universal wheel, that of its newest CUDA."""
        cuda = max((target.cuda for target in cell.targets), key=version_key, default="")
        patterns = (pattern for pattern in self.containers if fnmatch.fnmatchcase(cuda, pattern))
        return next((self.containers[pattern] for pattern in patterns), None)


def load(path: Path = project.MATRIX) -> Matrix:
    root = document.read(path)
    fields = root.fields(_KEYS)
    absent = Node("", root.where)
    waivers = fields.get("waivers", absent).pairs()
    _limit_patterns([fields.get("default", absent), fields.get("exclude", absent), *dict(waivers)])
    lists = cross.arch_lists(fields.get("arch-lists", absent))
    located = list(_universal(fields.get("universal", absent)))
    located += ((point.cell(), point.cuda_node) for point in _points(root, fields, lists))
    if not located:
        raise root.error("the matrix has no cells.", "Add some, such as `torch: {1.12: [11.6]}`.")
    cells = _unique(located)
    for pattern, reason in waivers:
        select(cells, [pattern])
        if not reason.text():
            raise pattern.error("this waiver gives no reason.", "Write `pattern: reason`.")
    index_url = values.url(fields.get("index-url", Node(PLACEHOLDER_URL, root.where)))
    return Matrix(
        cells,
        tuple(select(cells, [fields["default"]])) if "default" in fields else cells,
        index_url,
        _repository(fields.get("repository"), index_url),
        lists,
        dict(_container(*pair) for pair in fields.get("containers", absent).pairs()),
        {pattern.text(): reason.text() for pattern, reason in waivers},
    )


def _repository(named: Node | None, index_url: str) -> str | None:
    """The one that the matrix names, or else the one whose GitHub Pages serve the index."""
    if named and named.value:
        return values.url(named, schemes="https?")
    pages = re.match(r"https://([\w-]+)\.github\.io(?:/([\w.-]+))?(?:/|$)", index_url)
    if not pages:
        return None
    return f"https://github.com/{pages[1]}/{pages[2] or f'{pages[1]}.github.io'}"


def _limit_patterns(nodes: Sequence[Node]) -> None:
    if sum(node.size for node in nodes) > MAX_PATTERNS:
        raise max(nodes, key=lambda node: node.size).error(
            f"`default`, `exclude` and the waivers' patterns have more than {MAX_PATTERNS} words.",
            "Use globs, such as `pt1*`.",
        )


def _points(root: Node, fields: Mapping[str, Node], lists: cross.ArchLists) -> list[cross.Point]:
    """The crossed axes, less `exclude`, plus `include`."""
    room = MAX_CELLS
    choose = cache(partial(cross.chosen_lists, lists=lists))  # Many entries may inherit one `arch`.

    def crossed(entry: Node, axes: Mapping[str, Node]) -> list[cross.Point]:
        nonlocal room
        points = list(islice(cross.points(entry, axes, choose), room + 1))
        room -= len(points)
        if room < 0:
            cause = f"the matrix has more than {MAX_CELLS} cells."
            raise axes["torch"].error(cause, "List fewer versions, or split it into files.")
        return points

    points = crossed(root, fields) if "torch" in fields or "cuda" in fields else []
    if "exclude" in fields:
        points = cross.exclude(points, fields["exclude"])
    inherited = {axis: fields[axis] for axis in ("arch", "platform") if axis in fields}
    for entry in fields["include"].items() if "include" in fields else ():
        points += crossed(entry, inherited | entry.fields(cross.AXES))
    return points


def _universal(node: Node) -> Iterator[tuple[Cell, Node]]:
    for key, compilers in node.pairs():
        if key.text() == PURE:
            if compilers.pairs():
                raise key.error("the pure Python wheel holds no device code.", "Write `any: {}`.")
            yield Cell(PURE), key
            continue
        platform = values.platform(key)
        targets: dict[str, Target] = {}
        for cuda, wanted in compilers.pairs():
            for target in arches.targets(arches.parse(wanted), cuda):
                if (first := targets.setdefault(target.arch, target)) is not target:
                    cause = f"CUDA {first.cuda} already compiles {target.arch} for this wheel."
                    raise wanted.error(cause, "Keep it in one list only.")
        if not targets:
            raise key.error("this wheel has no GPUs.", "Give some, such as `{11.8: 8.0 9.0+PTX}`.")
        yield Cell(platform, tuple(sorted(targets.values()))), key


def _unique(located: list[tuple[Cell, Node]]) -> tuple[Cell, ...]:
    seen: dict[str, Node] = {}
    for cell, node in located:
        if cell.identifier in seen:
            raise node.error(
                f"two cells have the tag {cell.tag} on {cell.platform}; "
                f"the first is at {seen[cell.identifier].where}.",
                "A tag holds the torch minor only. Remove one, or give it a named arch list.",
            )
        seen[cell.identifier] = node
    return tuple(cell for cell, _ in located)


def _container(key: Node, image: Node) -> tuple[str, str]:
    if not re.fullmatch(r"\w[\w./:@-]*", image.text(), re.ASCII):
        raise image.error(f"`{image.text()}` is not an image.", "Write `registry/name:tag`.")
    if "*" not in key.text():
        return values.cuda(key), image.text()
    if len(key.words()) > 1 or not fnmatch.filter(facts.cudas(), key.text()):
        raise key.error(f"the pattern `{key.text()}` matches nothing.", "Write it like `12.*`.")
    return key.text(), image.text()
