"""Cross torch versions, CUDA versions, arch lists and platforms into cells."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from stylegan_factory.cell import DEFAULT_ARCH_LIST, Cell
from stylegan_factory.errors import MatrixError
from stylegan_factory.matrix import arches, values
from stylegan_factory.matrix.document import Node, suggest

AXES = ("torch", "cuda", "arch", "platform")

# None stands for the built-in default, which depends on the cell's CUDA and platform.
ArchLists = Mapping[str, Sequence[arches.Arch] | None]
Chosen = list[tuple[str, Sequence[arches.Arch] | None]]


@dataclass(frozen=True)
class Point:
    """A combination that `exclude` may still remove, so its arch list is not yet checked."""

    torch: str
    cuda: str
    arch: str
    platform: str
    wanted: Sequence[arches.Arch] | None
    cuda_node: Node

    def cell(self) -> Cell:
        wanted = self.wanted or arches.default(self.cuda_node, self.platform)
        targets = arches.targets(wanted, self.cuda_node)
        return Cell(self.platform, targets, self.torch, self.cuda, self.arch)


def arch_lists(node: Node) -> ArchLists:
    lists: dict[str, Sequence[arches.Arch] | None] = {DEFAULT_ARCH_LIST: None}
    for key, value in node.pairs():
        name = key.text().lower()
        if not re.fullmatch("[a-z][a-z0-9]*", name):
            cause = f"`{key.text()}` cannot be part of a wheel's version."
            raise key.error(cause, "Name the list with letters and digits, a letter first.")
        if lists.get(name):
            raise key.error(f"duplicate key `{name}`.", "Names ignore case: rename one list.")
        lists[name] = arches.parse(value)
    return lists


def points(
    entry: Node, fields: Mapping[str, Node], choose: Callable[[Node], Chosen]
) -> Iterator[Point]:
    """Every combination of an entry's axes. `choose` is `chosen_lists` with the matrix's lists."""
    chosen = choose(fields.get("arch", Node(DEFAULT_ARCH_LIST, entry.where)))
    platform = fields.get("platform", Node("linux_x86_64", entry.where))
    platforms = [values.platform(word) for word in _words(platform, "platform")]
    for torch, cuda in _versions(entry, fields):
        version = values.cuda(cuda)
        for name, wanted in chosen:
            for each in platforms:
                yield Point(torch, version, name, each, wanted, cuda)


def exclude(points: Sequence[Point], rules: Node) -> list[Point]:
    """The points that no rule matches. Each value of each rule must match something."""
    index: dict[str, dict[str, set[int]]] = {axis: defaultdict(set) for axis in AXES}
    for number, point in enumerate(points):
        for axis in AXES:
            index[axis][getattr(point, axis)].add(number)
    removed: set[int] = set()
    for rule in rules.items():
        hits = [
            set().union(*(_hits(axis, word, index[axis]) for word in _words(node, axis)))
            for axis, node in rule.fields(AXES).items()
        ]
        if not hits or not (matched := set.intersection(*hits)):
            raise rule.error("this exclusion matches nothing.", "Correct it or remove it.")
        removed |= matched
    return [point for number, point in enumerate(points) if number not in removed]


def _hits(axis: str, word: Node, present: Mapping[str, set[int]]) -> set[int]:
    pattern = word.text().lower()
    if not set(pattern) & set("*?["):
        if axis == "torch":
            pattern = values.torch(word)[0]
        elif axis != "arch":
            pattern = values.cuda(word) if axis == "cuda" else values.platform(word)
    if matched := [numbers for value, numbers in present.items() if fnmatchcase(value, pattern)]:
        return set().union(*matched)
    raise word.error(f"the {axis} `{word.text()}` matches nothing.", suggest(pattern, present))


def _words(node: Node, axis: str) -> list[Node]:
    if words := node.words():
        return words
    raise node.error(f"`{axis}` has no value here.", "Give it at least one.")


def _versions(entry: Node, fields: Mapping[str, Node]) -> Iterator[tuple[str, Node]]:
    """The pairs of a torch minor and a CUDA."""
    if "torch" not in fields:
        raise entry.error("no torch version is given.", "Add one, such as `torch: 1.12`.")
    torch, cuda = fields["torch"], fields.get("cuda")
    rows: Sequence[tuple[Node, Node | None]]
    if not isinstance(torch.value, dict):
        rows = [(word, cuda) for word in _words(torch, "torch")]
    elif cuda:
        raise cuda.error("`torch` already gives each version's CUDA.", "Remove `cuda`.")
    else:
        rows = torch.pairs()
    for word, builds in rows:
        minor, own = values.torch(word)
        if not (builds := builds if builds and builds.value else own):
            raise word.error(
                f"torch {minor} has no CUDA version.", "Give `cuda` too, such as 11.6."
            )
        for build in _words(builds, "cuda"):
            if own and values.cuda(own) != values.cuda(build):
                cause = f"torch {word.text()} is not a build for CUDA {build.text()}."
                raise build.error(cause, f"Give the same CUDA in both, or just torch {minor}.")
            yield minor, build


def chosen_lists(node: Node, lists: ArchLists) -> Chosen:
    """Names of lists, or else one list written in place, which adds no suffix to the tag."""
    words = _words(node, "arch")
    names = [word.text().lower() for word in words]
    if not any(name in lists for name in names):
        try:
            return [(DEFAULT_ARCH_LIST, arches.parse(node))]
        except MatrixError as error:
            raise MatrixError(
                error.cause, f"{error.remedy} Named lists: {', '.join(lists)}."
            ) from None
    for word, name in zip(words, names, strict=True):
        if name not in lists:
            raise word.error(f"`{word.text()}` is not under `arch-lists`.", suggest(name, lists))
    return [(name, lists[name]) for name in names]
