"""Takes a call's copies from the host to the GPU out of its graph.

Many networks build a mask or a grid on the host at every call. A capture can't contain the copy.
But a pure call that never waits for the GPU computes the same on the host each time, so its graph
can read what an earlier call copied. That does not hold for what comes of a tensor on the host
which is too large to compare, so a use of one is noted here too.
"""

import contextlib
import functools
import warnings
from typing import Any, Callable, ContextManager, Dict, Iterable, Iterator, List, Sequence, Set

import torch
from torch import Tensor

from ..ops.torch_internals import find
from ..reads.effects import Contents
from . import cuda
from .errors import NotCapturable

Around = Callable[[Callable[[], Tensor]], Tensor]

# For each function that may copy, the position of its data.
_COPIERS = {"to": 0, "cuda": 0, "type_as": 0, "tensor": 0, "as_tensor": 0, "new_tensor": 1}
_HAS_MODES = find("_C._len_torch_function_stack") is not None  # From torch 1.13.


def _leaves(values: Iterable[object]) -> Iterator[object]:
    for value in values:
        yield from _leaves(value) if isinstance(value, (list, tuple)) else (value,)


class _Mode(torch.overrides.TorchFunctionMode if _HAS_MODES else object):  # type: ignore[misc]
    def __init__(self, uploads: "Uploads", around: Around) -> None:
        super().__init__()
        self._uploads, self._around = uploads, around

    def __torch_function__(
        self, function: Any, types: object, args: Sequence[object] = (), kwargs: Any = None
    ) -> Any:
        kwargs, uploads = kwargs or {}, self._uploads
        if uploads.unread:
            given = map(id, _leaves([*args, *kwargs.values()]))
            uploads.misused.update(filter(None, map(uploads.unread.get, given)))
        position = _COPIERS.get(getattr(function, "__name__", ""), len(args))
        run = functools.partial(function, *args, **kwargs)
        data = args[position : position + 1]
        return self._around(run) if data and all(map(uploads.is_on_host, _leaves(data))) else run()


class Uploads:
    def __init__(self, device: torch.device, contents: Contents) -> None:
        self._device, self.unread = device, contents.unread
        #: The names of those tensors among `unread` that the call has used.
        self.misused: Set[str] = set() if _HAS_MODES else set(self.unread.values())
        self._is_needed = bool(self.unread or contents.names.intersection(_COPIERS))
        self._count = 0  # Of the calls with data from the host.
        self._results: Dict[int, Tensor] = {}  # By their numbers in that count.

    def is_on_host(self, data: object) -> bool:
        if isinstance(data, Tensor):
            return data.device.type == "cpu" and not cuda.is_on(self._device, data)
        return True

    def noting(self, waits: List[Any]) -> ContextManager[object]:
        """The waits of the copies are taken off the list."""

        def note(run: Callable[[], Tensor]) -> Tensor:
            others, result = len(waits), run()
            if cuda.is_on(self._device, result) and not result.requires_grad:
                self._results[self._count] = result.clone()
                del waits[others:]
            self._count += 1
            return result

        return self._mode(note)

    @contextlib.contextmanager
    def reusing(self) -> Iterator[None]:
        count = 0

        def reuse(run: Callable[[], Tensor]) -> Tensor:
            nonlocal count
            result, count = self._results.get(count), count + 1
            return run() if result is None else result.clone()

        with self._mode(reuse):
            yield
        if count != self._count:
            raise NotCapturable("its copies from the host differ between calls")

    @contextlib.contextmanager
    def _mode(self, around: Around) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if _HAS_MODES and self._is_needed:
                stack.enter_context(warnings.catch_warnings())
                # Earlier calls have given these warnings, with their true lines. Waits still count.
                warnings.filterwarnings("ignore", f"(?!{cuda.WAITED})", module=__name__)
                stack.enter_context(_Mode(self, around))
            yield
