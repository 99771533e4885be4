"""What a trace has in the place of the program's objects, and the guards under which it is valid.

Numbers, strings, dtypes and the like stand for themselves. Everything that comes from outside the
call is read through `Guards`, which writes down a test for each fact that the trace learns.
"""

import re
import sys
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Dict, List, NoReturn, Optional, Sequence, Set

import torch

from ...ops import routing
from ...reads import libraries
from .graph import Node, Refusal, Value, require

_SINGLE = (type(None), bool, type(...), torch.dtype, torch.layout, torch.memory_format)
_EQUAL = (int, float, str, torch.device, torch.Size)
_FACTS = {"shape": "==", "dtype": "is", "device": "==", "requires_grad": "is", "layout": "is"}
_VARIABLE = re.compile(r"(?<![.'\w])[av]\d+\b")
_LONGEST_SEQUENCE = 256


class Opaque:
    """Python's own functions may pass it around, but learn nothing of it."""

    def _refuse(self, *others: object) -> NoReturn:
        raise Refusal("it depends on a tensor's values, or on an object that can't be followed")

    __bool__ = __eq__ = __ne__ = __hash__ = __index__ = __float__ = __iter__ = _refuse
    __len__ = __repr__ = __str__ = __format__ = _refuse


class Memory:
    """Shared by a tensor and all that may be views of it."""

    def __init__(self, is_borrowed: bool) -> None:
        self.is_borrowed, self.version = is_borrowed, 0


class Symbol(Opaque):
    """A tensor. A change in place gives it a new node, and spoils its other views."""

    def __init__(self, node: Node, memory: Memory, kind: type = torch.Tensor) -> None:
        self._node, self.memory, self._version, self.kind = node, memory, memory.version, kind

    @property
    def node(self) -> Node:
        require(self._version == self.memory.version, "it reads a tensor that it changed by a view")
        return self._node

    def change_to(self, node: Node) -> None:
        require(not self.memory.is_borrowed, "it changes a tensor that it was given")
        self.memory.version += 1
        self._node, self._version = node, self.memory.version


class Outside(Opaque):
    """Any other object of the program's, with its name in the guards. Its class is guarded."""

    def __init__(self, value: Value, name: str, is_pinned: bool) -> None:
        #: If it is pinned, so is its identity.
        self.value, self.name, self.is_pinned = value, name, is_pinned


class Borrowed(List[Value]):
    """A copy of one of the program's lists, which the trace may not change."""

    name = ""


def is_numpy_number(value: object) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and isinstance(value, (numpy.floating, numpy.integer))


def _is_data(value: object) -> bool:
    """Whether it counts by its value."""
    return type(value) in _EQUAL or is_numpy_number(value)


def _is_code(value: object) -> bool:
    """Whether it counts by its identity. NumPy's functions have classes of their own."""
    kind = type(value)
    is_numpys = callable(value) and libraries.package_of(str(kind.__module__)) == "numpy"
    is_pythons = issubclass(kind, (FunctionType, ModuleType, type)) or libraries.is_compiled(value)
    return is_numpys or is_pythons


def is_ours(value: object) -> bool:
    """Whether a module or function is of this package, which programs don't patch."""
    name = value.__name__ if type(value) is ModuleType else libraries.home_of(value)
    return libraries.package_of(name) == libraries.OURS


class Guards:
    """Lines of Python that return None unless a call is like the traced one.

    They look only at plain attributes and items, and so run none of the program's code.
    """

    def __init__(self, arguments: Sequence[str]) -> None:
        #: Those on the arguments and all that is reached from them.
        self.lines: List[str] = []
        #: Those on globals, classes and functions, which make sense without the arguments.
        self.shared_lines: List[str] = []
        #: The objects that the lines name.
        self.constants: Dict[str, object] = {}
        self._of_call = set(arguments)
        self._conditions: Set[str] = set()
        self._variables: Dict[str, str] = {}
        self._read: Dict[str, Value] = {}

    def constant(self, value: object) -> str:
        self.constants[f"c{id(value):x}"] = value
        return f"c{id(value):x}"

    def _is_shared(self, expression: str) -> bool:
        return self._of_call.isdisjoint(_VARIABLE.findall(expression))

    def require(self, condition: str) -> None:
        if condition not in self._conditions:
            self._conditions.add(condition)
            lines = self.shared_lines if self._is_shared(condition) else self.lines
            lines.append(f"if not ({condition}): return")

    def variable(self, expression: str) -> str:
        if expression not in self._variables:
            name = self._variables[expression] = f"v{len(self._variables)}"
            self.lines.append(f"{name} = {expression}")
            if self._is_shared(expression):
                self.shared_lines.append(self.lines[-1])
            else:
                self._of_call.add(name)
        return self._variables[expression]

    def pinned(self, value: object) -> Outside:
        return Outside(value, self.constant(value), is_pinned=True)

    def fixed(self, value: Value) -> Value:
        """What the trace gets for an object that needs no guard where it was found."""
        if type(value) is tuple:
            return tuple(map(self.fixed, value))
        if type(value) in _SINGLE or _is_data(value):
            return value
        return self.pinned(value) if _is_code(value) else self.read(self.constant(value), value)

    def read(self, expression: str, value: Value) -> Value:
        """What the trace gets for the value that an expression has now."""
        if expression not in self._read:
            self._read[expression] = self._adopt(expression, value)
        return self._read[expression]

    def _adopt(self, expression: str, value: Value) -> Value:
        kind = type(value)
        if kind in _SINGLE or _is_code(value):
            # Each look at a compiled method makes a new object.
            relation = "==" if kind is BuiltinFunctionType else "is"
            self.require(f"{expression} {relation} {self.constant(value)}")
            return self.fixed(value)
        name = expression if expression.isidentifier() else self.variable(expression)
        self.require(f"type({name}) is {self.constant(kind)}")
        if _is_data(value):
            require(value == value, "it is given NaN")
            self.require(f"{name} == {self.constant(value)}")
            return value
        if kind is slice:
            ends = "start", "stop", "step"
            return slice(*(self.read(f"{name}.{end}", getattr(value, end)) for end in ends))
        if kind in (tuple, list):
            require(len(value) <= _LONGEST_SEQUENCE, "it reads a long list")
            self.require(f"len({name}) == {len(value)}")
            items = Borrowed(self.read(f"{name}[{k}]", each) for k, each in enumerate(value))
            items.name = name
            return items if kind is list else tuple(items)
        if issubclass(kind, torch.Tensor):
            return self._tensor(name, value)
        return Outside(value, name, is_pinned=False)

    def _tensor(self, name: str, tensor: torch.Tensor) -> Symbol:
        require(type(tensor) in (torch.Tensor, torch.nn.Parameter), "it has a subclass of Tensor")
        for fact, relation in _FACTS.items():
            self.require(f"{name}.{fact} {relation} {self.constant(getattr(tensor, fact))}")
        is_plain = tensor.layout is torch.strided and routing.has_kernels_for(tensor)
        require(is_plain, "it has a tensor that our kernels can't read")
        if self._is_shared(name):  # A CUDA graph sees it by these guards alone.
            self.require(f"{name}.data_ptr() == {tensor.data_ptr()}")
        node = Node("input", tensor.shape, [], (name, tensor.stride()), tensor.dtype, tensor.device)
        node.requires_grad = tensor.requires_grad
        return Symbol(node, Memory(is_borrowed=True), type(tensor))

    def strides(self, node: Node) -> Optional[List[int]]:
        """Those of an input."""
        if node.kind != "input":
            return None
        name, strides = node.details
        self.require(f"{name}.stride() == {strides!r}")
        return list(strides)
