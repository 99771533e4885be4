"""What a graph freezes of a module, and a quick test of whether all of it still holds.

A graph reads tensors through their addresses, so their values may change. All else may not: which
object each attribute is, where each tensor lies, and which code each class runs. The test runs at
every call, so it is a few loops inside the interpreter over lists that are made once.
"""

import contextlib
import dis
import inspect
import itertools
import operator
import types
from typing import Any, Dict, Iterable, Iterator, List, Sequence, Set, Tuple

import torch
from torch import Tensor
from torch.nn import Module

from ..reads.modules import GLOBAL_HOOKS, has_hooks
from .calls import PLAIN_TENSORS
from .errors import NotCapturable

_MOST_VALUES = 50000
_SCALARS = (bool, int, float, str)
_CODE = (type, types.FunctionType, types.ModuleType)
_layout_of = operator.attrgetter("shape", "dtype", "requires_grad")
_version_of = operator.attrgetter("_version")


def _is_same(now: Any, then: Any) -> bool:
    return now is then or (type(now) is type(then) and type(now) in _SCALARS and now == then)


def _is_torch(name: str) -> bool:
    return name.partition(".")[0] in ("torch", "builtins")


class State:
    """A module and all that it holds, at one moment. This keeps the module's contents alive, but
    not the module itself.

    also  further objects that its `forward` depends on; of a Python module, its functions
    """

    def __init__(self, root: Module, also: Sequence[Any] = ()) -> None:
        self.tensors: List[Tensor] = []
        self._submodules: List[Module] = []
        self._views: List[Iterable[Any]] = []  # Live views of the containers.
        self._empty: List[Any] = list(GLOBAL_HOOKS)
        self._arrays: List[Any] = []
        self._spaces: List[Dict[str, Any]] = []  # With `_names`: the globals that the code reads.
        self._names: List[str] = []
        self._slots: List[Tuple[Any, Any]] = []  # The container and key of each tensor.
        self._seen: Set[int] = set()
        self._root = id(root)
        self._root_class = type(root)

        if any(GLOBAL_HOOKS):
            raise NotCapturable("a hook on all modules has to run")
        # The root's own hooks run outside its `forward`, so they are free to change.
        self._seen.update(id(v) for name, v in vars(root).items() if name.endswith("_hooks"))
        self._add_object(root)
        for value in also:
            if isinstance(value, types.ModuleType):
                self._add_functions(vars(value))
            else:
                self._add(value)
        self._values, self._classes = self._current_values(), list(map(type, self._submodules))
        self._tensor_facts, self._array_bytes = self._describe_tensors(), self._read_arrays()
        self._counted = [t for t in self.tensors if not t.is_inference()]

    def holds(self, root: Module) -> bool:
        values = self._current_values()
        return (
            len(values) == len(self._values)
            and (
                all(map(operator.is_, values, self._values))
                or all(map(_is_same, values, self._values))
            )
            and not any(self._empty)
            and type(root) is self._root_class
            and list(map(type, self._submodules)) == self._classes
            and self._describe_tensors() == self._tensor_facts
            and self._read_arrays() == self._array_bytes
        )

    def has_moved(self) -> bool:
        """Whether a tensor now lies elsewhere, as after `.to()`."""
        return bool(list(map(Tensor.data_ptr, self.tensors)) != self._tensor_facts[0])

    def versions(self) -> List[int]:
        """Numbers that rise when a tensor is changed in place."""
        return list(map(_version_of, self._counted))

    def changed_since(self, versions: List[int]) -> List[Tensor]:
        now = self.versions()
        if now == versions:
            return []
        return [t for t, old, new in zip(self._counted, versions, now) if old != new]

    @contextlib.contextmanager
    def replacing(self, stand_ins: Dict[int, Tensor]) -> Iterator[None]:
        """For a while, put other tensors in the places of those with the given ids."""
        slots = [(holder, key, holder[key]) for holder, key in self._slots]
        slots = [slot for slot in slots if id(slot[2]) in stand_ins]
        try:
            for holder, key, tensor in slots:
                holder[key] = stand_ins[id(tensor)]
            yield
        finally:
            for holder, key, tensor in slots:
                holder[key] = tensor

    def _current_values(self) -> List[Any]:
        values = list(itertools.chain.from_iterable(self._views))
        values += map(dict.get, self._spaces, self._names)
        return values

    def _describe_tensors(self) -> Any:
        tensors = self.tensors
        return [list(map(read, tensors)) for read in (Tensor.data_ptr, Tensor.stride, _layout_of)]

    def _read_arrays(self) -> List[bytes]:
        return [array.tobytes() for array in self._arrays]

    def _add(self, value: Any) -> None:
        if value is None or type(value) in _SCALARS or isinstance(value, _CODE):
            return
        if id(value) == self._root:
            raise NotCapturable("it holds a reference to itself, so its graphs could not be freed")
        if id(value) in self._seen:
            return
        self._seen.add(id(value))
        if len(self._seen) > _MOST_VALUES:
            raise NotCapturable("its attributes hold too many objects to check at every call")
        if isinstance(value, Tensor):
            if type(value) not in PLAIN_TENSORS or value.layout != torch.strided:
                raise NotCapturable("it holds a sparse tensor or a subclass of Tensor")
            self.tensors.append(value)
        elif isinstance(value, (dict, list, set, tuple)):
            self._add_container(value)
        elif isinstance(value, types.MethodType):
            self._add(value.__self__)
        elif type(value).__name__ == "ndarray":
            self._arrays.append(value)
        elif hasattr(value, "__dict__"):
            if isinstance(value, Module):
                if has_hooks(value):
                    raise NotCapturable(f"a hook on its {type(value).__name__} has to run")
                self._submodules.append(value)
            self._add_object(value)

    def _add_container(self, container: Any, has_fixed_keys: bool = False) -> None:
        is_dict = isinstance(container, dict)
        if not isinstance(container, tuple):
            if not container:
                self._empty.append(container)
            elif is_dict:
                self._views += [container.values()] + ([] if has_fixed_keys else [container])
            else:
                self._views.append(container)
        for key, value in list(container.items() if is_dict else enumerate(container)):
            if isinstance(value, Tensor) and isinstance(container, (dict, list)):
                self._slots.append((container, key))
            self._add(value)

    def _add_object(self, value: Any) -> None:
        self._add_container(vars(value), has_fixed_keys=isinstance(value, Module))
        for kind in type(value).__mro__:
            if id(kind) not in self._seen and kind not in (object, Module):
                self._seen.add(id(kind))
                self._add_class(kind)

    def _add_class(self, kind: type) -> None:
        self._views.append(vars(kind).values())
        if _is_torch(kind.__module__):
            return
        for name, member in list(vars(kind).items()):
            if isinstance(member, types.FunctionType):
                if name != "__init__":
                    self._add_globals(inspect.unwrap(member))
            elif isinstance(member, Tensor):
                self._add(member)

    def _add_functions(self, space: Dict[str, Any]) -> None:
        names = [name for name, value in space.items() if isinstance(value, types.FunctionType)]
        self._spaces += [space] * len(names)
        self._names += names

    def _add_globals(self, function: Any) -> None:
        """Watch which objects a method's global names stand for."""
        space = function.__globals__
        instructions = dis.get_instructions(function)
        for name in {each.argval for each in instructions if each.opname == "LOAD_GLOBAL"}:
            if name in space:
                self._spaces.append(space)
                self._names.append(name)
                if isinstance(space[name], Tensor):
                    self._add(space[name])
