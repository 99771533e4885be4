"""Which graphs share memory, and how much all of them may hold.

A replay copies its results out at once, so between replays only activations need to survive: from
a call until its backward pass. Graphs that leave none all share one pool. Those that do share a
pool with others of about their size, and only one of them can hold it at a time. So the graphs of
a training loop's phases, which never overlap, take little more than the largest phase.
"""

import threading
import weakref
from typing import Callable, Dict, Optional

import torch

from . import cuda
from .errors import OutOfMemory

SHARE = 0.5  # Graphs may take this much of what the program's eager peak leaves.
_LIKE_SIZES = 4  # Activations share a pool up to this ratio of their sizes.
_GOOD_PART = 1 / 8  # Of the eager peak.
# In bytes. A measured size may include a new workspace of cuBLAS, which is as large.
_SMALL = 32 << 20

_pools: "weakref.WeakSet[Pool]" = weakref.WeakSet()  # Each lives as long as a graph in it.
_most_pooled: Dict[torch.device, int] = {}
_eager_peaks: Dict[torch.device, int] = {}


class Pool:
    def __init__(self, place: cuda.Place, activations: Optional[int]) -> None:
        self.place, self.activations = place, activations
        self.handle = cuda.new_pool()
        self.reserved = 0
        #: Whether its last capture went well. torch can't be trusted with it after one that didn't.
        self.is_open = False
        #: Held from copying a graph's arguments in until its results are copied out.
        self.lock = threading.RLock()
        #: Gives what keeps the pool from other graphs, or None.
        self.holder: Callable[[], object] = lambda: None
        _pools.add(self)

    def is_free(self) -> bool:
        return self.holder() is None

    def hold(self, holder: object) -> None:
        """Keep the pool from other graphs for as long as this object lives."""
        self.holder = weakref.ref(holder)


def pool_for(place: cuda.Place, activations: Optional[int]) -> Pool:
    """A free pool for a graph that leaves so many bytes of activations, or None."""

    def ratio(pool: Pool) -> float:
        if pool.activations is None or activations is None:
            return 1 if pool.activations is activations else float("inf")
        smaller, larger = sorted([pool.activations + _SMALL, activations + _SMALL])
        return larger / smaller

    free = [p for p in list(_pools) if p.place == place and p.is_open and p.is_free()]
    best = min(free, key=ratio, default=None)
    return best if best is not None and ratio(best) <= _LIKE_SIZES else Pool(place, activations)


def note_peak(device: torch.device) -> cuda.Memory:
    """Programs reset torch's own record, so this keeps the most that it has seen there."""
    now = cuda.memory(device)
    _most_pooled[device] = max(_most_pooled.get(device, 0), _pooled(device))
    eager = now.most_reserved - _most_pooled[device]
    _eager_peaks[device] = max(_eager_peaks.get(device, 0), eager)
    return now


def make_room(device: torch.device) -> None:
    """Before a capture, which can neither use the allocator's cache nor empty it; and before the
    runs that lead to one, which would add to what the runs of captured work have left there.

    To empty it waits for the GPU, and slows the eager calls that follow. So that is done only where
    memory may run short, or the idle cache is a good part of the eager peak.
    """
    now, peak = note_peak(device), _eager_peaks[device]
    idle = now.reserved - now.allocated - _pooled(device)
    if idle > _GOOD_PART * peak or now.capacity - now.reserved < 2 * peak:
        cuda.release_memory()


def check_room(device: torch.device, more: int = 0) -> None:
    """Raises OutOfMemory unless the graphs, and so many more bytes, leave the program enough."""
    left = note_peak(device).capacity - _eager_peaks[device]
    if _pooled(device) + more > SHARE * left:
        peak = _eager_peaks[device] >> 20
        raise OutOfMemory(f"its graph would leave too little beside the program's {peak} MiB")


def _pooled(device: torch.device) -> int:
    return sum(pool.reserved for pool in list(_pools) if pool.place.device == device)
