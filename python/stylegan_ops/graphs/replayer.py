"""The way in for each call of a module, and what is kept for that module."""

import operator
import threading
import weakref
from typing import Any, Dict, Hashable, List, Optional, Sequence, Tuple

from torch import Tensor
from torch.nn import Module

from .. import settings
from ..ops import torch_internals as internals
from . import calls, trial
from .errors import NoGraphs, NotCapturable, NotWorthwhile, leaves_to_parts
from .forward import Call, Forward
from .kinds import Kinds, Threads, scope

_SKIPPED_CALLS = 512  # Of a module that is too small for a graph, before another look at it.
# After a call that was left to the module's parts, so many of other kinds are too. They can mostly
# share the graphs of those parts, and one of their own would only cost time and memory.
_CALLS_IN_PARTS = 8

_requires_grad = operator.attrgetter("requires_grad")
_replayers: Dict[Tuple[int, Forward], "Replayer"] = {}


def call(
    module: Module,
    forward: Forward,
    args: Sequence[object],
    kwargs: Dict[str, object],
    is_optional: bool = False,
) -> Any:
    """`forward(module, *args, **kwargs)`, from a graph if possible.

    is_optional  use no graph unless it saves time
    """
    if internals.is_compiling() or scope.is_covered or calls.is_watched():
        return forward(module, *args, **kwargs)
    Threads.enter()
    key = id(module), forward
    replayer = _replayers.get(key)
    if replayer is None:
        replayer = _replayers[key] = Replayer(module)
        weakref.finalize(module, _replayers.pop, key, None).atexit = False
    if replayer.lock.acquire(blocking=False):
        try:
            return replayer.call(module, forward, (args, kwargs), is_optional)
        finally:
            replayer.lock.release()
    return _run(module, forward, (args, kwargs), is_searching=False)


def _run(module: Module, forward: Forward, given: Any, is_searching: bool) -> object:
    with scope.setting(is_searching):
        return forward(module, *given[0], **given[1])


class Replayer:
    """One module's graphs. It is kept outside the module, and dies with it."""

    def __init__(self, module: Module) -> None:
        self.lock = threading.Lock()
        self.kinds = Kinds(type(module).__name__, trial.EAGER_RUNS)
        self._weights = _weights_of(module)
        self._skips = self._calls_in_parts = 0

    def call(self, module: Module, forward: Forward, given: Any, is_optional: bool) -> object:
        if self._skips:
            self._skips -= 1
            return _run(module, forward, given, is_searching=False)
        work = None
        try:
            work = Call(module, forward, given, is_optional)
            is_searching = True
        except NoGraphs as reason:
            settings.tell(f"running without CUDA graphs: {reason}.")
            self.kinds.drop_moved()
            is_searching = False
        except NotCapturable as reason:
            self.kinds.explain(reason)
            is_searching = True
        if work is None:
            return _run(module, forward, given, is_searching)
        # Training turns these flags on and off for each phase, and each phase keeps its graphs.
        kind = work.kind, tuple(map(_requires_grad, self._weights))
        if kind not in self.kinds.recordings and kind not in self.kinds.trials:
            self._weights = _weights_of(module)
            kind = work.kind, tuple(map(_requires_grad, self._weights))
        if self._calls_in_parts and kind not in self.kinds.recordings and not self._refusal(kind):
            self._calls_in_parts -= 1
            return _run(module, forward, given, is_searching=True)
        result = self.kinds.serve(kind, work)
        refusal = self._refusal(kind)
        if isinstance(refusal, NotWorthwhile) and not self.kinds.recordings:
            self._skips = _SKIPPED_CALLS
        elif is_optional and leaves_to_parts(refusal):
            self._calls_in_parts = _CALLS_IN_PARTS
        return result

    def _refusal(self, kind: Hashable) -> Optional[NotCapturable]:
        attempt = self.kinds.trials.get(kind)
        return attempt.refusal if attempt else None


def _weights_of(module: Module) -> List[Tensor]:
    return [*module.parameters(), *module.buffers()]
