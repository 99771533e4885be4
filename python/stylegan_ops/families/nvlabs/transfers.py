"""Small copies between the host and a GPU that do not wait for the work which is queued there.

On any other device each is the plain call.
"""

import contextlib
import functools
from typing import ContextManager, List, Optional

import torch
from torch import Tensor


class Arriving:
    """The value that a tensor of one element has once the queued work is done."""

    def __init__(self, number: Tensor) -> None:
        self._copy = number.detach()
        self._done: Optional[torch.cuda.Event] = None
        if number.is_cuda:
            pinned = torch.empty((), dtype=number.dtype, device="cpu", pin_memory=True)
            self._copy = pinned.copy_(self._copy, non_blocking=True)
            self._done = torch.cuda.current_stream(number.device).record_event()

    def is_here(self) -> bool:
        return self._done is None or bool(self._done.query())  # type: ignore[no-untyped-call]

    def wait(self) -> float:
        if self._done is not None:
            self._done.synchronize()
        return float(self._copy)


@functools.lru_cache(maxsize=None)
def _urgent_stream(device: torch.device) -> "torch.cuda.Stream":
    return torch.cuda.Stream(device, priority=-1)  # type: ignore[no-untyped-call]


def ahead_of_the_queue(device: torch.device) -> ContextManager[object]:
    """For work that reads no tensor, and whose results go to the host before the block ends."""
    is_gpu = device.type == "cuda"
    return torch.cuda.stream(_urgent_stream(device)) if is_gpu else contextlib.ExitStack()


def upload(rows: List[List[float]], like: Tensor) -> Tensor:
    on_host = torch.tensor(rows, dtype=like.dtype, device="cpu")
    return (on_host.pin_memory() if like.is_cuda else on_host).to(like.device, non_blocking=True)
