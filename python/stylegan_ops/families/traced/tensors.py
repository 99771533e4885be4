"""A trace's calls of torch: on symbols rather than tensors, so nothing is computed."""

import operator
from types import FunctionType
from typing import Callable, Dict, List, Optional, Sequence, Tuple, cast

import torch
from torch import Tensor

from ...ops import torch_internals as internals
from ...reads import libraries
from . import indices, movements, operations, operators
from .graph import Node, Refusal, Value, count, nodes_in, require
from .modes import autocast_state
from .values import Borrowed, Guards, Memory, Opaque, Symbol, is_numpy_number

Keywords = Dict[str, Value]

_DTYPES = {"float": torch.float32, "double": torch.float64, "half": torch.float16}
_WIDE = torch.float32, torch.float64
_FILLS = {"empty": "empty", "zeros": "zeros", "ones": "other", "randn": "random", "rand": "random"}
# What autocast does to all other calls depends on the release and the device, but for wide tensors.
_LOWERED = ("conv2d", "conv_transpose2d", "linear", "matmul", "mm", "addmm")
_AS_GIVEN = (
    *(
        "mul",
        "add",
        "sub",
        "truediv",
        "neg",
        "leaky_relu",
        "clamp",
        "to",
        "type",
        "type_as",
        "clone",
    ),
    *("float", "half", "double", "cuda", "new_empty", "new_zeros", "detach", "tanh", "sigmoid"),
)
_COMPILED_HOMES = internals.find("_C._VariableFunctions"), internals.find("_C._nn")
_FUNCTIONAL = ("torch.functional", "torch.nn.functional")


def name_in_torch(function: object) -> Optional[str]:
    """The name of one of torch's own functions of tensors, perhaps with a mend of ours round it."""
    *wrappers, inner = libraries.unwrapped(function)
    if not all(libraries.is_library(libraries.home_of(each)) for each in wrappers):
        return None
    if isinstance(inner, FunctionType):
        is_functional = libraries.home_of(inner) in _FUNCTIONAL
        return inner.__code__.co_name.lstrip("_") if is_functional else None
    name = str(getattr(inner, "__name__", ""))
    return name if any(getattr(home, name, None) == inner for home in _COMPILED_HOMES) else None


def _plain(value: Value) -> Value:
    """An argument as a rule takes it."""
    if isinstance(value, Symbol):
        return value.node
    require(not isinstance(value, Opaque), "it passes torch an object that can't be followed")
    if type(value) in (tuple, list, Borrowed):
        return (tuple if type(value) is tuple else list)(map(_plain, value))
    return value.item() if is_numpy_number(value) else value


def _resolved(device: Value) -> torch.device:
    """It follows the default device, the current GPU and `--device cpu`."""
    return torch.empty(0, device=device).device


def _lowered(value: Value) -> Value:
    """As autocast hands it to a convolution."""
    if not isinstance(value, Node):
        return value
    sample = torch.empty(0, dtype=value.dtype, device=value.device)
    if not internals.is_autocast_on(sample):
        return value
    is_as_on_gpus = sample.is_cuda or hasattr(torch, "get_autocast_dtype")
    require(is_as_on_gpus, "it runs under an old form of autocast")
    return operations.converted(value, internals.autocast(sample).dtype, value.device)


def _under_autocast(name: str, rule: Callable[..., Value]) -> Callable[..., Value]:
    """The call itself stays as it was written, since the program runs under autocast too."""

    def autocast_rule(*args: Value, **kwargs: Value) -> Value:
        if name in _LOWERED:
            return rule(*map(_lowered, args), **{k: _lowered(v) for k, v in kwargs.items()})
        made = rule(*args, **kwargs)
        is_wide = all(node.dtype in _WIDE for node in nodes_in((args, kwargs)))
        is_moved = all(node.kind == "move" for node in nodes_in(made))
        require(is_wide or is_moved or name in _AS_GIVEN, f"autocast may change its {name}")
        return made

    return autocast_rule


class Tensors:
    def __init__(self, guards: Guards) -> None:
        self._guards = guards
        #: They are drawn even if nothing uses them, to leave the generator where it would be.
        self.random: List[Node] = []
        self.node_count = 0

    def _device(self, device: Value) -> torch.device:
        is_whole = type(device) is torch.device and (
            device.type == "cpu" or device.index is not None
        )
        if is_whole and _resolved(device) == device:
            return cast(torch.device, device)
        found, constant = _resolved(device), self._guards.constant
        self._guards.require(f"{constant(_resolved)}({constant(device)}) == {constant(found)}")
        return found

    def _filled(
        self, name: str, sizes: Sequence[Value], dtype: Value = None, device: Value = None
    ) -> Node:
        if dtype is None:
            getter = self._guards.constant(torch.get_default_dtype)
            dtype = self._guards.read(f"{getter}()", torch.get_default_dtype())
        shape, device = movements.sizes_in(sizes), self._device(device)
        node = Node(_FILLS[name], shape, [], None, dtype, device)
        return node.made_by(getattr(_COMPILED_HOMES[0], name), shape, dtype=dtype, device=device)

    def _to(self, x: Node, *targets: Value, non_blocking: bool = False, **named: Value) -> Node:
        memory_format = named.pop("memory_format", torch.preserve_format)
        require(set(named) <= {"dtype", "device"}, "it converts a tensor in an unusual way")
        dtype, device = x.dtype, x.device
        for target in (*targets, *named.values()):
            if isinstance(target, Node):
                dtype, device = target.dtype, target.device
            elif isinstance(target, torch.dtype):
                dtype = target
            elif target is not None:
                require(
                    type(target) in (str, int, torch.device),
                    "it converts a tensor in an unusual way",
                )
                device = self._device(target)
        y = operations.converted(x, dtype, device)
        return (
            y if memory_format is torch.preserve_format else movements.contiguous(y, memory_format)
        )

    def _of_type(self, x: Node, dtype: Value) -> Node:
        require(isinstance(dtype, torch.dtype), "it converts a tensor in an unusual way")
        return self._to(x, dtype)

    def _rule(self, name: str) -> Optional[Callable[..., Value]]:
        """Besides `operations.RULES`, those that depend on torch's defaults."""
        if name in _FILLS:
            return lambda *sizes, **named: self._filled(name, sizes, **named)
        if name.startswith("new_") and name[4:] in _FILLS:
            return lambda x, *sizes, dtype=None, device=None: self._filled(
                name[4:], sizes, dtype or x.dtype, x.device if device is None else device
            )
        if name in _DTYPES:
            return lambda x: self._to(x, _DTYPES[name])
        if name == "type_as":
            return lambda x, other: self._to(x, other)
        if name == "type":
            return self._of_type
        if name == "cuda":
            return lambda x, device="cuda": self._to(x, device)
        return self._to if name == "to" else operations.RULES.get(name)

    def _made(
        self, rule: Callable[..., Value], function: Value, args: Sequence[Value], kwargs: Keywords
    ) -> Value:
        """The node or nodes of a call. Unless the rule says how, it is made as it was written."""
        plain, named = _plain(tuple(args)), {key: _plain(each) for key, each in kwargs.items()}
        made = rule(*plain, **named)
        self.node_count += 1
        if isinstance(made, Node) and made.function is None and made.kind != "input":
            made.made_by(function, *plain, **named)
        if isinstance(made, Node) and made.kind == "random" and made not in self.random:
            self.random.append(made)
        return made

    def _symbols(self, made: Value, args: Sequence[Value], kwargs: Keywords) -> Value:
        if isinstance(made, tuple):
            return tuple(self._symbols(each, args, kwargs) for each in made)
        given = [each for each in (*args, *kwargs.values()) if isinstance(each, Symbol)]
        base = made
        while True:
            same = next((each for each in given if each.node is base), None)
            if same is not None:
                return same if base is made else Symbol(made, same.memory)
            if not base.is_view:
                return Symbol(made, Memory(is_borrowed=False))
            base = base.inputs[0]

    def _change(self, target: Symbol, node: Node) -> Symbol:
        before = target.node
        require(node.shape == before.shape, "its tensors don't fit each other")
        if node.dtype != before.dtype:
            function, dtype = node.function, before.dtype
            assert function is not None
            node.function = lambda *args, **kwargs: function(*args, **kwargs).to(dtype)
            node.dtype = dtype
        target.change_to(node)
        return target

    def call(self, name: str, function: Value, args: Sequence[Value], kwargs: Keywords) -> Value:
        """Of a function of torch's, or a tensor's method or operator."""
        if name == "normal_":
            return self._change(args[0], self._made(operations.normal_, None, args, kwargs))
        is_in_place, name = name.endswith("_"), name.rstrip("_")
        if name in ("relu", "leaky_relu", "silu"):
            kwargs, position = dict(kwargs), 2 if name == "leaky_relu" else 1
            is_in_place |= any((kwargs.pop("inplace", False), *args[position:]))
            args, function = args[:position], getattr(_COMPILED_HOMES[name != "relu"], name)
        elif is_in_place:
            function = getattr(Tensor, name, None) or getattr(operator, name, None)
        rule = self._rule(name)
        if rule is None:
            raise Refusal(f"it calls torch's {name}")
        if autocast_state():
            require(not is_in_place or name in _AS_GIVEN, f"autocast may change its {name}")
            rule = _under_autocast(name, rule)
        try:
            made = self._made(rule, function, args, kwargs)
        except TypeError:  # A rule takes only the arguments that it understands.
            raise Refusal(f"it calls torch's {name} in an unusual way") from None
        if not is_in_place:
            return self._symbols(made, args, kwargs)
        require(not made.is_view, f"it calls torch's {name}_")
        return self._change(args[0], made)

    def call_ours(self, function: Value, args: Sequence[Value], kwargs: Keywords) -> Value:
        rule = operators.RULES[function]
        if autocast_state() and rule.__name__ in _LOWERED:
            rule = _under_autocast(rule.__name__, rule)
        made = self._made(rule, function, args, kwargs)
        return self._symbols(made, args, kwargs)

    def assign(self, target: Symbol, index: Value, value: Value) -> None:
        self._change(target, self._made(movements.setitem, None, (target, index, value), {}))

    def _strides(self, node: Node) -> Tuple[Value, ...]:
        """Only of an input, or of its reshapes if it is contiguous. Axes of size 1 have any."""
        base = node
        while base.function is Tensor.reshape:
            base = base.inputs[0]
        strides = self._guards.strides(base)
        if base is node and strides is not None:
            return tuple(strides)
        require(strides == indices.strides_of(base.shape), "it asks for a tensor's layout")
        pairs = zip(node.shape, indices.strides_of(node.shape))
        return tuple(stride if size > 1 else Opaque() for size, stride in pairs)

    def fact(self, node: Node, name: str) -> Value:
        """An attribute of a tensor, or None if it is no mere fact."""
        if name == "requires_grad":
            require(torch.is_grad_enabled() or not node.is_view, "it asks if a view requires grad")
            return node.requires_grad
        shape = torch.Size(node.shape)
        facts = {
            "shape": shape,
            "ndim": len(shape),
            "dtype": node.dtype,
            "device": node.device,
            "is_cuda": node.device.type == "cuda",
            "is_sparse": False,
            "layout": torch.strided,
        }
        return facts.get(name)

    def query(self, node: Node, name: str) -> Optional[Callable[..., Value]]:
        """A method of a tensor's that tells a fact."""
        shape = torch.Size(node.shape)

        def size(dim: Optional[int] = None) -> Value:
            return shape if dim is None else shape[dim]

        def stride(dim: Optional[int] = None) -> Value:
            return self._strides(node) if dim is None else self._strides(node)[dim]

        queries: Dict[str, Callable[..., Value]] = {
            "size": size,
            "stride": stride,
            "dim": lambda: len(shape),
            "numel": lambda: count(shape),
            "is_floating_point": lambda: True,
        }
        return queries.get(name)
