"""Places with the objects that were found there, and a quick test that they still are."""

import sys
from types import CodeType, MappingProxyType, ModuleType
from typing import Callable, Dict, Iterable, List, NamedTuple, Optional, Set, Tuple

#: The value of a key or an attribute that is not there.
MISSING = object()

#: What tracebacks and traces call the file of each generated `holds`.
FILE = "<stylegan_ops.reads>"

_MAPPINGS = (dict, MappingProxyType)


class Read(NamedTuple):
    """One place. Looking at it runs no code of the program's."""

    #: The variables of a module or a class; or a function or cell, with `key` its attribute.
    holder: object
    key: str
    value: object
    #: As the code spells it, such as "F.conv2d".
    name: str
    #: The module that the place belongs to.
    home: str
    #: The code that reads it.
    reader: CodeType


def look(holder: object, key: str) -> object:
    """What a place holds now."""
    if isinstance(holder, _MAPPINGS):
        return holder.get(key, MISSING)
    try:
        return getattr(holder, key)
    except ValueError:  # A cell that is still empty.
        return MISSING


def _comparison(reads: Iterable[Read]) -> Callable[[], bool]:
    """One expression for all the places. It runs at each call of a layer, where a loop over them
    would take three times as long."""
    variables: Dict[str, object] = {"look": look}
    terms: List[str] = []
    absent: Dict[str, Set[str]] = {}

    def named(value: object) -> str:
        variables[f"_{id(value)}"] = value
        return f"_{id(value)}"

    for holder, key, value, _, home, _ in reads:
        module = sys.modules.get(home)
        if type(module) is ModuleType and vars(module) is holder and value is not MISSING:
            terms.append(f"{named(module)}.{key} is {named(value)}")  # Python caches this look-up.
        elif isinstance(holder, _MAPPINGS) and value is MISSING:
            variables[f"keys{named(holder)}"] = holder.keys()
            absent.setdefault(named(holder), set()).add(key)
        elif isinstance(holder, _MAPPINGS):
            terms.append(f"{named(holder)}[{key!r}] is {named(value)}")
        elif value is MISSING:
            terms.append(f"look({named(holder)}, {key!r}) is {named(value)}")
        else:
            terms.append(f"{named(holder)}.{key} is {named(value)}")
    terms += [f"keys{holder}.isdisjoint({named(keys)})" for holder, keys in absent.items()]
    text = (
        "def holds():\n"
        f"    try: return {' and '.join(terms) or True}\n"
        "    except (AttributeError, KeyError, ValueError): return False\n"
    )
    exec(compile(text, FILE, "exec"), variables)
    holds: Callable[[], bool] = variables["holds"]  # type: ignore[assignment]
    return holds


class Reads:
    """Some places at one moment. This keeps their objects alive.

    Objects count by identity, so what a list or a tensor contains is free to change.
    """

    def __init__(self, reads: Iterable[Read]) -> None:
        distinct: Dict[Tuple[int, str], Read] = {}
        for read in reads:
            distinct.setdefault((id(read.holder), read.key), read)
        self.reads = tuple(distinct.values())
        #: Whether each place still holds its object.
        self.holds = _comparison(self.reads)

    def changed(self) -> Optional[Read]:
        """The first place that holds something else now."""
        return next((r for r in self.reads if look(r.holder, r.key) is not r.value), None)
