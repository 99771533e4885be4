"""The torch calls of one trace, as a graph. No tensor is computed to make it."""

import functools
import itertools
import operator
from typing import Any, Callable, Dict, Iterable, Iterator, List, Optional, Sequence, Set, Tuple

import torch

#: Whatever the program's Python may hold, or pass to torch.
Value = Any
Shape = Tuple[int, ...]

_numbers = itertools.count()


class Refusal(Exception):
    """The function keeps its code. The message says why, as a clause that starts with "it"."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Refusal(reason)


def count(sizes: Iterable[int]) -> int:
    return functools.reduce(operator.mul, sizes, 1)


class Node:
    """One tensor: what it means, and the call that makes it.

    `kind` and `details` give the meaning, as a function of `inputs`:

    input        an argument or an attribute; details: its variable in the program
    constant     details: the tensor
    move         copies of one input's elements, and zeros; details: `indices.Step`s
    cast         one input in another dtype
    product      details: a coefficient, and an integer exponent for each input
    root         details: the exponent, which is no integer
    add, shift   the sum of two inputs; of one input and the number in details
    sum          details: the axes, and a coefficient
    largest      the largest magnitude along some axes; details: as for a sum
    clamp        details: the limit on both sides
    convolution, resampling, activation: see `meanings`
    bilinear, matrices, empty, zeros, random, modulated, fused, other: see where they are made
    """

    def __init__(
        self,
        kind: str,
        shape: Sequence[int],
        inputs: Sequence["Node"],
        details: Value = None,
        dtype: Optional[torch.dtype] = None,
        device: Optional[torch.device] = None,
    ) -> None:
        require(all(type(size) is int and size > 0 for size in shape), "it has an empty tensor")
        self.kind, self.shape, self.inputs = kind, tuple(shape), tuple(inputs)
        self.details = details
        self.dtype: torch.dtype = dtype or _promoted(inputs)
        require(self.dtype.is_floating_point, f"it has a tensor of {self.dtype}")
        require(len({each.device for each in inputs}) <= 1, "it mixes devices")
        self.device: torch.device = device or inputs[0].device
        self.requires_grad: bool = torch.is_grad_enabled() and any(i.requires_grad for i in inputs)
        #: Whether it may share its memory with its first input.
        self.is_view = False
        #: Whether autograd keeps this very tensor, which it did not in the program's own code.
        self.is_newly_saved = False
        self.function: Optional[Callable[..., Value]] = None
        self.args: Tuple[Value, ...] = ()
        self.kwargs: Dict[str, Value] = {}
        self.number = next(_numbers)

    def made_by(self, function: Callable[..., Value], *args: Value, **kwargs: Value) -> "Node":
        self.function, self.args, self.kwargs = function, args, kwargs
        return self

    def become(self, other: "Node") -> None:
        """Take the meaning and the call of an equal tensor, and keep the place in the order."""
        assert (other.shape, other.dtype, other.device) == (self.shape, self.dtype, self.device)
        vars(self).update(vars(other), number=self.number)

    def base(self) -> "Node":
        """The tensor whose memory it may share."""
        node = self
        while node.is_view:
            node = node.inputs[0]
        return node

    def operands(self) -> List["Node"]:
        """The tensors that its call takes."""
        return list(nodes_in((self.args, self.kwargs)))


def _promoted(inputs: Sequence[Node]) -> torch.dtype:
    """Among floating-point tensors, those of rank 0 count only if all are."""
    deciding = [each for each in inputs if each.shape] or inputs
    return functools.reduce(torch.promote_types, (each.dtype for each in deciding))


def nodes_in(value: Value) -> Iterator[Node]:
    if isinstance(value, Node):
        yield value
    elif isinstance(value, (tuple, list, dict)):
        for each in value.values() if isinstance(value, dict) else value:
            yield from nodes_in(each)


class Graph:
    """All that some results need, in the order in which the program made it."""

    def __init__(self, results: Sequence[Node]) -> None:
        self.results = results
        needed, pending = set(results), list(results)
        while pending:
            new = set(pending.pop().operands()) - needed
            needed |= new
            pending += new
        self.nodes: List[Node] = []
        self._users: Dict[Node, List[Optional[Node]]] = {node: [] for node in needed}
        placed: Set[Node] = set()

        def place(node: Node) -> None:
            placed.add(node)
            for operand in node.operands():
                self._users[operand].append(node)
                if operand not in placed:  # A rewrite has made it since.
                    place(operand)
            self.nodes.append(node)

        for node in sorted(needed, key=lambda node: node.number):
            if node not in placed:
                place(node)
        for node in results:
            self._users[node].append(None)

    def sole_user(self, node: Node) -> Optional[Node]:
        """The one call that takes a tensor, if nothing else needs it."""
        users = self._users.get(node, [])
        return users[0] if len(users) == 1 else None

    def is_shared(self, node: Node) -> bool:
        """Whether the caller has a tensor's memory too, and so may change it."""
        base = node.base()
        return base.kind == "input" or any(base is each.base() for each in self.results)
