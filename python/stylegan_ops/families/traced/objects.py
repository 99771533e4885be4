"""What the program's objects give a trace: their attributes, items and hooks, each with a guard."""

import collections
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Callable, Dict, List, NamedTuple, Optional, Sequence

import torch
from torch.nn import Module

from ...reads import MISSING, libraries
from ...reads.modules import GLOBAL_HOOKS
from .graph import Refusal, Value, require
from .values import Guards, Opaque, Outside, is_ours

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_REGISTRIES = "_parameters", "_buffers", "_modules"
_DICTS = (dict, collections.OrderedDict)
_SEQUENCES = (torch.nn.Sequential, torch.nn.ModuleList)


class Absent(Refusal):
    """An attribute is not there, and a guard says so."""


class Method(Opaque):
    """A function with its first argument."""

    def __init__(self, function: Value, first: Value) -> None:
        self.function, self.first = function, first


class Parent(NamedTuple):
    """What `super` gives."""

    kind: type
    instance: Outside


def _in_classes(classes: Sequence[type], name: str) -> Value:
    return next((vars(each)[name] for each in classes if name in vars(each)), MISSING)


class Objects:
    """`call` runs one of the program's functions in the trace, such as a property."""

    def __init__(
        self, guards: Guards, call: Callable[[Value, Sequence[Value], Dict[str, Value]], Value]
    ) -> None:
        self._guards, self._call = guards, call

    def member(self, kind: type, name: str) -> Value:
        """An attribute of a class, as it is stored."""
        found, guards = _in_classes(kind.__mro__, name), self._guards
        if found is MISSING:
            changeable = [each for each in kind.__mro__ if each.__module__ != "builtins"]
            for each in changeable:
                guards.require(f"{name!r} not in {guards.constant(each)}.__dict__")
        elif isinstance(found, classmethod):
            guards.read(f"{guards.constant(kind)}.{name}.__func__", found.__func__)
        elif not hasattr(type(found), "__get__") or libraries.is_library(type(found).__module__):
            guards.require(
                f"{guards.constant(kind)}.{name} is {guards.constant(getattr(kind, name))}"
            )
        return found

    def is_torchs(self, kind: type, name: str) -> bool:
        """Whether a class has this method from torch, unpatched."""
        found = self.member(kind, name)
        return found is MISSING or libraries.is_own("torch", name, found)

    def _bound(self, found: Value, kind: type, instance: Optional[Outside]) -> Value:
        if isinstance(found, staticmethod):
            return self._guards.fixed(found.__func__)
        if isinstance(found, classmethod):
            require(not issubclass(kind, torch.autograd.Function), "it calls an autograd Function")
            return Method(self._guards.fixed(found.__func__), self._guards.pinned(kind))
        if instance is not None and isinstance(found, FunctionType):
            return Method(self._guards.fixed(found), instance)
        if instance is not None and isinstance(found, property):
            return self._call(self._guards.fixed(found.fget), [instance], {})
        is_plain = isinstance(found, FunctionType) or not hasattr(type(found), "__get__")
        require(is_plain, f"it uses a method of {kind.__name__}")
        return self._guards.fixed(found)

    def attribute(self, owner: Value, name: str) -> Value:
        if isinstance(owner, Parent):
            classes = type(owner.instance.value).__mro__
            holder = next(k for k in classes[classes.index(owner.kind) + 1 :] if name in vars(k))
            return self._bound(self.member(holder, name), holder, owner.instance)
        value, expression = owner.value, f"{owner.name}.{name}"
        require(name.isidentifier(), "it reads an attribute with an unusual name")
        if issubclass(type(value), ModuleType) and name in vars(value):
            if is_ours(value):
                return self._guards.fixed(vars(value)[name])
            return self._guards.read(expression, vars(value)[name])
        if isinstance(value, (type, FunctionType)) and name == "__name__":
            return self._guards.read(expression, value.__name__)
        if isinstance(value, type):
            found = self.member(value, name)
            require(found is not MISSING, f"it reads {value.__name__}.{name}")
            return self._bound(found, value, None)
        return self._of_instance(owner, name)

    def _dict_of(self, owner: Outside) -> str:
        """An item of it takes a third of the time of a module's attribute."""
        return self._guards.variable(f"{owner.name}.__dict__")

    def _of_instance(self, owner: Outside, name: str) -> Value:
        value, guards = owner.value, self._guards
        kind = type(value)
        is_usual = libraries.is_compiled(_in_classes(kind.__mro__, "__getattribute__"))
        require(
            is_usual and not issubclass(kind, ModuleType), f"it reads {name} of a {kind.__name__}"
        )
        if name == "__class__":
            return guards.pinned(kind)
        found = self.member(kind, name)
        if isinstance(found, MemberDescriptorType):
            return guards.read(f"{owner.name}.{name}", getattr(value, name))
        variables = vars(value) if kind.__dictoffset__ else {}
        if name in variables and not hasattr(type(found), "__set__"):
            return guards.read(f"{self._dict_of(owner)}[{name!r}]", variables[name])
        if kind.__dictoffset__:
            guards.require(f"{name!r} not in {self._dict_of(owner)}")
        if found is not MISSING:
            if isinstance(value, dict) and libraries.is_compiled(found):
                return Method(name, owner)
            return self._bound(found, kind, owner)
        if isinstance(value, Module) and self.is_torchs(kind, "__getattr__"):
            tables = {f"{self._dict_of(owner)}[{key!r}]": variables[key] for key in _REGISTRIES}
            for expression, table in tables.items():
                if name in table:
                    return guards.read(f"{expression}[{name!r}]", table[name])
            for expression in tables:
                guards.require(f"{name!r} not in {expression}")
        elif self.member(kind, "__getattr__") is not MISSING:
            return self._call(self.attribute(owner, "__getattr__"), [name], {})
        raise Absent(f"it reads {name}, which its {kind.__name__} lacks")

    def variables(self, owner: Outside) -> Value:
        return self._guards.read(f"{owner.name}.__dict__", vars(owner.value))

    def parts_of(self, method: Outside) -> Method:
        assert isinstance(method.value, MethodType)
        return Method(self.attribute(method, "__func__"), self.attribute(method, "__self__"))

    def forward_of(self, layer: Outside) -> Value:
        """What a call of a module runs, if that is all."""
        kind, guards = type(layer.value), self._guards
        is_usual = self.is_torchs(kind, "__call__") and self.is_torchs(kind, "_call_impl")
        require(is_usual, f"a call of {kind.__name__} has been changed")
        variables, own = vars(layer.value), self._dict_of(layer)
        tables = {f"{own}[{key!r}]": variables[key] for key in _HOOKS if key in variables}
        tables[f"{own}.get('_compiled_call_impl')"] = variables.get("_compiled_call_impl")
        tables.update({guards.constant(each): each for each in GLOBAL_HOOKS})
        for expression, hooks in tables.items():
            guards.require(expression if hooks else f"not {expression}")
            require(not hooks, f"its {kind.__name__} has a hook")
        return self.attribute(layer, "forward")

    def _is_dict(self, owner: Outside, *methods: str) -> bool:
        kind = type(owner.value)
        return issubclass(kind, dict) and all(
            any(_in_classes(kind.__mro__, name) is _in_classes(k.__mro__, name) for k in _DICTS)
            for name in (*methods, "__missing__")
        )

    def _key(self, key: Value) -> str:
        return key.name if isinstance(key, Outside) else self._guards.constant(key)

    def contains(self, owner: Outside, key: Value) -> bool:
        is_usual = self._is_dict(owner, "__contains__", "__getitem__")
        require(is_usual or type(owner.value) in (set, frozenset), "it searches an unusual object")
        found = (key.value if isinstance(key, Outside) else key) in owner.value
        self._guards.require(f"{self._key(key)} {'in' if found else 'not in'} {owner.name}")
        return found

    def item(self, owner: Outside, key: Value) -> Value:
        if not isinstance(owner.value, dict):
            is_list = isinstance(owner.value, torch.nn.ModuleList)
            require(is_list or not isinstance(key, slice), "it slices a module")
            return self.items(owner)[key]
        require(self.contains(owner, key), "it looks up a key that is not there")
        found = owner.value[key.value if isinstance(key, Outside) else key]
        return self._guards.read(f"{owner.name}[{self._key(key)}]", found)

    def items(self, owner: Outside) -> List[Value]:
        """Of torch's sequences of modules."""
        kind, guards = type(owner.value), self._guards
        methods = "__iter__", "__getitem__", "__len__"
        is_usual = issubclass(kind, _SEQUENCES) and all(self.is_torchs(kind, m) for m in methods)
        require(is_usual, f"it goes through a {kind.__name__}")
        modules, table = owner.value._modules, guards.variable(f"{owner.name}._modules")
        guards.require(f"tuple({table}) == {tuple(modules)!r}")
        is_in_order = list(modules) == [str(k) for k in range(len(modules))]
        require(
            is_in_order or issubclass(kind, torch.nn.Sequential), "its list of modules has gaps"
        )
        return [guards.read(f"{table}[{k!r}]", each) for k, each in modules.items()]

    def truth(self, owner: Outside) -> bool:
        kind = type(owner.value)
        if all(self.member(kind, name) is MISSING for name in ("__bool__", "__len__")):
            return True
        return bool(self.items(owner))
