"""All use of torch's interface to CUDA graphs. The tests put a stand-in here, for the CPU."""

import contextlib
import functools
import gc
import inspect
import threading
import warnings
from typing import Any, Callable, Dict, Iterator, Optional, Tuple

import torch
from torch import Tensor

from ..ops.torch_internals import IS_ROCM, find
from .errors import NoGraphs, NotCapturable

_HAS_GRAPHS = hasattr(torch.cuda, "is_current_stream_capturing")
_raw_stream = find("_C._cuda_getCurrentRawStream")
_forget_workspaces = find("_C._cuda_clearCublasWorkspaces") or (lambda: None)

_turn_lock = threading.Lock()
_last_turns: Dict[torch.device, Any] = {}  # The event that ends each.


def place(device: torch.device) -> Optional[Tuple[int, Any]]:
    """The current device and the stream of a call. None inside the program's own capture."""
    if not _HAS_GRAPHS:
        raise NoGraphs(f"they need torch 1.12 or newer, and this is {torch.__version__}")
    if device.type != "cuda" or IS_ROCM:
        raise NoGraphs(f"they need an NVIDIA GPU, and this network runs on {device.type}")
    if torch.cuda.is_current_stream_capturing():
        return None
    stream = _raw_stream(device.index) if _raw_stream else torch.cuda.current_stream(device)
    return torch.cuda.current_device(), stream


def random_state(device: torch.device) -> Tensor:
    return torch.cuda.get_rng_state(device)


def set_random_state(state: Tensor, device: torch.device) -> None:
    torch.cuda.set_rng_state(state, device)


def is_out_of_memory(error: BaseException) -> bool:
    return "out of memory" in str(error) or "ALLOC_FAILED" in str(error)


def release_memory() -> None:
    torch.cuda.empty_cache()


@contextlib.contextmanager
def _forbidding_waits() -> Iterator[None]:
    """Raises NotCapturable if the host waited for the GPU, before a capture would fail on it."""
    earlier = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")  # An error would also strike other threads.
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode(earlier)
    if any("called a synchronizing" in str(warning.message) for warning in caught):
        raise NotCapturable("it waits for the GPU, as `.item()` or a copy from the host does")


@functools.lru_cache(maxsize=None)
def _side_stream(device: torch.device) -> Any:
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]


def _in_turn(device: torch.device, launch: Callable[[], None] = lambda: None) -> None:
    """Have the current stream wait for the previous turn, on whichever stream that was.

    All graphs of a device read their random seed and offset from one place. torch writes it at the
    start of each replay and each capture, so any two of those that overlap can give wrong noise.
    """
    stream = torch.cuda.current_stream(device)
    with _turn_lock:
        if device in _last_turns:
            stream.wait_event(_last_turns[device])
        launch()
        _last_turns[device] = stream.record_event()


class Pool:
    """Captures graphs that share their memory with one another, and with nothing else."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._handle = torch.cuda.graph_pool_handle()

    @contextlib.contextmanager
    def rehearsing(self) -> Iterator[None]:
        """Runs eagerly on the stream of the capture, which autograd's leaves then remember."""
        main, side = torch.cuda.current_stream(self._device), _side_stream(self._device)
        side.wait_stream(main)
        try:
            with torch.cuda.stream(side), _forbidding_waits():
                yield
        finally:
            main.wait_stream(side)

    @contextlib.contextmanager
    def capturing(self) -> Iterator[None]:
        """Calls of `capture` belong inside this."""
        release_memory()  # A capture can neither use the allocator's cache nor empty it.
        was_collecting = gc.isenabled()
        gc.disable()  # To destroy another graph in the middle of a capture is an error.
        # cuBLAS keeps a workspace for each stream. A graph needs its own, freed along with it.
        _forget_workspaces()
        try:
            with torch.cuda.device(self._device), torch.cuda.stream(_side_stream(self._device)):
                _in_turn(self._device)
                try:
                    yield
                finally:
                    _in_turn(self._device)
        finally:
            _forget_workspaces()
            if was_collecting:
                gc.enable()

    def capture(self, function: Callable[[], Any]) -> Tuple[Callable[[], None], Any]:
        """Returns the function that replays, and the results, which each replay fills again."""
        graph = _begin(self._handle)
        try:
            results = function()
        finally:
            self._end(graph)
        return functools.partial(_in_turn, self._device, graph.replay), results

    def _end(self, graph: Any) -> None:
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The CUDA Graph is empty")
                graph.capture_end()
        except RuntimeError:
            # torch leaves its allocator and random generator believing that the capture goes on.
            for name in "_cuda_endAllocateToPool", "_cuda_releasePool":
                with contextlib.suppress(RuntimeError, TypeError):
                    find(f"_C.{name}")(self._device.index, self._handle)
            trivial = _begin(torch.cuda.graph_pool_handle())
            torch.zeros(1, device=self._device)
            trivial.capture_end()
            raise


def _begin(pool: Any) -> Any:
    graph = torch.cuda.CUDAGraph()
    if "capture_error_mode" in inspect.signature(graph.capture_begin).parameters:
        graph.capture_begin(pool, capture_error_mode="thread_local")  # Spares other threads.
    else:
        graph.capture_begin(pool)
    return graph
