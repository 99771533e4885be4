"""One call of a module, as work that a graph may do."""

from typing import Any, Callable, Dict, Hashable, List, NamedTuple, Sequence, Tuple

import torch
from torch import Tensor
from torch.nn import Module

from ..reads import effects
from . import calls, cuda, history, tensors
from .backward import Backward
from .errors import NotCapturable, NotWorthwhile
from .graph import Graph, Replayed
from .trial import Work

Forward = Callable[..., Any]

# A replay must save more of the host's time than it costs. These are in microseconds.
MICROSECONDS_PER_STEP = 2.0  # Of a trace.
_REPLAY = 150
_PER_COPIED_BYTE = 1 / 400e3


class _Level(NamedTuple):
    """Results that depend on none of each other."""

    backward: Backward
    outputs: List[int]
    inputs: List[int]


class _Plan(NamedTuple):
    """Positions count the arguments, then the tensors that the call reaches, then those it makes.

    One of the first two kinds that is returned as it is stays the program's own object.
    """

    form: Hashable
    returned: List[int]
    reached: List[Tensor]
    levels: List[_Level]


class Call(Work[_Plan]):
    """`forward(module, *args, **kwargs)`. Raises NotCapturable or NoGraphs.

    is_optional  it gets no graph unless that saves time
    """

    module: Module

    def __init__(
        self,
        module: Module,
        forward: Forward,
        given: Tuple[Sequence[object], Dict[str, object]],
        is_optional: bool,
    ) -> None:
        self.module, self.name, self.roots = module, type(module).__name__, (forward,)
        self._forward, self._given, self._is_optional = forward, given, is_optional
        self.arguments = []
        self._form = calls.flatten(given, self.arguments)
        first = self.arguments[0] if self.arguments else next(module.parameters(), None)
        if first is None:
            raise NotCapturable("it has neither a tensor argument nor a weight")
        self.place = cuda.place(first.device)
        #: Equal for the calls that one graph can serve, while all that they reach is unchanged.
        self.kind = self._describe(self._form, self.arguments)

    def _describe(self, form: Hashable, arguments: Sequence[Tensor]) -> Hashable:
        module, settings = self.module, calls.torch_settings(self.place.device)
        code: object = (type(module), self._forward, module.training)
        return code, form, tensors.describe(arguments), self.place, settings

    def run(self) -> object:
        args, kwargs = self._given
        return self._forward(self.module, *args, **kwargs)

    def review(self, result: object, trace: effects.Trace, contents: effects.Contents) -> bool:
        now = list(self.arguments)
        if self._describe(calls.flatten(self._given, now), now) != self.kind:
            raise NotCapturable("it changes an argument, or one of torch's settings")
        given = set(map(id, calls.mutable_containers(self._given)))
        for container in calls.mutable_containers(result):
            if id(container) in given or contents.holds_container(container):
                raise NotCapturable("it returns a list or dict that it did not make")
        known = self.arguments + contents.tensors
        made = self._sort(result, known)[2]
        self._check_results(made, known)
        has_history = any(tensor.requires_grad for tensor in made)
        saved = trace.steps * MICROSECONDS_PER_STEP
        cost = _REPLAY + tensors.size(self.arguments + made) * _PER_COPIED_BYTE
        if self._is_optional and saved < cost:
            raise NotWorthwhile("a graph of it would save no time")
        return has_history

    def _sort(
        self, result: object, known: List[Tensor]
    ) -> Tuple[Hashable, List[int], List[Tensor]]:
        """The result's form, the positions of its tensors, and those of them that are new."""
        returned: List[Tensor] = []
        form = calls.flatten(result, returned)
        positions = {id(tensor): position for position, tensor in enumerate(known)}
        made = [tensor for tensor in returned if id(tensor) not in positions]
        positions.update({id(tensor): len(known) + i for i, tensor in enumerate(made)})
        return form, [positions[id(tensor)] for tensor in returned], made

    def _check_results(self, made: List[Tensor], known: List[Tensor]) -> None:
        """A replay hands out copies, which must do all that the results themselves would."""
        if not all(cuda.is_on(self.place.device, t) and t.layout == torch.strided for t in made):
            raise NotCapturable("it returns a sparse tensor, or one on another device")
        if len(set(map(tensors.address, made)).difference(map(tensors.address, known))) < len(made):
            raise NotCapturable("it returns a view of an argument, a weight or another result")
        if any(t.stride() != torch.empty_like(t).stride() for t in made):
            raise NotCapturable("it returns a slice, whose strides a copy would not have")
        if any(tensor.requires_grad and tensor.is_leaf for tensor in made):
            raise NotCapturable("it returns a new leaf that requires grad")

    def capture(self, graph: Graph) -> _Plan:
        contents = graph.evidence.contents
        leaves = {
            id(tensor): Tensor._make_subclass(type(tensor), tensor.detach(), True)
            for tensor in contents.tensors
            if tensor.requires_grad and torch.is_grad_enabled()
        }
        known = graph.arguments + [leaves.get(id(tensor), tensor) for tensor in contents.tensors]
        args, kwargs = calls.unflatten(self._form, graph.arguments)
        plans = []

        def work() -> Sequence[Tensor]:
            form, returned, made = self._sort(self._forward(self.module, *args, **kwargs), known)
            plans.append(_Plan(form, returned, contents.tensors, []))
            return made

        with contents.replacing(leaves):
            made = graph.capture(work)
        self._check_results(list(made), known)
        positions = {id(tensor): position for position, tensor in enumerate([*known, *made])}
        below: List[Tensor] = []
        for level in history.levels(made):
            outputs = [made[number] for number in level]
            segment = history.Segment(outputs, below)
            if not all(id(tensor) in positions for tensor in segment.inputs):
                raise NotCapturable("a gradient goes to a tensor that is no argument or attribute")
            ends = ([positions[id(t)] for t in each] for each in (outputs, segment.inputs))
            plans[0].levels.append(_Level(Backward(self.name, segment, is_captured=True), *ends))
            below += outputs
        return plans[0]

    def finish(self, plan: _Plan, replayed: Replayed) -> object:
        known = self.arguments + plan.reached + replayed.results
        for backward, outputs, inputs in plan.levels:
            assert replayed.lease is not None
            results, sources = [known[p] for p in outputs], [known[p] for p in inputs]
            for position, result in zip(
                outputs, backward.attach(results, sources, [replayed.lease])
            ):
                known[position] = result
        return calls.unflatten(plan.form, [known[position] for position in plan.returned])
