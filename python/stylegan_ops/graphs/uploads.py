"""Takes a call's copies from the host to the GPU out of its graph.

Many networks build a mask or a grid on the host at every call. A capture can't contain the copy.
But a pure call that never waits for the GPU computes the same on the host each time, so its graph
can read what an earlier call copied.
"""

import contextlib
import functools
from typing import Any, Callable, Collection, ContextManager, Dict, Iterator, List, Sequence

import torch
from torch import Tensor

from ..ops.torch_internals import find
from . import cuda
from .errors import NotCapturable

Around = Callable[[Callable[[], Tensor]], Tensor]

# For each function that may copy, the position of its data.
_COPIERS = {"to": 0, "cuda": 0, "type_as": 0, "tensor": 0, "as_tensor": 0, "new_tensor": 1}
_HAS_MODES = find("_C._len_torch_function_stack") is not None  # From torch 1.13.


class _Mode(torch.overrides.TorchFunctionMode if _HAS_MODES else object):  # type: ignore[misc]
    def __init__(self, device: torch.device, around: Around) -> None:
        super().__init__()
        self._device, self._around = device, around

    def __torch_function__(
        self, function: Any, types: object, args: Sequence[object] = (), kwargs: Any = None
    ) -> Any:
        position = _COPIERS.get(getattr(function, "__name__", ""), len(args))
        run = functools.partial(function, *args, **(kwargs or {}))
        is_from_host = position < len(args) and self._is_on_host(args[position])
        return self._around(run) if is_from_host else run()

    def _is_on_host(self, data: object) -> bool:
        if isinstance(data, (list, tuple)):
            return all(map(self._is_on_host, data))
        if isinstance(data, Tensor):
            return data.device.type == "cpu" and not cuda.is_on(self._device, data)
        return True


class Uploads:
    """names  those that the call's code uses"""

    def __init__(self, device: torch.device, names: Collection[str]) -> None:
        self._device = device
        self._may_copy = _HAS_MODES and any(name in names for name in _COPIERS)
        self._count = 0  # Of the calls with data from the host.
        self._results: Dict[int, Tensor] = {}  # By their numbers in that count.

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

    def _mode(self, around: Around) -> ContextManager[object]:
        return _Mode(self._device, around) if self._may_copy else contextlib.ExitStack()
