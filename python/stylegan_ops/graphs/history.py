"""Reads the autograd history of a capture, and runs parts of it."""

import contextlib
import inspect
from typing import Any, Dict, Iterator, List, Optional, Sequence, Set, Tuple

import torch
from torch import Tensor

from ..reads import libraries
from ..reads.effects import mentions
from .errors import NotCapturable

Node = Any  # torch has no one type for them.
Edge = Tuple[Node, int]


def _edge(tensor: Tensor) -> Edge:
    return tensor.grad_fn, tensor.output_nr


def _walk(outputs: Sequence[Tensor], stops: Sequence[Tensor]) -> Tuple[Set[Node], List[Tensor]]:
    """The nodes behind the outputs, and the leaves and the stops at which they end."""
    stop_at = {_edge(tensor): tensor for tensor in stops}
    ends = {id(tensor): tensor for tensor in outputs if tensor.is_leaf}
    nodes: Set[Node] = set()
    pending = list(map(_edge, outputs))
    while pending:
        edge = pending.pop()
        node = edge[0]
        end = node.variable if type(node).__name__ == "AccumulateGrad" else stop_at.get(edge)
        if end is not None:
            ends[id(end)] = end
        elif node is not None and node not in nodes:
            nodes.add(node)
            pending += node.next_functions
    return nodes, list(ends.values())


def levels(results: Sequence[Tensor]) -> List[List[int]]:
    """Groups the positions of those with a history. Each depends only on earlier groups."""
    positions = {id(t): position for position, t in enumerate(results) if t.requires_grad}
    depths: Dict[int, int] = {}

    def depth(position: int) -> int:
        if position not in depths:
            others = [results[other] for other in positions.values() if other != position]
            ends = _walk([results[position]], others)[1] if others else []
            below = [depth(positions[id(end)]) for end in ends if not end.is_leaf]
            depths[position] = 1 + max(below, default=-1)
        return depths[position]

    count = 1 + max(map(depth, positions.values()), default=-1)
    return [[p for p in positions.values() if depths[p] == level] for level in range(count)]


def _is_in_python(node: Node) -> bool:
    return hasattr(node, "_forward_cls")


class Segment:
    """The history from some outputs back to leaves, and to stops: results that lie before them."""

    def __init__(self, outputs: Sequence[Tensor], stops: Sequence[Tensor]) -> None:
        self.outputs = outputs
        nodes, self.inputs = _walk(outputs, stops)
        self.stops = [tensor for tensor in self.inputs if not tensor.is_leaf]
        self._beyond = list(filter(_is_in_python, _walk(self.stops, ())[0] - nodes))
        self._programs = [
            node
            for node in filter(_is_in_python, nodes)
            if not libraries.is_library(node._forward_cls.__module__)
        ]

    def roots(self) -> List[object]:
        """Where the program's own backward functions can start from."""
        return [each for node in self._programs for each in (node._forward_cls, vars(node))]

    def check_repeatable(self) -> None:
        """Raises NotCapturable unless backward passes leave this history as it is."""
        if self.stops and not hasattr(self.stops[0].grad_fn, "register_prehook"):
            raise NotCapturable("one of its results depends on another, which needs torch 1.13")
        for node in self._programs:
            code = getattr(inspect.unwrap(node._forward_cls.backward), "__code__", None)
            is_changeable = any(isinstance(v, (list, dict, set)) for v in vars(node).values())
            if is_changeable or not code or any(each.assigns for each in mentions.anywhere(code)):
                name = node._forward_cls.__name__
                raise NotCapturable(f"{name}.backward may not work twice on one context")

    def differentiate(
        self, gradients: Dict[int, Tensor], wanted: Sequence[int], as_whole: bool
    ) -> List[Optional[Tensor]]:
        """From the gradients of some outputs, those of the wanted inputs, both by position.

        as_whole  run as `backward` does, which names no inputs: some functions tell the difference
        """
        outputs, inputs = [self.outputs[p] for p in gradients], [self.inputs[p] for p in wanted]
        given, options = list(gradients.values()), (True, torch.is_grad_enabled())
        with self._cutting() as at_stops:
            if not as_whole:
                return list(
                    torch.autograd.grad(outputs, inputs, given, *options, allow_unused=True)
                )
            torch.autograd.backward(outputs, given, *options)
        results = [t.grad if t.is_leaf else at_stops.get(id(t)) for t in inputs]
        for leaf in _walk(outputs, ())[1]:
            leaf.grad = None
        return results

    @contextlib.contextmanager
    def _cutting(self) -> Iterator[Dict[int, Optional[Tensor]]]:
        """Lets no gradient pass a stop, and gives those that arrive. torch's own nodes do nothing
        without a gradient. Those in Python would be handed zeros, and so are skipped."""
        arrived: Dict[int, Optional[Tensor]] = {}

        def cut(stop: Tensor) -> Any:
            node, number = _edge(stop)

            def hook(gradients: Tuple[Optional[Tensor], ...]) -> Tuple[Optional[Tensor], ...]:
                arrived[id(stop)] = gradients[number]
                return (*gradients[:number], None, *gradients[number + 1 :])

            return node.register_prehook(hook)

        with contextlib.ExitStack() as undo:
            for stop in self.stops:
                undo.callback(cut(stop).remove)
            for node in self._beyond:
                nothing = (None,) * len(node.needs_input_grad)
                node.apply = lambda *gradients, nothing=nothing: nothing
                undo.callback(delattr, node, "apply")
            yield arrived
