"""Turns one call into a graph of its forward pass, and one of its backward pass if it has any."""

import contextlib
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Optional, Sequence, Set

import torch
from torch import Tensor

from . import calls, cuda
from .calls import Call
from .errors import NotCapturable
from .state import State
from .tensors import address, fill, unexpanded


class Result(NamedTuple):
    """What a call returned. Positions count the given tensors, and then those that it made.

    The given tensors are the arguments and then the module's own. One that is returned as it is
    stays the program's own object.
    """

    form: Any
    positions: List[int]
    made: List[Tensor]


class Backward(NamedTuple):
    replay: Callable[[], None]
    inputs: List[Tensor]  # The gradients of the results that have one.
    outputs: Sequence[Tensor]  # The gradients of the sources.
    sources: List[int]  # The positions of the given tensors that get a gradient.
    is_differentiable: List[bool]  # For each tensor that the call made.
    saved: Set[int]  # The ids of the module's tensors that this pass reads.


class Graphs(NamedTuple):
    replay: Callable[[], None]
    inputs: List[Tensor]
    result: Result
    draws_numbers: bool
    backward: Optional[Backward]


def run(call: Call, given: Sequence[Tensor], autocast: Optional[torch.dtype]) -> Result:
    """Make the call eagerly, with the first of the given tensors as its arguments."""
    args, kwargs = calls.unflatten(call.form, given)
    returned: List[Tensor] = []
    with calls.autocast(call.device, autocast):
        form = calls.flatten(call.forward(call.module, *args, **kwargs), returned)
    positions = {id(tensor): position for position, tensor in enumerate(given)}
    made = list({id(t): t for t in returned if id(t) not in positions}.values())
    positions.update({id(tensor): len(given) + i for i, tensor in enumerate(made)})
    return Result(form, [positions[id(tensor)] for tensor in returned], made)


@contextlib.contextmanager
def random_state_kept(device: torch.device) -> Iterator[Tensor]:
    state = cuda.random_state(device)
    try:
        yield state
    finally:
        cuda.set_random_state(state, device)


def capture(call: Call, state: State) -> Graphs:
    """Changes nothing that the program can see. Raises NotCapturable, or torch's errors."""
    is_recording = torch.is_grad_enabled()
    with torch.inference_mode(False), torch.set_grad_enabled(is_recording):
        # The graphs' own leaves, free of the program's history, tensor hooks and streams.
        arguments = [
            torch.empty_strided(t.shape, t.stride(), dtype=t.dtype, device=t.device)
            for t in call.tensors
        ]
        inputs = [unexpanded(argument.detach()) for argument in arguments]
        fill(inputs, list(map(unexpanded, call.tensors)))
        for argument, tensor in zip(arguments, call.tensors):
            argument.requires_grad_(tensor.requires_grad)
        stand_ins: Dict[int, Tensor] = {
            id(tensor): Tensor._make_subclass(type(tensor), tensor.detach(), True)
            for tensor in state.tensors
            if tensor.requires_grad and is_recording
        }
        given = arguments + [stand_ins.get(id(tensor), tensor) for tensor in state.tensors]
        with state.replacing(stand_ins):
            return _Capture(call, state, given).graphs(inputs)


class _Capture:
    def __init__(self, call: Call, state: State, given: List[Tensor]) -> None:
        self._call, self._state, self._given = call, state, given
        self._autocast = calls.autocast_dtype(call.device)
        self._saved_addresses: Set[int] = set()
        self._sources: List[int] = []
        self._gradients: List[Tensor] = []

    def graphs(self, inputs: List[Tensor]) -> Graphs:
        device = self._call.device
        pool, backward = cuda.Pool(device), None
        with random_state_kept(device) as before:
            with pool.rehearsing():
                self._rehearse()
            draws_numbers = not torch.equal(before, cuda.random_state(device))
        with pool.capturing():
            replay, result = pool.capture(self._forward)
            if self._sources:
                again, gradients = pool.capture(lambda: self._backward(result.made))
                flags = [tensor.requires_grad for tensor in result.made]
                saved = {id(t) for t in self._state.tensors if address(t) in self._saved_addresses}
                backward = Backward(again, self._gradients, gradients, self._sources, flags, saved)
        result = result._replace(made=[tensor.detach() for tensor in result.made])
        return Graphs(replay, inputs, result, draws_numbers, backward)

    def _forward(self) -> Result:
        return run(self._call, self._given, self._autocast)

    def _backward(self, made: List[Tensor]) -> Sequence[Tensor]:
        outputs = [tensor for tensor in made if tensor.requires_grad]
        sources = [self._given[position] for position in self._sources]
        # With the graph retained, this pass reuses no activation's memory, and can be repeated.
        with calls.autocast(self._call.device, None):
            return torch.autograd.grad(outputs, sources, self._gradients, retain_graph=True)

    def _rehearse(self) -> None:
        """One eager pass each way. It lets the libraries set up, and shows what the call does."""

        def note(tensor: Tensor) -> Tensor:
            self._saved_addresses.add(address(tensor))
            return tensor.detach()

        arguments = self._given[: len(self._call.tensors)]
        versions = [tensor._version for tensor in arguments]
        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            made = self._forward().made
        if versions != [tensor._version for tensor in arguments]:
            raise NotCapturable("it changes an argument in place")
        self._check_results(made)
        self._sources = self._find_sources(made)
        self._gradients = [torch.zeros_like(tensor) for tensor in made if tensor.requires_grad]
        if self._sources:
            self._backward(made)

    def _check_results(self, made: List[Tensor]) -> None:
        """A replay hands out copies, which must do all that the results themselves would."""
        if any(tensor.device != self._call.device for tensor in made):
            raise NotCapturable("it returns a tensor on another device")
        if len(set(map(address, made)).difference(map(address, self._given))) < len(made):
            raise NotCapturable("it returns a view of an argument, a weight or another result")
        if any(tensor.stride() != torch.empty_like(tensor).stride() for tensor in made):
            raise NotCapturable("it returns a slice, whose strides a copy would not have")

    def _find_sources(self, made: List[Tensor]) -> List[int]:
        nodes = _history(made)
        if any(tensor.grad_fn in nodes for tensor in made):
            raise NotCapturable("a gradient can pass from one of its results to another")
        leaves = {id(node.variable) for node in nodes if hasattr(node, "variable")}
        ours = set(map(id, self._given)).difference(map(id, self._state.tensors))
        if leaves - ours or any(tensor.requires_grad and tensor.is_leaf for tensor in made):
            raise NotCapturable("a gradient goes to a tensor that is no argument or attribute")
        return [position for position, tensor in enumerate(self._given) if id(tensor) in leaves]


def _history(tensors: Sequence[Tensor]) -> Set[Any]:
    """The autograd nodes that lie before those of the tensors."""
    seen: Set[Any] = set()
    pending: List[Any] = [tensor.grad_fn for tensor in tensors if tensor.grad_fn is not None]
    while pending:
        for node, _ in pending.pop().next_functions:
            if node is not None and node not in seen:
                seen.add(node)
                pending.append(node)
    return seen
