"""One CUDA graph, with the copies into and out of it.

A replay copies the arguments into tensors of its own, and hands out copies of the results, so no
later replay can change what a program holds. Only activations stay in the graph's memory.
"""

from typing import Callable, Collection, List, NamedTuple, Optional, Sequence, Set

import torch
from torch import Tensor

from ..reads.effects import Contents
from . import calls, cuda, memory, tensors
from .uploads import Uploads

_ROOM_CHECK_EVERY = 256  # Replays. The program's own needs may grow.


class Evidence(NamedTuple):
    """What a watched run showed."""

    contents: Contents
    uploads: Uploads
    written: List[Tensor]  # Of those contents, as their versions show.
    may_write: bool
    draws_numbers: bool
    activations: Optional[int]  # In bytes. None if the results have no history.


class Stale(Exception):
    """What a graph was captured from has changed."""


class Saved:
    """What autograd saves during a capture. It is not tied to one version of a weight, so the
    history of the capture serves every replay."""

    def __init__(self, name: str, device: torch.device) -> None:
        self._name, self._device = name, device
        self._boxes: List[List[Tensor]] = []
        self.addresses: Set[int] = set()
        #: The addresses that the running backward pass may not read.
        self.changed: Collection[int] = ()

    def pack(self, tensor: Tensor) -> List[Tensor]:
        box = [tensor.detach()]
        if cuda.is_on(self._device, tensor) and tensor.layout == torch.strided:
            self._boxes.append(box)
            self.addresses.add(tensors.address(tensor))
        return box

    def unpack(self, box: List[Tensor]) -> Tensor:
        if self.changed and tensors.address(box[0]) in self.changed:
            raise RuntimeError(
                "one of the variables needed for gradient computation has been modified by an "
                f"inplace operation: a weight or buffer of {self._name}"
            )
        return box[0]

    def share(self) -> None:
        """Let later captures in the same pool use the activations' memory too."""
        while self._boxes:
            box = self._boxes.pop()
            box[0] = cuda.unowned(box[0])


class Lease:
    """Keeps one replay's activations from being overwritten, for as long as it lives."""

    def __init__(self, graph: "Graph") -> None:
        self.graph = graph
        self._versions = tensors.versions(graph.saved_contents)
        graph.pool.hold(self)

    def changed(self) -> List[int]:
        """The addresses of the saved weights and buffers that were changed since the replay."""
        saved = self.graph.saved_contents
        now = tensors.versions(saved)
        if now == self._versions:
            return []
        return [tensors.address(t) for t, new, old in zip(saved, now, self._versions) if new != old]


class Replayed(NamedTuple):
    results: List[Tensor]  # They have no history yet.
    lease: Optional[Lease]


class Graph:
    """Made in two steps, since the work to capture needs the graph's own `arguments`."""

    def __init__(
        self, name: str, place: cuda.Place, evidence: Evidence, arguments: Sequence[Tensor]
    ) -> None:
        self.evidence, self.replays = evidence, 0
        self.pool = memory.pool_for(place, evidence.activations)
        self.saved = Saved(name, place.device)
        self.saved_contents: List[Tensor] = []
        #: Leaves, free of the program's history, tensor hooks and streams.
        self.arguments = [
            torch.empty_strided(t.shape, t.stride(), dtype=t.dtype, device=t.device)
            for t in arguments
        ]
        self._inputs = [tensors.unexpanded(argument.detach()) for argument in self.arguments]
        tensors.fill(self._inputs, list(map(tensors.unexpanded, arguments)))
        for own, given in zip(self.arguments, arguments):
            own.requires_grad_(given.requires_grad)
        self._outputs: List[Tensor] = []
        # With these alive, a replay reads valid memory even if the module has changed.
        self._storages = list(map(tensors.storage, evidence.contents.tensors))
        self._written = set(map(tensors.address, evidence.written))
        # The check can hide behind the GPU's work, if a needless replay leaves no trace. With
        # indices that suit only the changed module, it could end in a device-side assertion.
        self._checks_late = not (evidence.may_write or evidence.draws_numbers) and all(
            map(Tensor.is_floating_point, arguments)
        )

    def capture(self, work: Callable[[], Sequence[Tensor]]) -> Sequence[Tensor]:
        """Returns the work's results, with their history. Changes nothing that the program sees."""
        device = self.pool.place.device
        results: List[Tensor] = []

        def run() -> None:
            hooks = torch.autograd.graph.saved_tensors_hooks(self.saved.pack, self.saved.unpack)
            with calls.uncached_autocast(device), self.evidence.uploads.reusing(), hooks:
                results.extend(work())

        memory.make_room(device)
        before, self.pool.is_open = cuda.memory(device).reserved, False
        try:
            self._replay = cuda.capture(device, self.pool.handle, run)
        finally:
            self.pool.reserved += max(cuda.memory(device).reserved - before, 0)
        self.pool.is_open = True
        self.saved.share()
        known = self.evidence.contents.tensors
        self.saved_contents = [t for t in known if tensors.address(t) in self.saved.addresses]
        self._outputs = [cuda.unowned(result.detach()) for result in results]
        return results

    def is_awaited(self) -> bool:
        """Whether a result of this graph awaits its backward pass."""
        lease = self.pool.holder()
        return isinstance(lease, Lease) and lease.graph is self

    def replay(self, arguments: Sequence[Tensor]) -> Optional[Replayed]:
        """None if this graph can't serve now. Raises Stale or OutOfMemory if it never will."""
        contents = self.evidence.contents
        with self.pool.lock:
            if not self.pool.is_free():
                return None
            if self._written and not self._written.isdisjoint(map(tensors.address, arguments)):
                return None
            if contents.has_moved() if self._checks_late else not contents.holds():
                raise Stale
            if self.replays % _ROOM_CHECK_EVERY == _ROOM_CHECK_EVERY - 1:
                memory.check_room(self.pool.place.device)
            self.replays += 1
            tensors.fill(self._inputs, list(map(tensors.unexpanded, arguments)))
            self._replay()
            results = tensors.copies(self._outputs)
            if self._checks_late and not contents.holds():
                raise Stale
            for tensor in self.evidence.written:
                tensors.mark_changed(tensor)
            return Replayed(results, None if self.evidence.activations is None else Lease(self))
