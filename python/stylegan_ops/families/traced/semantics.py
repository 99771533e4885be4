"""What calls, attributes and operators do to a trace's values."""

import abc
import contextlib
import functools
import math
import operator
import platform
import sys
import warnings
from types import FunctionType, MethodType
from typing import Callable, Dict, Iterator, List, Sequence

import torch
from torch import Tensor

from ...ops.torch_internals import find
from ...reads import bytecode, libraries
from ...reads.modes import is_foreign_mode_on
from . import operators, replaced
from .graph import Refusal, Value, require
from .objects import Absent, Method, Objects, Parent
from .tensors import Tensors, name_in_torch
from .values import Borrowed, Guards, Opaque, Outside, Symbol, is_ours

Keywords = Dict[str, Value]

_OF_DATA = (abs, divmod, float, int, pow, range, round, slice, str, torch.Size, torch.device)
_OF_ITERABLES = (enumerate, list, max, min, reversed, sorted, tuple, zip)
_OF_NUMPY = ("sqrt", "log2", "prod", "ceil", "floor")
_QUERIES = (
    *("is_grad_enabled", "get_default_dtype", "cuda.is_available", "onnx.is_in_onnx_export"),
    *("jit.is_tracing", "jit.is_scripting", "compiler.is_compiling", "_utils.is_compiling"),
    *("_C._is_tracing", "_C._get_tracing_state"),
)
_ATTRIBUTES = {"type", "index"}  # of a device
_METHODS = {
    str: ["lower", "upper", "startswith", "endswith", "format", "split", "strip", "replace"],
    tuple: ["index", "count", "numel"],
    list: ["index", "count", "copy", "append", "insert", "extend", "pop", "reverse"],
    dict: ["get", "keys", "values", "items", "copy", "pop", "update", "setdefault"],
}
# All that the context managers name with which NVlabs silence the tracer.
_SILENCING = {
    *("warnings", "filters", "insert", "remove", "simplefilter", "torch", "jit", "TracerWarning"),
    *("super", "__enter__"),
}


class Local(Opaque):
    """A function that takes and gives a trace's values."""

    def __init__(self, function: Callable[..., Value]) -> None:
        self.function = function


class Harmless(Opaque):
    """A context manager that changes no result."""


def _compares_identities(kind: type) -> bool:
    return not any("__eq__" in vars(each) for each in kind.__mro__[:-1])


def _only_silences(maker: object) -> bool:
    if isinstance(maker, type) and maker.__bases__ == (warnings.catch_warnings,):
        functions = [each for each in vars(maker).values() if callable(each)]
    elif libraries.home_of(maker) == contextlib.__name__:
        functions = list(libraries.unwrapped(maker))[1:]
    else:
        return False
    codes = [code for each in functions for code in bytecode.nested(getattr(each, "__code__"))]  # noqa: B009
    names = {name for code in codes for name in code.co_names}
    return "TracerWarning" in names and names <= _SILENCING


class Semantics(abc.ABC):
    def __init__(self, guards: Guards) -> None:
        self.guards, self.tensors = guards, Tensors(guards)
        self.replaced_layers: List[str] = []
        self._objects = Objects(guards, self.call)
        self._builtins: Dict[object, Callable[..., Value]] = {
            all: lambda items: all(map(self.truth, self.iterate(items))),
            any: lambda items: any(map(self.truth, self.iterate(items))),
            bool: self.truth,
            dict: lambda entries={}, **more: {**self.entries(entries), **more},
            getattr: self._getattr,
            hasattr: lambda owner, name: self._getattr(owner, name, Absent) is not Absent,
            isinstance: self._is_instance,
            len: self._length,
            map: lambda f, *each: (self.call(f, row, {}) for row in zip(*map(self.iterate, each))),
            sum: self._sum,
            super: lambda kind, instance: Parent(kind.value, instance),
            type: lambda value: guards.pinned(self._class_of(value)),
            vars: self._objects.variables,
            is_foreign_mode_on: lambda: False,  # Or no program would run.
            torch.is_tensor: lambda value: isinstance(value, Symbol),
            torch.autograd.profiler.record_function: lambda name: Harmless(),
        }

    @abc.abstractmethod
    def bound(self, function: FunctionType, args: Sequence[Value], kwargs: Keywords) -> Keywords:
        """The variables with which a call of a Python function starts."""

    @abc.abstractmethod
    def run(self, function: FunctionType, variables: Keywords) -> Value:
        """The result of a Python function's own code."""

    # Calls

    def call(self, function: Value, args: Sequence[Value], kwargs: Keywords) -> Value:
        if isinstance(function, Local):
            return function.function(*args, **kwargs)
        if isinstance(function, Method):
            if isinstance(function.function, str):
                return self._call_of_dict(function.first, function.function, *args, **kwargs)
            return self.call(function.function, [function.first, *args], kwargs)
        require(isinstance(function, Outside), "it calls what is no function")
        if isinstance(function.value, torch.nn.Module):
            return self.call(self._objects.forward_of(function), args, kwargs)
        if type(function.value) is MethodType:
            return self.call(self._objects.parts_of(function), args, kwargs)
        if type(function.value) is functools.partial:
            inner, first, named = (
                self.attribute(function, n) for n in ("func", "args", "keywords")
            )
            return self.call(inner, [*first, *args], {**self.entries(named), **kwargs})
        require(function.is_pinned, f"it calls a {type(function.value).__name__}")
        return self._call_pinned(function.value, args, kwargs)

    def _call_pinned(self, function: Value, args: Sequence[Value], kwargs: Keywords) -> Value:
        name = name_in_torch(function)
        if function in self._builtins:
            return self._builtins[function](*args, **kwargs)
        if function in operators.RULES:
            return self.tensors.call_ours(function, args, kwargs)
        if function in _OF_DATA or self._is_mathematics(function):
            return function(*args, **kwargs)
        if function in _OF_ITERABLES:
            lists = (list(self.iterate(a)) if isinstance(a, Opaque) else a for a in args)
            return function(*lists, **kwargs)
        if not args and not kwargs and self._is_query(function):
            return self.guards.read(f"{self.guards.constant(function)}()", function())
        if name is not None:
            return self.tensors.call(name, function, args, kwargs)
        if _only_silences(function):
            return Harmless()
        home = libraries.home_of(function)
        is_followed = is_ours(function) or home.startswith("torch.nn.modules.")
        if not isinstance(function, FunctionType) or (
            libraries.is_library(home) and not is_followed
        ):
            raise Refusal(f"it calls {getattr(function, '__name__', 'a library')}")
        return self._call_python(function, args, kwargs)

    def _is_mathematics(self, function: Value) -> bool:
        name = str(getattr(function, "__name__", ""))
        home = sys.modules.get("numpy") if name in _OF_NUMPY else None
        is_pythons = getattr(function, "__self__", None) is math
        return is_pythons or (
            getattr(home, name, None) is function and libraries.is_own("numpy", name, function)
        )

    def _is_query(self, function: Value) -> bool:
        """Whether a guard may ask it again."""
        is_listed = function is platform.system or any(function is find(name) for name in _QUERIES)
        return is_listed and libraries.is_library(libraries.home_of(function))

    def _call_python(
        self, function: FunctionType, args: Sequence[Value], kwargs: Keywords
    ) -> Value:
        guards = self.guards
        if not is_ours(function):
            guards.require(
                f"{guards.constant(function)}.__code__ is {guards.constant(function.__code__)}"
            )
        variables = self.bound(function, args, kwargs)
        code = function.__code__
        served = replaced.OPERATORS.get(id(code))
        if served and guards.read(f"{guards.constant(served.applies)}()", served.applies()):
            passed = [variables[name] for name in code.co_varnames[: code.co_argcount]]
            return self.call(guards.fixed(served.ours), passed, {})
        if id(code) in replaced.LAYERS:
            self.replaced_layers.append(replaced.LAYERS[id(code)])
            require(
                replaced.may_take_in(self.replaced_layers), "its layers are replaced one by one"
            )
        return self.run(function, variables)

    def _call_of_dict(self, owner: Outside, name: str, *args: Value) -> Value:
        if name == "get":
            key, default = (*args, None)[:2]
            return self._objects.item(owner, key) if self._objects.contains(owner, key) else default
        require(name in ("keys", "values", "items"), "it changes a dict of the program's")
        return getattr(self.entries(owner), name)(*args)

    def _call_method(self, name: str, tensor: Symbol, *args: Value, **kwargs: Value) -> Value:
        method = self._objects.member(Tensor, name)
        if not (libraries.is_own("torch", name, method) or is_ours(method)):
            return self.call(self.guards.fixed(method), [tensor, *args], kwargs)
        query = self.tensors.query(tensor.node, name)
        return (
            query(*args, **kwargs)
            if query
            else self.tensors.call(name, method, [tensor, *args], kwargs)
        )

    # Attributes and items

    def attribute(self, owner: Value, name: str) -> Value:
        if isinstance(owner, (Outside, Parent)):
            return self._objects.attribute(owner, name)
        if isinstance(owner, Symbol):
            fact = self.tensors.fact(owner.node, name)
            if name == "T":
                return self._call_method("t", owner)
            require(
                fact is not None or callable(getattr(Tensor, name, None)),
                f"it reads a tensor's {name}",
            )
            return (
                Local(functools.partial(self._call_method, name, owner)) if fact is None else fact
            )
        if type(owner) is torch.device and name in _ATTRIBUTES:
            return getattr(owner, name)
        kind = next((each for each in _METHODS if isinstance(owner, each)), None)
        if kind is None or name not in _METHODS[kind]:
            if not isinstance(owner, Opaque) and not hasattr(owner, name):
                raise Absent(f"it reads {name} of a {type(owner).__name__}")
            require(name == "__len__", f"it uses {name} of a {type(owner).__name__}")
        is_change = isinstance(owner, Borrowed) and name not in (
            "index",
            "count",
            "copy",
            "__len__",
        )
        require(not is_change, "it changes a list that it was given")
        return Local(getattr(owner, name))

    def _getattr(self, owner: Value, name: str, *default: Value) -> Value:
        """Only an attribute that is plainly not there takes the default."""
        try:
            return self.attribute(owner, name)
        except Absent:
            if not default:
                raise
            return default[0]

    def item(self, owner: Value, key: Value) -> Value:
        if isinstance(owner, Symbol):
            return self.operate("getitem", (owner, key))
        if isinstance(owner, Outside):
            return self._objects.item(owner, key)
        return owner[key]

    def set_item(self, owner: Value, key: Value, value: Value) -> None:
        if isinstance(owner, Symbol):
            require(self._objects.is_torchs(Tensor, "__setitem__"), "Tensor has been patched")
            self.tensors.assign(owner, key, value)
        else:
            require(type(owner) in (list, dict), "it changes an object that it was given")
            owner[key] = value

    def iterate(self, value: Value) -> Iterator[Value]:
        if isinstance(value, Symbol):
            return iter([self.item(value, k) for k in range(self._length(value))])
        return iter(self._objects.items(value) if isinstance(value, Outside) else value)

    def entries(self, value: Value) -> Keywords:
        if not isinstance(value, Outside):
            return dict(value)
        require(isinstance(value.value, dict), "it unpacks what is no dict")
        keys = self.guards.read(f"tuple({value.name})", tuple(value.value))
        return {key: self._objects.item(value, key) for key in keys}

    # Operators, and Python's own functions

    def operate(self, name: str, operands: Sequence[Value], is_in_place: bool = False) -> Value:
        first = operands[0]
        if not any(isinstance(each, Symbol) for each in operands):
            require(
                not (is_in_place and isinstance(first, Borrowed)),
                "it changes a list that it was given",
            )
            return getattr(operator, "i" + name.rstrip("_") if is_in_place else name)(*operands)
        for method in f"__{name}__", f"__r{name}__", f"__i{name}__":
            own_name = getattr(self._objects.member(Tensor, method), "__name__", name)
            is_own = self._objects.is_torchs(Tensor, method) and name[-3:] in own_name
            require(is_own, f"Tensor.{method} has been patched")
        suffix = "_" if is_in_place and isinstance(first, Symbol) else ""
        # Whether the others work in place depends on torch's release.
        require(not suffix or name in ("add", "sub", "mul", "truediv"), f"it uses {name} in place")
        return self.tensors.call(name + suffix, getattr(operator, name), operands, {})

    def truth(self, value: Value) -> bool:
        return self._objects.truth(value) if isinstance(value, Outside) else bool(value)

    def is_same(self, first: Value, second: Value) -> bool:
        if isinstance(first, Outside) and isinstance(second, Outside):
            return bool(
                self.guards.read(f"({first.name} is {second.name})", first.value is second.value)
            )
        is_single = (type(None), bool, torch.dtype, torch.layout, torch.memory_format, Outside)
        require(
            isinstance(first, is_single) or isinstance(second, is_single), "it compares identities"
        )
        is_bound = isinstance(first, (Method, Local)) or isinstance(second, (Method, Local))
        require(not is_bound or first is None or second is None, "it compares identities")
        return first is second

    def is_equal(self, first: Value, second: Value) -> bool:
        outside = [each.value for each in (first, second) if isinstance(each, Outside)]
        if outside and all(_compares_identities(type(each)) for each in outside):
            return self.is_same(first, second)
        return bool(first == second)

    def is_in(self, item: Value, items: Value) -> bool:
        if isinstance(items, Outside):
            return self._objects.contains(items, item)
        if isinstance(items, (tuple, list)):
            return any(self.is_equal(item, each) for each in items)
        return item in items

    def _class_of(self, value: Value) -> type:
        if isinstance(value, Symbol):
            return value.kind
        require(isinstance(value, Outside) or not isinstance(value, Opaque), "it asks for a class")
        if isinstance(value, Outside):
            return type(value.value)
        return list if type(value) is Borrowed else type(value)

    def _is_instance(self, value: Value, kinds: Value) -> bool:
        if isinstance(kinds, tuple):
            return any(self._is_instance(value, each) for each in kinds)
        is_plain = libraries.is_library(libraries.home_of(type(kinds.value)))
        require(is_plain, "it asks a class of the program's about an instance")
        return issubclass(self._class_of(value), kinds.value)

    def _length(self, value: Value) -> int:
        if isinstance(value, Symbol):
            return value.node.shape[0]
        return len(self._objects.items(value) if isinstance(value, Outside) else value)

    def _sum(self, items: Value, start: Value = 0) -> Value:
        return functools.reduce(
            lambda a, b: self.operate("add", (a, b)), self.iterate(items), start
        )
