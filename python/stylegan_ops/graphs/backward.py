"""Gives a replay's results a history, and serves the backward passes through it.

The capture's own history stays alive. Each replay refreshes the activations that it reads, so any
pass can run on it eagerly: from any of the results, to any of the inputs, with any settings. A
pass that comes again is captured in turn. If it has a history itself, as a first derivative does
that is to be differentiated again, then that history is served in just the same way.

That second history runs through the first. Where a loss depends on both, as with path length and
R1, the second node hands its gradients over to the first, and one pass serves the two.
"""

import weakref
from typing import Any, Callable, Dict, List, NamedTuple, Optional, Sequence, Tuple

import torch
from torch import Tensor

from ..ops import convolution
from ..ops import torch_internals as internals
from ..ops.autograd import Context
from ..ops.routing import is_plain
from ..reads import effects
from . import calls, cuda, kinds, tensors
from .errors import NotCapturable
from .graph import Graph, Lease, Replayed
from .history import Segment
from .trial import Work

Gradients = Sequence[Optional[Tensor]]

_is_whole_pass = internals.find("autograd._is_checkpoint_valid")  # False if it names its inputs.
# Whether the running backward pass has `retain_graph`. If torch can't say, it may.
_retains_graph = internals.find("_C._autograd._get_current_graph_task_keep_graph") or (lambda: True)
_running_pass = internals.find("_C._current_graph_task_id")  # From torch 1.13.


class Backward:
    """The passes through one segment. Only those through a capture's history can be captured."""

    def __init__(self, name: str, segment: Segment, is_captured: bool) -> None:
        if is_captured:
            segment.check_repeatable()
        self.name, self.segment = f"the backward pass of {name}", segment
        self.kinds = kinds.Kinds(self.name, runs=1) if is_captured else None
        self._origin = name
        self._joined: Optional[Backward] = None

    def attach(
        self,
        results: Sequence[Tensor],
        inputs: Sequence[Tensor],
        leases: Sequence[Lease],
        first: Optional["_Pending"] = None,
    ) -> Sequence[Tensor]:
        """Make copies of the segment's outputs depend on the program's tensors for its inputs.

        first  the call that these results are derivatives of
        """
        attached: Sequence[Tensor] = _apply(_Pending(self, inputs, leases, first), results, *inputs)
        return attached

    def joined_to(self, first: Segment) -> "Backward":
        """The passes from the outputs of the segment that this one differentiates, and its own."""
        if self._joined is None:
            segment = Segment([*first.outputs, *self.segment.outputs], first.stops)
            self._joined = Backward(self._origin, segment, self.kinds is not None)
        return self._joined


class _Pending:
    """One call that awaits its backward pass. Its autograd node owns it."""

    def __init__(
        self,
        backward: Backward,
        inputs: Sequence[Tensor],
        leases: Sequence[Lease],
        first: Optional["_Pending"] = None,
    ) -> None:
        self.backward, self.inputs, self.leases = backward, inputs, leases
        self.unspent = set(range(len(backward.segment.outputs)))
        self.histories = [tensor.grad_fn for tensor in inputs]
        #: It is held weakly, as is the node of the call that this one differentiates.
        self.node: Callable[[], Optional[Context]] = lambda: None
        self.first_node = first.node if first else self.node
        #: The last backward pass that came to its node or handed it gradients, and those.
        self._last_pass: Optional[int] = None
        self._handed: Optional[Tuple[_Pending, Dict[int, Tensor]]] = None

    def hand_over(self, given: Dict[int, Tensor], wanted: Sequence[int]) -> bool:
        """Whether the first node takes these gradients: it must be yet to run in this pass."""
        node = self.first_node()
        first: Optional[_Pending] = node and node.pending
        if not (first and _running_pass) or torch.is_grad_enabled():
            return False
        own, known = self.backward.segment.inputs, set(map(id, first.backward.segment.inputs))
        if (
            first._last_pass == _running_pass()
            or not known.issuperset(id(own[position]) for position in wanted)
            or not convolution.will_run(node)
        ):
            return False
        first._last_pass, first._handed = _running_pass(), (self, given)
        return True

    def take_over(self) -> Optional[Tuple["_Pending", Dict[int, Tensor]]]:
        """What it has been handed in this pass. One that failed may have left something too."""
        now = _running_pass and _running_pass()
        handed = self._handed if self._last_pass == now else None
        self._last_pass, self._handed = now, None
        return handed

    def serve_with(
        self, second: "_Pending", given: Sequence[Dict[int, Tensor]], wanted: Sequence[int]
    ) -> Dict[int, Tensor]:
        """One pass for the gradients of both. Positions of inputs are its own."""
        segment = self.backward.segment
        joined = second.backward.joined_to(segment)
        gradients = {**given[0], **{len(segment.outputs) + p: t for p, t in given[1].items()}}
        places = {id(tensor): place for place, tensor in enumerate(joined.segment.inputs)}
        positions = {places[id(segment.inputs[position])]: position for position in wanted}
        found = _Pass(_Pending(joined, (), second.leases), gradients, tuple(positions)).serve()
        return {positions[place]: gradient for place, gradient in found.items()}


class Replay(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Context, pending: _Pending, results: Sequence[Tensor], *inputs: Tensor
    ) -> Tuple[Tensor, ...]:
        ctx.pending, pending.node = pending, weakref.ref(ctx)
        ctx.set_materialize_grads(False)
        first = pending.first_node()
        if first is not None and hasattr(ctx, "_set_sequence_nr"):
            # Later nodes run first. But each thread counts its own, and a GPU's passes have one.
            ctx._set_sequence_nr(first._sequence_nr() + 1)
        return tuple(results)

    @staticmethod
    def backward(ctx: Context, *gradients: Optional[Tensor]) -> Gradients:
        pending: Optional[_Pending] = ctx.pending
        given = {position: each for position, each in enumerate(gradients) if each is not None}
        needs = convolution.asked_for(ctx)
        wanted = tuple([position for position, need in enumerate(needs[2:]) if need])
        results: List[Optional[Tensor]] = [None] * len(needs)
        handed = pending and pending.take_over()
        if not (given or handed) or not wanted:
            return tuple(results)
        if pending is None or not pending.unspent.issuperset(given):
            raise RuntimeError(
                "Trying to backward through the graph a second time, after its saved values were "
                "freed. Pass retain_graph=True to the first pass"
            )
        if handed:
            found = pending.serve_with(handed[0], (given, handed[1]), wanted)
        elif pending.hand_over(given, wanted):
            found = {}
        else:
            found = _Pass(pending, given, wanted).serve()
        for position, gradient in found.items():
            results[2 + position] = gradient
        if not _retains_graph():
            pending.unspent.difference_update(given)
            if not pending.unspent:
                ctx.pending = None  # Frees the activations for the next call.
        return tuple(results)


_apply = internals.direct_apply(Replay)


class _Plan(NamedTuple):
    """What one pass gives: by the positions of the inputs, in the order of its results."""

    positions: List[int]
    #: For the results that have a history: their numbers, and what serves their backward pass.
    continued: List[int]
    next: Optional[Backward]
    #: The leaves that stood for the given gradients.
    leaves: Sequence[Tensor]


class _Pass(Work[_Plan]):
    def __init__(self, pending: _Pending, given: Dict[int, Tensor], wanted: Sequence[int]) -> None:
        self._pending, self._given, self._wanted = pending, tuple(given), wanted
        self._segment, self.name = pending.backward.segment, pending.backward.name
        self.arguments = list(given.values())
        self._as_whole = convolution.weight_gradients_disabled() and _is_whole_pass()

    @property
    def roots(self) -> Sequence[object]:  # type: ignore[override]
        return self._segment.roots()

    def serve(self) -> Dict[int, Tensor]:
        """The gradients, by the positions of the inputs."""
        served, leases = self._pending.backward.kinds, self._pending.leases
        changed = [lease.changed() for lease in leases]
        result: Any = None
        if served and not any(changed) and not calls.is_watched() and is_plain(self.arguments):
            try:
                self.place = cuda.place(self.arguments[0].device)
            except NotCapturable as reason:
                served.explain(reason)
            else:
                result = served.serve(self._kind(), self)
                return result  # type: ignore[no-any-return]
        try:
            for lease, addresses in zip(leases, changed):
                lease.graph.saved.changed = addresses
            return self.run()
        finally:
            for lease in leases:
                lease.graph.saved.changed = ()

    def _kind(self) -> Any:
        form = self._given, self._wanted, self._as_whole, tensors.describe(self.arguments)
        return form, self.place, calls.torch_settings(self.place.device)

    def run(self) -> Dict[int, Tensor]:
        leaves = self.arguments
        if torch.is_grad_enabled():
            leaves = [t.detach().requires_grad_() if t.requires_grad else t for t in leaves]
        found: Dict[int, Tensor] = {}

        def work() -> Sequence[Tensor]:
            found.update(self._differentiate(leaves))
            return tensors.copies(list(found.values()))

        results = list(cuda.beside(leaves[0].device, work))
        return self.finish(self._plan(found, leaves, is_captured=False), Replayed(results, None))

    def review(self, result: object, trace: effects.Trace, contents: effects.Contents) -> bool:
        assert isinstance(result, dict)
        return any(gradient.requires_grad for gradient in result.values())

    def capture(self, graph: Graph) -> _Plan:
        found: Dict[int, Tensor] = {}

        def work() -> Sequence[Tensor]:
            found.update(self._differentiate(graph.arguments))
            return list(found.values())

        graph.capture(work)
        return self._plan(found, graph.arguments, is_captured=True)

    def finish(self, plan: _Plan, replayed: Replayed) -> Dict[int, Tensor]:
        results, pending = replayed.results, self._pending
        if plan.next is not None:
            if any(t.grad_fn is not then for t, then in zip(pending.inputs, pending.histories)):
                raise RuntimeError(
                    f"{self.name} is to be differentiated again, but an argument has been changed "
                    "in place since the call. Change it afterwards, or run without graphs"
                )
            own = (*self._segment.inputs, *plan.leaves)
            outer = dict(zip(map(id, own), (*pending.inputs, *self.arguments)))
            inputs = [outer.get(id(tensor), tensor) for tensor in plan.next.segment.inputs]
            leases = [*pending.leases, *filter(None, [replayed.lease])]
            attached = plan.next.attach(
                [results[n] for n in plan.continued], inputs, leases, pending
            )
            for number, result in zip(plan.continued, attached):
                results[number] = result
        return dict(zip(plan.positions, results))

    def _differentiate(self, gradients: Sequence[Tensor]) -> Dict[int, Tensor]:
        given = dict(zip(self._given, gradients))
        results = self._segment.differentiate(given, self._wanted, self._as_whole)
        return {p: result for p, result in zip(self._wanted, results) if result is not None}

    def _plan(self, found: Dict[int, Tensor], leaves: Sequence[Tensor], is_captured: bool) -> _Plan:
        results = list(found.values())
        continued = [number for number, result in enumerate(results) if result.requires_grad]
        after = None
        if continued:
            segment = Segment([results[number] for number in continued], self._segment.stops)
            after = Backward(self.name, segment, is_captured)
        return _Plan(list(found), continued, after, leaves)
