"""All use of torch's interface to CUDA. The tests put a stand-in here, for the CPU."""

import contextlib
import functools
import gc
import re
import threading
import types
import warnings
from typing import Any, Callable, Dict, Hashable, Iterator, List, NamedTuple, Optional, Sequence

import torch
from torch import Tensor

from ..ops.torch_internals import IS_ROCM, find
from ..reads import effects
from . import tensors
from .errors import NoGraphs, NotCapturable

_VERSION = tuple(map(int, re.findall(r"\d+", torch.__version__)[:2]))
_raw_stream = find("_C._cuda_getCurrentRawStream")
_forget_workspaces = find("_C._cuda_clearCublasWorkspaces") or (lambda: None)
WAITED = "called a synchronizing"  # How the warning of a wait for the GPU begins.

_turn_lock = threading.Lock()
_last_turns: Dict[torch.device, "_Turn"] = {}


class Place(NamedTuple):
    """Where a call runs."""

    device: torch.device
    stream: Hashable
    current_device: int


class Memory(NamedTuple):
    """In bytes."""

    allocated: int
    reserved: int
    most_reserved: int
    capacity: int  # What this process has reserved, and what it still could.


class _Turn(NamedTuple):
    """The stream of the latest replay or capture, and the event that ends that."""

    key: Hashable
    stream: "torch.cuda.Stream"
    end: "torch.cuda.Event"


def _stream_key(device: torch.device) -> Hashable:
    """Tells the current stream from others. It is much quicker to get than torch's object."""
    key: Hashable = _raw_stream(device.index) if _raw_stream else torch.cuda.current_stream(device)
    return key


def place(device: torch.device) -> Place:
    if _VERSION < (1, 12):
        raise NoGraphs(f"they need torch 1.12 or newer, and this is {torch.__version__}")
    if device.type != "cuda" or IS_ROCM:
        raise NoGraphs(f"they need an NVIDIA GPU, and this network runs on {device.type}")
    if torch.cuda.is_current_stream_capturing():
        raise NotCapturable("the program is capturing a graph of its own")
    return Place(device, _stream_key(device), torch.cuda.current_device())


def is_on(device: torch.device, tensor: Tensor) -> bool:
    return tensor.device == device


def check_capture(draws_numbers: bool) -> None:
    """Raises NotCapturable where this torch's graphs would go wrong."""
    if getattr(torch.cuda, "get_allocator_backend", lambda: "native")() != "native":
        raise NotCapturable("graphs share memory in a way that needs torch's native allocator")
    if _VERSION < (1, 13) and draws_numbers:
        raise NotCapturable("it draws random numbers, and torch 1.12's graphs ignore a new seed")
    if _VERSION < (2, 1) and _has_other_threads():
        raise NotCapturable("before torch 2.1 a capture would break the program's other threads")


def _has_other_threads() -> bool:
    """Those of autograd and of tqdm are harmless. NCCL has one that Python does not list."""
    others = set(threading.enumerate()) - {threading.main_thread(), threading.current_thread()}
    is_distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
    kinds = {type(thread).__name__ for thread in others}
    return is_distributed or not kinds <= {"_DummyThread", "TMonitor"}


def random_state(device: torch.device) -> Tensor:
    return torch.cuda.get_rng_state(device)


def memory(device: torch.device) -> Memory:
    stats, (free, total) = torch.cuda.memory_stats(device), torch.cuda.mem_get_info(device)
    reserved, most = stats["reserved_bytes.all.current"], stats["reserved_bytes.all.peak"]
    if torch.backends.cudnn.benchmark:  # Its trials take what is free, and need none of it.
        most = reserved
    fraction = getattr(torch.cuda, "get_per_process_memory_fraction", lambda device: 1)(device)
    capacity = min(reserved + free, int(total * fraction))
    return Memory(stats["allocated_bytes.all.current"], reserved, most, capacity)


def is_out_of_memory(error: BaseException) -> bool:
    return "out of memory" in str(error) or "ALLOC_FAILED" in str(error)


def release_memory() -> None:
    torch.cuda.empty_cache()


def unowned(tensor: Tensor) -> Tensor:
    """A view of the tensor's bytes that does not keep the allocator from using them again."""
    if not tensors.address(tensor) or tensor.is_complex() or tensor.is_neg():
        return tensor
    count = tensors.storage(tensor).nbytes() // tensor.element_size() * tensor.element_size()
    interface = {"shape": (count,), "typestr": "|u1", "data": (tensors.address(tensor), False)}
    source = types.SimpleNamespace(__cuda_array_interface__={**interface, "version": 2})
    values = torch.as_tensor(source, device=tensor.device).view(tensor.dtype)
    return values.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


@contextlib.contextmanager
def noting_waits() -> Iterator[List[Optional[effects.Line]]]:
    """Gives a list, which gets the line of each wait of this thread for the GPU."""
    waits: List[Optional[effects.Line]] = []
    thread, earlier = threading.get_ident(), torch.cuda.get_sync_debug_mode()
    show_other = warnings.showwarning

    def show(message: object, *others: Any, **options: Any) -> None:
        if not str(message).startswith(WAITED):
            show_other(message, *others, **options)  # type: ignore[arg-type]
        elif threading.get_ident() == thread:
            waits.append(effects.running_line())

    with warnings.catch_warnings():
        warnings.filterwarnings("always", WAITED)
        warnings.filterwarnings("ignore", "Synchronization debug mode")
        warnings.showwarning = show
        torch.cuda.set_sync_debug_mode("warn")  # An error would also strike other threads.
        try:
            yield waits
        finally:
            torch.cuda.set_sync_debug_mode(earlier)


@functools.lru_cache(maxsize=None)
def _side_stream(device: torch.device) -> Any:
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]


def beside(device: torch.device, work: Callable[[], Sequence[Tensor]]) -> Sequence[Tensor]:
    """Run eagerly on the stream of the captures, to which their autograd nodes belong."""
    main, side = torch.cuda.current_stream(device), _side_stream(device)
    side.wait_stream(main)
    try:
        with torch.cuda.stream(side):
            results = work()
    finally:
        main.wait_stream(side)
    for result in results:
        result.record_stream(main)
    return results


def _in_turn(device: torch.device, launch: Callable[[], None] = lambda: None) -> None:
    """Have the current stream wait for the previous turn, on whichever stream that was.

    All graphs of a device read their random seed and offset from one place. torch writes it at the
    start of each replay and each capture, so any two of those that overlap can give wrong noise.
    """
    key = _stream_key(device)
    with _turn_lock:
        turn = _last_turns.get(device)
        if turn is None or turn.key != key:
            stream = torch.cuda.current_stream(device)
            if turn is not None:
                stream.wait_event(turn.end)
            turn = _last_turns[device] = _Turn(key, stream, stream.record_event())
        launch()
        turn.stream.record_event(turn.end)


def new_pool() -> Hashable:
    return torch.cuda.graph_pool_handle()


def capture(device: torch.device, pool: Hashable, work: Callable[[], None]) -> Callable[[], None]:
    """Returns the function that replays. The work's kernels do not run now."""
    was_collecting = gc.isenabled()
    gc.disable()  # To destroy another graph in the middle of a capture is an error.
    _forget_workspaces()  # cuBLAS keeps one for each stream. A graph needs one from its own pool.
    try:
        with torch.cuda.device(device), torch.cuda.stream(_side_stream(device)):
            _in_turn(device)
            graph = _begin(pool)
            try:
                work()
            finally:
                _end(graph, device, pool)
                _in_turn(device)
    finally:
        _forget_workspaces()
        if was_collecting:
            gc.enable()
    return functools.partial(_in_turn, device, graph.replay)


def _begin(pool: Any) -> Any:
    graph = torch.cuda.CUDAGraph()
    if _VERSION < (2, 1):
        graph.capture_begin(pool)
    else:
        graph.capture_begin(pool, capture_error_mode="thread_local")  # Spares other threads.
    return graph


def _end(graph: Any, device: torch.device, pool: Hashable) -> None:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The CUDA Graph is empty")
            graph.capture_end()
    except RuntimeError:
        # torch leaves its allocator and random generator believing that the capture goes on.
        _abandon(device, pool)
        trivial = _begin(new_pool())
        torch.zeros(1, device=device)
        trivial.capture_end()
        raise


def _abandon(device: torch.device, pool: Hashable) -> None:
    """Stop allocating from a pool, and give up the failed capture's hold on it."""
    if _VERSION >= (2, 14):  # It does both itself, and a second release would abort the process.
        return
    end = find("_C._cuda_endAllocateToPool") or find("_C._cuda_endAllocateCurrentStreamToPool")
    if end is not None:  # From torch 2.1.
        with contextlib.suppress(RuntimeError):  # Some releases have ended it already.
            try:
                end(device.index, pool)
            except TypeError:  # At first it took no pool.
                end(device.index)
        find("_C._cuda_releasePool")(device.index, pool)
