"""All that a call can reach, as it was at one moment, and a quick test that it still is.

A graph reads the device's tensors through their addresses, so their values may change. Nothing else
may. The test runs at every replay, so it is a few loops inside the interpreter over fixed lists.
"""

import contextlib
import itertools
import operator
from typing import Any, Callable, Collection, Dict, Iterator, List, NamedTuple, Set, Tuple

from torch import Tensor

from ..snapshot import Read, Reads
from .tracing import Line

_SCALARS = (bool, int, float, str)
_layout_of = operator.attrgetter("shape", "dtype", "requires_grad")


class View(NamedTuple):
    """A live view of a container's items."""

    items: Collection[object]
    name: str
    #: For the attributes of an object: their names, in the same order.
    keys: Collection[str] = ()


class Parts:
    """What `reach` collects."""

    def __init__(self) -> None:
        self.views: List[View] = []
        self.empty: List[View] = []
        self.places: List[Read] = []
        self.objects: List[object] = []  # Their classes count.
        self.tensors: List[Tensor] = []  # On the device.
        self.slots: List[Tuple[Any, Any]] = []  # The dict or list, and the key, of each of those.
        self.host_data: List[Tuple[Any, str]] = []  # Small arrays and tensors, with their names.
        self.unread: Dict[int, str] = {}  # The names of other tensors, by their ids.
        self.guards: List[Callable[[], bool]] = []  # Their answers count.
        self.lines: Dict[str, Line] = {}  # For each name, a line that assigns it, or else names it.
        self.names: Set[str] = set()  # Those, and the names in the code that ours replaces.


def _is_same(now: object, then: object) -> bool:
    return now is then or (type(now) is type(then) and type(now) in _SCALARS and now == then)


def _read(data: Any) -> object:
    return data.dtype, data.tolist()


class Contents:
    """This keeps all of them alive, but for the module from which they were reached."""

    def __init__(self, parts: Parts) -> None:
        self.tensors, self.lines, self.names = parts.tensors, parts.lines, parts.names
        #: Tensors that can't be compared. The call is pure only if it uses none of them.
        self.unread = parts.unread
        self._parts, self._places = parts, Reads(parts.places)
        self._views = [view.items for view in parts.views]
        self._empty = [view.items for view in parts.empty]
        self._lengths = list(map(len, self._views))
        self._values = list(itertools.chain.from_iterable(self._views))
        self._addresses = list(map(Tensor.data_ptr, self.tensors))
        self._host_data = [_read(data) for data, _ in parts.host_data]
        self._facts = self._read_facts()

    def holds(self) -> bool:
        return (
            self._places.holds()
            and not any(self._empty)
            and list(map(len, self._views)) == self._lengths
            and (self._compare(operator.is_) or self._compare(_is_same))
            and not self.has_moved()
            and self._read_facts() == self._facts
            and [_read(data) for data, _ in self._parts.host_data] == self._host_data
        )

    def has_moved(self) -> bool:
        """Whether a tensor now lies elsewhere, as after `.to()`."""
        return list(map(Tensor.data_ptr, self.tensors)) != self._addresses

    def changed(self) -> str:
        """The name of something that no longer holds."""
        place = self._places.changed()
        if place is not None:
            return place.key if place.key != "cell_contents" else place.name
        values = iter(self._values)
        for view, length in zip(self._parts.views, self._lengths):
            same = list(map(_is_same, view.items, list(itertools.islice(values, length))))
            if not all(same) or len(view.items) != length:
                return [*view.keys, view.name][min([*same, False].index(False), len(view.keys))]
        names = [view.name for view in self._parts.empty if view.items]
        pairs = zip(self._parts.host_data, self._host_data)
        names += [name for (data, name), then in pairs if _read(data) != then]
        return names[0] if names else "a tensor's layout, a class or a patch"

    def holds_container(self, container: object) -> bool:
        return any(each is container for each in itertools.chain(self._views, self._empty))

    @contextlib.contextmanager
    def replacing(self, others: Dict[int, Tensor]) -> Iterator[None]:
        """For a while, put other tensors in the places of those with the given ids."""
        slots = [(holder, key, holder[key]) for holder, key in self._parts.slots]
        slots = [slot for slot in slots if id(slot[2]) in others]
        try:
            for holder, key, tensor in slots:
                holder[key] = others[id(tensor)]
            yield
        finally:
            for holder, key, tensor in slots:
                holder[key] = tensor

    def _compare(self, is_same: Callable[[object, object], bool]) -> bool:
        return all(map(is_same, itertools.chain.from_iterable(self._views), self._values))

    def _read_facts(self) -> object:
        return (
            list(map(Tensor.stride, self.tensors)),
            list(map(_layout_of, self.tensors)),
            list(map(type, self._parts.objects)),
            [guard() for guard in self._parts.guards],
        )
