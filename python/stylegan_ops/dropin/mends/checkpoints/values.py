"""What an old checkpoint may hold: plain data, and descriptions of tensors that are checked here.

A description pickles as the call with which torch rebuilds that tensor.
"""

import argparse
import collections
import functools
import importlib
import operator
import pickle
import re
from typing import Callable, Dict, Optional, Sequence, Tuple, Type, TypeVar

import torch

_T = TypeVar("_T")
Arguments = Tuple[object, ...]

_MOST_DIMENSIONS = 64
_SCALARS = (str, bytes, int, float, complex, type(None))
#: The bytes of an element, by the first part of the name of a storage's or a tensor's class.
_WIDTHS = {
    **dict.fromkeys(("Bool", "Byte", "Char", "QInt8", "QUInt8"), 1),
    **dict.fromkeys(("BFloat16", "Half", "Short"), 2),
    **dict.fromkeys(("Float", "Int", "QInt32"), 4),
    **dict.fromkeys(("ComplexFloat", "Double", "Long"), 8),
    "ComplexDouble": 16,
}


class DamagedError(pickle.UnpicklingError):
    def __str__(self) -> str:
        return f"is a cut or inconsistent checkpoint: {self.args[0]}"


class RefusedError(pickle.UnpicklingError):
    def __str__(self) -> str:
        return f"holds GLOBAL {self.args[0]}, which is neither a tensor nor plain data"


def check(condition: bool, fault: str) -> None:
    if not condition:
        raise DamagedError(fault)


def expect(value: object, kind: Type[_T]) -> _T:
    if not isinstance(value, kind):
        raise DamagedError(f"it has a {type(value).__name__} in the place of a {kind.__name__}")
    return value


def count(value: object) -> int:
    """A size, a stride or an offset."""
    check(0 <= expect(value, int) < 2**63, "a size is out of range")
    return int(expect(value, int))


def _shape(value: object) -> Tuple[int, ...]:
    check(len(expect(value, tuple)) <= _MOST_DIMENSIONS, "a tensor has too many dimensions")
    return tuple(map(count, expect(value, tuple)))


def no_reference(reference: object) -> object:
    raise DamagedError("it refers to a storage out of place")


class StorageKind:
    """A class such as `torch.FloatStorage`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.width = _WIDTHS[name[: -len("Storage")]]


class Storage:
    """Elements in the file: all of a record's, or those of a view from `offset` on."""

    def __init__(self, record: str, kind: object, location: object, size: object) -> None:
        self.record = record
        self.kind = expect(kind, StorageKind)
        self.location = expect(location.decode() if isinstance(location, bytes) else location, str)
        self.size = count(size)
        self.whole, self.offset = self, 0

    def view(self, offset: object, size: object) -> "Storage":
        view = Storage(self.record, self.kind, self.location, size)
        view.whole, view.offset = self.whole, self.offset + count(offset)
        check(count(offset) + view.size <= self.size, "a view reaches beyond its storage")
        return view


class Call:
    """One of torch's functions with its arguments, which torch will call."""

    def __init__(self, function: str, *arguments: object, is_expanded: bool = False) -> None:
        module, _, name = function.rpartition(".")
        self.function: Callable[..., object] = getattr(importlib.import_module(module), name)
        self.arguments = arguments
        self.is_expanded = is_expanded  # Whether it has more elements than its storage.

    def __reduce__(self) -> Tuple[Callable[..., object], Arguments]:
        return self.function, self.arguments


class Name:
    """A class or a function that `Builder.call` knows."""

    def __init__(self, dotted: str) -> None:
        self.dotted = dotted

    def __reduce__(self) -> str:
        raise RefusedError(self.dotted)


def _placed(
    storage: object, offset: object, size: object, stride: object
) -> Tuple[Arguments, bool]:
    """The arguments that place a tensor in a whole storage, and whether it is expanded."""
    part, sizes, strides = expect(storage, Storage), _shape(size), _shape(stride)
    check(len(sizes) == len(strides), "a tensor's sizes and strides do not match")
    elements = functools.reduce(operator.mul, sizes, 1)
    last = count(offset) + sum((each - 1) * step for each, step in zip(sizes, strides))
    check(not elements or last < part.size, "a tensor reaches beyond its storage")
    return (part.whole, part.offset + count(offset), sizes, strides), elements > part.size


def tensor(storage: object, offset: object, size: object, stride: object, *rest: object) -> Call:
    """After the stride may come `requires_grad`, the hooks, and flags such as a conjugate's."""
    place, is_expanded = _placed(storage, offset, size, stride)
    requires_grad, _, *flags = rest or (False, None)
    arguments = (*place, requires_grad is True, collections.OrderedDict(), *flags)
    return Call("torch._utils._rebuild_tensor_v2", *arguments, is_expanded=is_expanded)


def _parameter(data: object = None, requires_grad: object = True, *rest: object) -> Call:
    """After `requires_grad` may come the hooks, and attributes. Old files set the data later."""
    function = "torch._utils._rebuild_parameter" + "_with_state" * (len(rest) > 1)
    data = None if data is None else expect(data, Call)
    return Call(function, data, bool(requires_grad), collections.OrderedDict(), *rest[1:])


def _compact(parts: Sequence[object]) -> None:
    """torch copies or scans the parts of a sparse or quantized tensor."""
    is_expanded = any(isinstance(each, Call) and each.is_expanded for each in parts)
    check(not is_expanded, "a tensor is larger than its storage")


def _sparse(layout: object, parts: object) -> Call:
    _compact(_few(parts))
    return Call("torch._utils._rebuild_sparse_tensor", expect(layout, Call), parts)


def _quantized(*arguments: object) -> Call:
    storage, offset, size, stride, scheme, requires_grad, _ = arguments
    place, _ = _placed(storage, offset, size, stride)
    _compact([tensor(*place), *_few(scheme)])
    hooks: Dict[int, object] = collections.OrderedDict()
    return Call("torch._utils._rebuild_qtensor", *place, scheme, requires_grad, hooks)


def _few(value: object) -> Arguments:
    check(len(expect(value, tuple)) <= _MOST_DIMENSIONS, "a tensor has too many parts")
    return expect(value, tuple)


def _with_attributes(function: object, kind: object, arguments: object, state: object) -> Call:
    is_plain = expect(kind, Name).dotted == "torch.Tensor"
    check(is_plain and _MAKERS.get(expect(function, Name).dotted) is tensor, "an unknown tensor")
    inner = tensor(*_few(arguments))
    arguments = (inner.function, torch.Tensor, inner.arguments, expect(state, dict))
    return Call("torch._tensor._rebuild_from_type_v2", *arguments, is_expanded=inner.is_expanded)


def _empty_tensor() -> Call:
    """The oldest files make one, and then set its storage."""
    return Call("torch.Tensor")


def _device(kind: object, *index: object) -> Call:
    return Call("torch.device", expect(kind, str), *map(count, index))


_MAKERS: Dict[str, Callable[..., object]] = {
    "argparse.Namespace": lambda: argparse.Namespace(),
    "builtins.complex": lambda real, imag: complex(expect(real, float), expect(imag, float)),
    "torch.Size": lambda sizes: torch.Size(_shape(sizes)),
    "torch.Tensor": _empty_tensor,
    "torch.device": _device,
    "torch.nn.parameter.Parameter": _parameter,
    "torch.serialization._get_layout": lambda name: Call("torch.serialization._get_layout", name),
    "torch._tensor._rebuild_from_type_v2": _with_attributes,
    "torch._utils._rebuild_parameter": _parameter,
    "torch._utils._rebuild_parameter_with_state": _parameter,
    "torch._utils._rebuild_qtensor": _quantized,
    "torch._utils._rebuild_sparse_tensor": _sparse,
    "torch._utils._rebuild_tensor": tensor,
    "torch._utils._rebuild_tensor_v2": tensor,
}
# These copy their argument, which the file may name any number of times.
_COPIERS = (
    *("collections.OrderedDict", "collections.Counter"),
    *("builtins.set", "builtins.bytearray", "_codecs.encode"),
)


def named(module: str, name: str) -> object:
    """What a pickle gets for a global. Nothing is imported."""
    dotted = f"{'builtins' if module == '__builtin__' else module}.{name}"
    typed = re.fullmatch(r"torch(?:\.cuda)?\.(\w+)(Storage|Tensor)", dotted)
    if typed and typed.group(1) in _WIDTHS:
        return StorageKind(name) if typed.group(2) == "Storage" else Name("torch.Tensor")
    if dotted in _MAKERS or dotted in _COPIERS:
        return Name(dotted)
    constant = vars(torch).get(name) if module == "torch" else None
    if not isinstance(constant, (torch.dtype, torch.qscheme)):
        raise RefusedError(dotted[:200])
    return constant


class Builder:
    """Does what a pickle asks for, and copies or hashes no more items than the file has bytes."""

    def __init__(self, allowance: int) -> None:
        self._allowance = allowance

    def _spend(self, items: int) -> None:
        self._allowance -= items
        check(self._allowance >= 0, "it unfolds to more than it holds")

    def key(self, value: object, depth: int = 0) -> object:
        """Checks a key of a dict or a set. Hashing nested tuples has no limit of its own."""
        if isinstance(value, tuple):
            check(depth < _MOST_DIMENSIONS, "a key is nested too deeply")
            self._spend(len(value))
            for each in value:
                self.key(each, depth + 1)
        else:
            check(isinstance(value, _SCALARS), f"it has a {type(value).__name__} for a key")
        return value

    def _mapping(self, source: object) -> Dict[object, object]:
        pairs = source.items() if isinstance(source, dict) else expect(source, list)
        self._spend(len(pairs))
        return {self.key(key): value for key, value in pairs}

    def _copy(self, name: str, source: object = None, encoding: Optional[object] = None) -> object:
        if name.startswith("collections."):
            mapping = self._mapping(source or {})
            is_counter = name == "collections.Counter"
            return collections.Counter(mapping) if is_counter else collections.OrderedDict(mapping)
        if name == "builtins.set":
            self._spend(len(expect(source, list)))
            return set(map(self.key, expect(source, list)))
        if isinstance(source, str):  # How protocol 2 writes bytes.
            check(encoding in ("latin1", "latin-1"), "it has bytes in an unknown encoding")
            source = source.encode("latin-1")
        data = expect(source or b"", bytes)
        self._spend(len(data) // 2)  # A bytearray is made from bytes that were made from a text.
        return bytearray(data) if name == "builtins.bytearray" else data

    def call(self, function: object, arguments: Arguments) -> object:
        name = expect(function, Name).dotted
        return self._copy(name, *arguments) if name in _COPIERS else _MAKERS[name](*_few(arguments))

    def set_state(self, target: object, state: object) -> None:
        if isinstance(target, (argparse.Namespace, collections.OrderedDict)):
            attributes = self._mapping(state)
            is_plain = all(not hasattr(type(target), expect(name, str)) for name in attributes)
            check(is_plain, "an attribute hides a method")
            vars(target).update(attributes)  # type: ignore[arg-type]
            return
        call, parts = expect(target, Call), _few(state)
        if call.function is torch.Tensor:
            done = tensor(*parts)
        else:  # Before torch 0.4: data, grad, hooks, requires_grad and volatile.
            check(call.function is _parameter().function and len(parts) == 5, "an unknown state")
            done = _parameter(parts[0], parts[3])
        vars(call).update(vars(done))
