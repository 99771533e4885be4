"""Watches eager runs of some work, until they show that a graph could take their place."""

import abc
import pickle
import random
import sys
import threading
from typing import Callable, Generic, List, NamedTuple, Optional, Sequence, TypeVar

import torch
from torch import Tensor
from torch.nn import Module

from ..reads import effects
from . import cuda, memory, tensors
from .errors import NotCapturable
from .graph import Evidence, Graph, Replayed
from .uploads import Uploads

Plan = TypeVar("Plan")

EAGER_RUNS = 3  # Of one kind of call, before it is captured.
MOST_EAGER_RUNS = 2048  # That number doubles with each wasted attempt, up to this.
_MOST_TRACES = 3  # In one attempt, if each run takes new lines.

_watch_lock = threading.Lock()  # To watch is to change what all threads share.


class Recording(NamedTuple):
    graph: Graph
    #: Whatever the work needs to make its result of a replay's tensors.
    plan: object


class Work(abc.ABC, Generic[Plan]):
    """One call of a module, or one backward pass through a replayed call."""

    name: str
    place: cuda.Place
    arguments: List[Tensor]
    #: With `roots`, where its code can start from.
    module: Optional[Module] = None
    roots: Sequence[object] = ()

    @abc.abstractmethod
    def run(self) -> object:
        """Eagerly."""

    @abc.abstractmethod
    def review(self, result: object, trace: effects.Trace, contents: effects.Contents) -> bool:
        """Whether this result of `run` has a history. Raises NotCapturable."""

    @abc.abstractmethod
    def capture(self, graph: Graph) -> Plan:
        """Calls the graph's `capture`."""

    @abc.abstractmethod
    def finish(self, plan: Plan, replayed: Replayed) -> object:
        """What `run` would have returned."""


def host_random_states() -> List[object]:
    numpy_random = sys.modules.get("numpy.random")
    of_numpy = numpy_random and pickle.dumps(numpy_random.get_state())
    return [random.getstate(), of_numpy, torch.get_rng_state().tolist()]


class Trial:
    """The last two of its eager runs are traced. The first of them shows what the work can reach,
    and the second that it leaves all that as it was."""

    def __init__(self, runs: int) -> None:
        self._runs = self.remaining = runs
        # Work that runs none of the program's code needs no more than this empty trace.
        self._trace, self._traces = effects.Trace(), 0
        self.evidence: Optional[Evidence] = None
        #: Why the last attempt failed.
        self.refusal: Optional[NotCapturable] = None

    def refuse(self, reason: NotCapturable) -> None:
        self._runs = self.remaining = min(2 * max(self._runs, EAGER_RUNS), MOST_EAGER_RUNS)
        self._trace, self._traces, self.evidence = effects.Trace(), 0, None
        self.refusal = type(reason)(*reason.args)  # Its traceback would keep tensors alive.

    def is_due(self) -> bool:
        """Counts one eager run, and says whether it is to be watched."""
        self.remaining -= 1
        return self.remaining <= 1

    def watch(self, work: "Work[Plan]", run: Callable[[], object]) -> object:
        """Call `run` once. Afterwards there may be evidence, or a new refusal."""
        if not _watch_lock.acquire(blocking=False):
            return run()
        try:
            if self.remaining > 0:
                return self._trace.run(run)
            try:
                contents = self._reach(work)
            except NotCapturable as reason:
                self.refuse(reason)
                return run()
            return self._observe(work, run, contents)
        finally:
            _watch_lock.release()

    def _reach(self, work: "Work[Plan]") -> effects.Contents:
        device = work.place.device
        if not all(cuda.is_on(device, tensor) for tensor in work.arguments):
            raise NotCapturable("its arguments are not all on one GPU")
        try:
            return effects.reach(
                self._trace, work.module, work.roots, lambda tensor: cuda.is_on(device, tensor)
            )
        except effects.Unproven as reason:
            raise NotCapturable(str(reason)) from None

    def _observe(
        self, work: "Work[Plan]", run: Callable[[], object], contents: effects.Contents
    ) -> object:
        device, trace = work.place.device, effects.Trace()
        uploads, writes = Uploads(device, contents), _Writes(work.arguments, contents)
        on_host, on_device = host_random_states(), cuda.random_state(device)
        allocated = memory.note_peak(device).allocated
        with cuda.noting_waits() as waits, uploads.noting(waits):
            result = trace.run(run)
        activations = max(memory.note_peak(device).allocated - allocated, 0)
        try:
            if waits:
                raise NotCapturable(f"{waits[0] or 'it'} waits for the GPU")
            if uploads.misused:
                name = min(uploads.misused)
                line = contents.lines.get(name, "it")
                raise NotCapturable(f"{line} uses {name}, which is not on its GPU")
            if host_random_states() != on_host:
                raise NotCapturable("it draws random numbers on the host")
            if not contents.holds():
                name = contents.changed()
                raise NotCapturable(f"{contents.lines.get(name, 'a call')} changes {name}")
            if not self._trace.covers(trace):
                self._trace, self._traces = trace, self._traces + 1
                if self._traces < _MOST_TRACES:
                    return result
                raise NotCapturable("each call runs other lines")
            written = writes.find()
            self.evidence = Evidence(
                contents,
                uploads,
                written,
                may_write=bool(written) or writes.has_unseen,
                draws_numbers=not torch.equal(on_device, cuda.random_state(device)),
                activations=activations if work.review(result, self._trace, contents) else None,
            )
        except NotCapturable as reason:
            self.refuse(reason)
        return result


class _Writes:
    """Finds the tensors that a run changes in place."""

    def __init__(self, arguments: List[Tensor], contents: effects.Contents) -> None:
        self._arguments, self._tensors = arguments, contents.tensors
        self._versions = tensors.versions(arguments), tensors.versions(self._tensors)
        # No version counts a write through `.data`, by batch norm, or to an inference tensor.
        self.has_unseen = "data" in contents.lines
        suspects = [t for t in arguments if self.has_unseen or t.is_inference()]
        self._suspect_arguments = suspects, tensors.copies(suspects)
        buffers = [t for t in self._tensors if not isinstance(t, torch.nn.Parameter)]
        buffers += [t for t in self._tensors if t.is_inference()]
        self._buffers = buffers, tensors.copies(buffers)

    def find(self) -> List[Tensor]:
        """Those that the versions show. Raises NotCapturable."""
        is_same = all(map(torch.equal, *self._suspect_arguments))
        if not is_same or tensors.versions(self._arguments) != self._versions[0]:
            raise NotCapturable("it changes an argument in place")
        pairs = zip(self._tensors, tensors.versions(self._tensors), self._versions[1])
        written = [tensor for tensor, now, then in pairs if now != then]
        if any(tensor.grad_fn is not None for tensor in written):
            raise NotCapturable("it adds to the history of a tensor that it keeps")
        self.has_unseen = self.has_unseen or not all(map(torch.equal, *self._buffers))
        return written
