"""Steers the stand-in driver of driver.c, and sends calls on CPU tensors down the launch path."""

import contextlib
import ctypes
import json
import sys
from typing import Any, Dict, Iterator, List, Sequence
from unittest import mock

import torch

from stylegan_ops.native import devices
from stylegan_ops.ops import plans

LIBRARY_NAME = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"


class StandIn:
    """Load it before the first use of a GPU: the system then gives it to whoever asks by name."""

    def __init__(self, path: str, sms: Sequence[int], cuda: str = "13.9") -> None:
        self.library = ctypes.CDLL(path)
        self.library.standin_events.restype = ctypes.c_char_p
        major, minor = map(int, cuda.split("."))
        array = (ctypes.c_int * len(sms))(*sms)
        self.library.standin_configure(major * 1000 + minor * 10, len(sms), array)

    def fail(self, call: str, code: int) -> None:
        """Make one driver function return this error from now on; 0 with no name ends that."""
        self.library.standin_fail(call.encode(), code)

    def events(self, call: str) -> List[Dict[str, Any]]:
        """What has happened so far, of one kind: init, retain, load or launch."""
        events = map(json.loads, self.library.standin_events().splitlines())
        return [event for event in events if event["call"] == call]

    @property
    def current(self) -> int:
        """The device whose context is current in this thread, or -1."""
        return int(self.library.standin_current())

    @current.setter
    def current(self, device: int) -> None:
        self.library.standin_make_current(device)


@contextlib.contextmanager
def tensors_on(device: int, stream: int = 0) -> Iterator[None]:
    """Pass CPU tensors off as a GPU's. No kernel runs, so results stay uninitialised."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(torch.Tensor, "get_device", lambda _: device))
        stack.enter_context(mock.patch.object(devices, "current_stream", stream.__add__))
        stack.callback(plans.forget)
        plans.forget()
        yield
