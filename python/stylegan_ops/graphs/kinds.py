"""Decides, for each kind of work, whether to run it eagerly, to capture it or to replay it."""

import contextlib
import threading
import time
from typing import Any, Dict, Hashable, Iterator, List, Optional

import torch

from .. import settings
from . import cuda, memory
from .errors import NotCapturable, OutOfMemory, leaves_to_parts
from .graph import Evidence, Graph, Stale
from .trial import EAGER_RUNS, MOST_EAGER_RUNS, Recording, Trial, Work

MOST_GRAPHS = 8  # For each module, and for the backward passes of each of those.
MOST_OF_A_KIND = 2  # A result that awaits its backward pass occupies one.
WORTHWHILE_REPLAYS = 50  # A graph that is dropped before so many was a wasted attempt.
QUIET_SECONDS = 1.0  # No capture starts so soon after a call from another thread.
_MOST_TRIALS = 64


class Scope(threading.local):
    """What is due to the modules that this thread calls."""

    #: They run inside a call that has a graph or may get one, so they need none of their own.
    is_covered = False
    #: They run inside a call that can't have one.
    is_searching = False

    @contextlib.contextmanager
    def setting(self, is_searching: bool) -> Iterator[None]:
        earlier = self.is_covered, self.is_searching
        self.is_covered, self.is_searching = not is_searching, is_searching
        try:
            yield
        finally:
            self.is_covered, self.is_searching = earlier


class Threads:
    """During a capture, torch lets no other thread draw random numbers on the GPU."""

    capture_lock = threading.RLock()
    last: Optional[int] = None
    changed_at = -float("inf")

    @classmethod
    def enter(cls) -> None:
        """Note a call of a module, once another thread's capture is over."""
        thread = threading.get_ident()
        with cls.capture_lock:
            if cls.last not in (None, thread):
                cls.changed_at = time.monotonic()
            cls.last = thread


scope = Scope()


class Kinds:
    """runs  how many eager runs come before a capture, if no attempt was wasted"""

    def __init__(self, name: str, runs: int) -> None:
        #: The least recently used comes first.
        self.recordings: Dict[Hashable, List[Recording]] = {}
        self.trials: Dict[Hashable, Trial] = {}
        self._name, self._fewest_runs, self._runs = name, runs, runs
        self._is_off = False

    def serve(self, kind: Hashable, work: "Work[Any]") -> object:
        try:
            for result in self._replay(kind, work):
                return result
        except Stale:
            settings.report(f"{self._name} has changed, so its graphs are dropped")
            self._drop(*self.recordings)
        except OutOfMemory as reason:
            self._give_up(reason)
        recordings = self.recordings.get(kind, [])
        if sum(each.graph.is_awaited() for each in recordings) >= MOST_OF_A_KIND:
            self.explain("the results of two earlier calls still await their backward pass")
            return _run(work)
        return _run(work) if self._is_off else self._try(kind, work)

    def explain(self, reason: object) -> None:
        settings.report(f"{self._name} runs eagerly, because {reason}")

    def drop_moved(self) -> None:
        """After `.to()` the calls are of another kind, and would never check the old graphs."""
        graphs = {kind: recordings[0].graph for kind, recordings in self.recordings.items()}
        self._drop(*[kind for kind in graphs if graphs[kind].evidence.contents.has_moved()])

    def _replay(self, kind: Hashable, work: "Work[Any]") -> List[object]:
        """The result, if one of this kind's graphs is free to give it."""
        for recording in self.recordings.get(kind, ()):
            replayed = recording.graph.replay(work.arguments)
            if replayed is not None:
                self.recordings[kind] = self.recordings.pop(kind)
                return [work.finish(recording.plan, replayed)]
        return []

    def _try(self, kind: Hashable, work: "Work[Any]") -> object:
        # The first run is for what a module does only once, and one with a graph has had that.
        is_set_up = bool(self.recordings) and self._runs == EAGER_RUNS
        comes_again = kind in self.trials
        trial = self.trials.pop(kind, None) or Trial(self._runs - is_set_up)
        if len(self.trials) >= _MOST_TRIALS:
            del self.trials[next(iter(self.trials))]
        self.trials[kind], refusal = trial, trial.refusal
        try:
            if trial.evidence is not None:
                if self._capture(kind, work, trial, trial.evidence):
                    return self.serve(kind, work)
            elif trial.is_due():
                self.drop_moved()
                if comes_again and self.recordings:
                    memory.make_room(work.place.device)
                return trial.watch(work, lambda: _run(work))
        finally:
            if trial.refusal is not refusal:
                self.explain(trial.refusal)
        return _run(work, is_searching=leaves_to_parts(trial.refusal))

    def _capture(self, kind: Hashable, work: "Work[Any]", trial: Trial, evidence: Evidence) -> bool:
        began = time.perf_counter()
        with Threads.capture_lock:
            if time.monotonic() - Threads.changed_at < QUIET_SECONDS:
                self.explain("another thread is using the GPU")
                return False
            if sum(map(len, self.recordings.values())) >= MOST_GRAPHS:
                self._drop(next(iter(self.recordings)))
            try:
                recording = _capture(work, evidence)
            except NotCapturable as reason:
                trial.refuse(reason)
            else:
                self.recordings.setdefault(kind, []).append(recording)
                del self.trials[kind]
                settings.report(f"captured {self._name} in {time.perf_counter() - began:.2f} s")
                return True
        if isinstance(trial.refusal, OutOfMemory):
            self._give_up(trial.refusal)
        return False

    def _give_up(self, reason: OutOfMemory) -> None:
        settings.tell(f"{self._name} runs without CUDA graphs from now on, because {reason}.")
        self._is_off = True
        self._drop(*self.recordings)
        self.trials.clear()
        cuda.release_memory()

    def _drop(self, *kinds: Hashable) -> None:
        replays = []
        for recordings in map(self.recordings.pop, kinds):
            replays += [recording.graph.replays for recording in recordings]
        if replays:
            is_wasted = max(replays) < WORTHWHILE_REPLAYS
            self._runs = min(2 * self._runs, MOST_EAGER_RUNS) if is_wasted else self._fewest_runs


def _run(work: "Work[Any]", is_searching: bool = False) -> object:
    with scope.setting(is_searching):
        return work.run()


def _capture(work: "Work[Any]", evidence: Evidence) -> Recording:
    """Raises NotCapturable. An error that is the work's own comes again when it runs eagerly."""
    if not evidence.contents.holds():
        raise NotCapturable(f"{evidence.contents.changed()} changes between calls")
    cuda.check_capture(evidence.draws_numbers)
    is_recording = torch.is_grad_enabled()
    try:
        memory.check_room(work.place.device)
        with scope.setting(False), torch.inference_mode(False), torch.set_grad_enabled(
            is_recording
        ):
            graph = Graph(work.name, work.place, evidence, work.arguments)
            plan = work.capture(graph)
        memory.check_room(work.place.device)
    except NotCapturable:
        raise
    except Exception as error:
        if cuda.is_out_of_memory(error):
            raise OutOfMemory("its capture ran out of memory") from None
        cause = str(error).strip().partition("\n")[0]
        raise NotCapturable(f"its capture failed: {cause}") from None
    return Recording(graph, plan)
