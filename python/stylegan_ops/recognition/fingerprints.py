"""The tables of the code that we know: plugin sources and Python functions, by their digests."""

import functools
import json
from typing import Dict, NamedTuple, Set, Tuple

from .. import files, settings

FORMAT = 1

Section = Dict[str, Dict[str, str]]


class Table(NamedTuple):
    """Each section maps a name to ``{digest: where the code was first seen}``."""

    plugins: Section  # By plugin: its C++ and CUDA files.
    modules: Section  # By operator: whole Python files. See `stored_modules`.
    functions: Section  # By the name of a replacement: the functions that it may replace.

    def plugins_with(self, digest: str) -> Set[str]:
        return {plugin for plugin, known in self.plugins.items() if digest in known}


def read(path: str) -> Table:
    """Read one table. Raises ValueError, naming the file, if it is none."""
    try:
        with open(path, encoding="utf-8") as file:
            data = json.load(file)
        if data["format"] != FORMAT:
            raise ValueError(f"its format is {data['format']!r}, and this release reads {FORMAT}")
        sections = data["plugins"], data["modules"], data.get("functions", {})
        return Table(*({name: dict(known) for name, known in each.items()} for each in sections))
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(
            f"cannot read the fingerprint table {path} ({type(error).__name__}: {error}). "
            f"`stylegan-ops fingerprint` writes such tables; {settings.FINGERPRINTS} lists them."
        ) from None


def write(path: str, table: Table) -> None:
    data = {"format": FORMAT, **table._asdict()}
    files.replace(path, (json.dumps(data, indent=2, sort_keys=True) + "\n").encode("ascii"))
    _merged.cache_clear()


def merged(packaged: Tuple[str, ...]) -> Table:
    """These tables, together with those that the environment names."""
    return _merged((*packaged, *settings.extra_tables()))


@functools.lru_cache(maxsize=None)
def _merged(paths: Tuple[str, ...]) -> Table:
    whole = Table({}, {}, {})
    for path in paths:
        for into, section in zip(whole, read(path)):
            for name, known in section.items():
                into.setdefault(name, {}).update(known)
    return whole
