"""Pick cells by their identifiers."""

import difflib
import fnmatch
from collections.abc import Iterable, Sequence

from stylegan_factory.cell import DEFAULT_ARCH_LIST, Cell, version_key
from stylegan_factory.matrix.document import Node

NEWEST = "newest"


def select(cells: Sequence[Cell], patterns: Iterable[str | Node]) -> list[Cell]:
    """The cells that any pattern matches, in the matrix's order. Each pattern must match."""
    identifiers = [cell.identifier for cell in cells]
    chosen: set[str] = set()
    for pattern in patterns:
        node = Node(pattern, "--only") if isinstance(pattern, str) else pattern
        for word in node.words() or [Node("", node.where)]:
            text = word.text().lower()
            matched = _newest(cells) if text == NEWEST else fnmatch.filter(identifiers, text)
            if not matched:
                close = difflib.get_close_matches(text, identifiers[:500], n=1, cutoff=0.4)
                raise word.error(
                    f"the pattern `{word.text()}` matches nothing.",
                    (f"Did you mean `{close[0]}`? " if close else "")
                    + "`ci/factory plan --all` lists the identifiers.",
                )
            chosen.update(matched)
    return [cell for cell, name in zip(cells, identifiers, strict=True) if name in chosen]


def _newest(cells: Sequence[Cell]) -> list[str]:
    """The Linux x86-64 cell of the newest torch, with its newest CUDA."""
    ranked = [
        (version_key(cell.torch), version_key(cell.cuda), cell.identifier)
        for cell in cells
        if cell.torch
        and cell.cuda
        and cell.platform == "linux_x86_64"
        and cell.arch_list == DEFAULT_ARCH_LIST
    ]
    return [max(ranked)[2]] if ranked else []
