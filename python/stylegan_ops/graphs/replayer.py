"""Decides for each call of a module whether to run it eagerly, to capture it or to replay it."""

import pickle
import random
import sys
import threading
import time
import weakref
from typing import Any, Callable, Dict, Hashable, Optional, Sequence, Tuple

import torch
from torch.nn import Module

from .. import settings
from ..ops import torch_internals as internals
from . import calls, cuda
from .calls import Call, Forward
from .errors import NoGraphs, NotCapturable
from .recording import Recording
from .state import State

MOST_RECORDINGS = 4  # For each module.
EAGER_CALLS = 3  # Of one kind, before it is captured.
MOST_EAGER_CALLS = 2048  # That number doubles with each wasted attempt, up to this.
WORTHWHILE_REPLAYS = 50  # A recording that is dropped before so many was a wasted attempt.
QUIET_SECONDS = 1.0  # No capture starts so soon after a call from another thread.
_MOST_KINDS = 64  # Of calls that are being counted.

#: Returns what else a network depends on, or raises NotCapturable.
Review = Callable[[Module], Sequence[Any]]

_replayers: Dict[int, "Replayer"] = {}
_capture_lock = threading.RLock()


class _Threads:
    """During a capture, torch lets no other thread draw random numbers on the GPU."""

    last: Optional[int] = None
    changed_at = -float("inf")
    capturing: Optional[int] = None


def call(
    module: Module,
    forward: Forward,
    args: Tuple[Any, ...],
    kwargs: Dict[str, Any],
    review: Optional[Review] = None,
) -> Any:
    """`forward(module, *args, **kwargs)`, from a graph if possible."""
    if internals.is_compiling() or calls.is_watched():
        return forward(module, *args, **kwargs)
    thread = threading.get_ident()
    with _capture_lock:  # Waits for another thread's capture.
        if _Threads.last not in (None, thread):
            _Threads.changed_at = time.monotonic()
        _Threads.last = thread
        replayer = _replayers.get(id(module))
        if replayer is None:
            replayer = _replayers[id(module)] = Replayer(type(module).__name__, review)
            weakref.finalize(module, _replayers.pop, id(module)).atexit = False
    if _Threads.capturing == thread or not replayer.lock.acquire(blocking=False):
        return forward(module, *args, **kwargs)
    try:
        return replayer.call(module, forward, args, kwargs)
    finally:
        replayer.lock.release()


def _host_random_states() -> Any:
    numpy_random = sys.modules.get("numpy.random")
    of_numpy = numpy_random and pickle.dumps(numpy_random.get_state())
    return random.getstate(), of_numpy, torch.get_rng_state().tolist()


class _Candidate:
    """A kind of call that has no recording yet."""

    def __init__(self, wait: int) -> None:
        self.wait = self.remaining = wait
        self.state: Optional[State] = None  # As it was at the last of the eager calls.

    def postpone(self) -> None:
        self.wait = self.remaining = min(2 * self.wait, MOST_EAGER_CALLS)
        self.state = None


class Replayer:
    """One module's recordings. It is kept outside the module, and dies with it."""

    def __init__(self, name: str, review: Optional[Review]) -> None:
        self.lock = threading.Lock()
        self.recordings: Dict[Hashable, Recording] = {}  # The least recently used comes first.
        self._name, self._review = name, review
        self._candidates: Dict[Hashable, _Candidate] = {}
        self._wait = EAGER_CALLS
        self._is_off = False

    def call(
        self, module: Module, forward: Forward, args: Tuple[Any, ...], kwargs: Dict[str, Any]
    ) -> Any:
        call = None if self._is_off else self._read(module, forward, args, kwargs)
        key = call and self._free_key(call)
        if call is None or key is None:
            return forward(module, *args, **kwargs)

        recording = self.recordings.get(key)
        if recording is not None and self._start(key, recording, call):
            return recording.finish(call)
        del recording  # It has been dropped, and its memory may be needed.

        candidate = self._candidate(key)
        candidate.remaining -= 1
        if candidate.remaining == 0:
            return self._observe(candidate, module, lambda: forward(module, *args, **kwargs))
        if candidate.state is None or not self._capture(key, candidate.state, call):
            return forward(module, *args, **kwargs)
        self.recordings[key].start(call)
        return self.recordings[key].finish(call)

    def _read(self, module: Module, forward: Forward, args: Any, kwargs: Any) -> Optional[Call]:
        """None for a call that no graph can serve."""
        try:
            return calls.read(module, forward, args, kwargs)
        except NoGraphs as reason:
            settings.tell(f"running without CUDA graphs: {reason}.")
            self._forget_moved()
        except NotCapturable as reason:
            self._explain(reason)
        return None

    def _free_key(self, call: Call) -> Optional[Hashable]:
        """A result that awaits its backward pass occupies a recording, so a kind may have two."""
        for key in (call.kind, 0), (call.kind, 1):
            recording = self.recordings.get(key)
            if recording is None or not recording.is_busy():
                return key
        self._explain("the results of two earlier calls still await their backward pass")
        return None

    def _start(self, key: Hashable, recording: Recording, call: Call) -> bool:
        """Launch the recording if it is still good, and otherwise drop it."""
        if recording.is_useless:
            self._explain("its backward pass is not the plain one that was captured")
            self._drop(key)
            self._candidate(key).remaining = MOST_EAGER_CALLS
            return False
        # The check hides behind the GPU's work, if a needless replay would leave no trace.
        is_early = not recording.draws_numbers
        if is_early:
            recording.start(call)
        if not recording.state.holds(call.module):
            settings.report(f"{self._name} has changed, so its graphs are dropped")
            self._drop(*self.recordings)
            return False
        if not is_early:
            recording.start(call)
        self.recordings[key] = self.recordings.pop(key)
        return True

    def _candidate(self, key: Hashable) -> _Candidate:
        candidate = self._candidates.pop(key, None) or _Candidate(self._wait)
        if len(self._candidates) >= _MOST_KINDS:
            del self._candidates[next(iter(self._candidates))]
        self._candidates[key] = candidate
        return candidate

    def _observe(self, candidate: _Candidate, module: Module, run: Callable[[], Any]) -> Any:
        """Run the last eager call, and see whether it does something that a replay would omit."""
        self._forget_moved()
        try:
            state = State(module, self._review(module) if self._review else ())
        except NotCapturable as reason:
            self._postpone(candidate, reason)
            return run()
        # Writes through `.data` and under inference mode show only in the values.
        buffers = [t for t in state.tensors if not isinstance(t, torch.nn.Parameter)]
        values = [buffer.detach().clone() for buffer in buffers]
        versions, random_states = state.versions(), _host_random_states()
        candidate.remaining = 1  # In case this call raises.
        result = run()
        if not state.holds(module):
            self._postpone(candidate, "a call changes one of its attributes")
        elif state.changed_since(versions) or not all(map(torch.equal, buffers, values)):
            self._postpone(candidate, "a call changes one of its weights or buffers")
        elif _host_random_states() != random_states:
            self._postpone(candidate, "it draws random numbers on the host")
        else:
            candidate.remaining, candidate.state = 0, state
        return result

    def _capture(self, key: Hashable, state: State, call: Call) -> bool:
        began = time.perf_counter()
        with _capture_lock:
            if time.monotonic() - _Threads.changed_at < QUIET_SECONDS:
                self._explain("another thread is using the GPU")
                return False
            _Threads.capturing = threading.get_ident()
            try:
                self._record(key, state, call)
            except NotCapturable as reason:
                self._postpone(self._candidates[key], reason)
            except Exception as error:  # If it is the module's own, the eager call raises it.
                cause = str(error).strip().partition("\n")[0]
                self._postpone(self._candidates[key], f"its capture failed: {cause}")
                self._is_off = cuda.is_out_of_memory(error)
            else:
                settings.report(f"captured {self._name} in {time.perf_counter() - began:.2f} s")
            finally:
                _Threads.capturing = None
        if self._is_off:
            settings.tell(f"out of memory while capturing {self._name}: its graphs are dropped.")
            self.recordings.clear()
            self._candidates.clear()
            cuda.release_memory()
        return key in self.recordings

    def _record(self, key: Hashable, state: State, call: Call) -> None:
        if not state.holds(call.module):
            raise NotCapturable("it changes between calls")
        if any(tensor.device != call.device for tensor in call.tensors + state.tensors):
            raise NotCapturable("its arguments and attributes are not all on one GPU")
        if len(self.recordings) >= MOST_RECORDINGS:
            self._drop(next(iter(self.recordings)))
        self.recordings[key] = Recording(call, state)
        del self._candidates[key]

    def _drop(self, *keys: Hashable) -> None:
        replays = [self.recordings.pop(key).replays for key in keys]
        is_wasted = max(replays) < WORTHWHILE_REPLAYS
        self._wait = min(2 * self._wait, MOST_EAGER_CALLS) if is_wasted else EAGER_CALLS

    def _forget_moved(self) -> None:
        """After `.to()` the calls are of another kind, and would never check the old recordings."""
        for key in [key for key, each in self.recordings.items() if each.state.has_moved()]:
            self._drop(key)

    def _postpone(self, candidate: _Candidate, reason: object) -> None:
        self._explain(reason)
        candidate.postpone()

    def _explain(self, reason: object) -> None:
        settings.report(f"{self._name} runs eagerly, because {reason}")
