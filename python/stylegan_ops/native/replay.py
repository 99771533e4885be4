"""Repeats a library call on new tensors, without working it out again.

At batch 1 a generator's time is Python's, not the GPU's. Most calls differ from an earlier one
only in their pointers, so the struct that was packed then can be sent again with those replaced.
"""

import re
import struct
from operator import methodcaller
from typing import Any, Callable, List, Optional, Sequence, Tuple

import torch
from torch import Tensor

from . import calls, devices, library

_POINTER = struct.Struct("=Q")


def _pointer_offsets(layout: struct.Struct) -> List[int]:
    """Every `Q` is a pointer: the stream first, then tensors."""
    codes = layout.format if isinstance(layout.format, str) else layout.format.decode()
    fields = "".join(code * int(count or 1) for count, code in re.findall(r"(\d*)(\w)", codes))
    return [struct.calcsize("=" + fields[:i]) for i, code in enumerate(fields) if code == "Q"]


_OFFSETS = {
    "bias_act": _pointer_offsets(calls._BIAS_ACT),
    "upfirdn2d": _pointer_offsets(calls._UPFIRDN2D),
    "filtered_lrelu": _pointer_offsets(calls._FILTERED_LRELU),
}


def _allocator(x: Tensor, y: Tensor) -> Optional[Callable[[Tensor], Tensor]]:
    """The quickest way from a tensor like x to an empty one like y, or None for `empty_like`.

    Allocating is a fifth of a small call's time, and each argument that torch parses adds to it.
    """
    shape, strides, dtype, device = tuple(y.shape), y.stride(), y.dtype, y.device
    if (shape, strides, dtype) == (x.shape, x.stride(), x.dtype) and x.numel():
        return None
    if dtype is x.dtype and hasattr(x, "new_empty_strided"):
        return methodcaller("new_empty_strided", shape, strides)
    return lambda _: torch.empty_strided(shape, strides, dtype=dtype, device=device)


class Replay:
    """One library call, for arguments with the shapes, strides, dtypes and device that it had."""

    def __init__(
        self, call: devices.Call, device: int, tensors: Sequence[Any], results: Sequence[Tensor]
    ) -> None:
        """Raises ValueError if the call read or wrote any other tensor, such as a copy."""
        self._operator, self._entry, packed, _ = call
        self._device = device
        self._allocators = [_allocator(tensors[0], y) for y in results]
        pointers = [0 if t is None else t.data_ptr() for t in (*tensors, *results)]
        # Where two arguments were the same memory, there is no telling which field was whose.
        self.twins = [
            (i, pointers.index(p)) for i, p in enumerate(pointers) if p and p in pointers[:i]
        ]
        if any(i >= len(tensors) for i, _ in self.twins):
            raise ValueError("a result is not a new tensor")

        # The struct as runs of constant bytes, between which the pointers go.
        stream, *offsets = _OFFSETS[self._operator]
        self._fields: List[Any] = [packed[:stream], 0]
        self._sources: List[Tuple[int, int]] = []  # a field's index, and its tensor's
        start = stream + _POINTER.size
        for offset in offsets:
            (pointer,) = _POINTER.unpack_from(packed, offset)
            if pointer:
                self._sources.append((len(self._fields) + 1, pointers.index(pointer)))
                self._fields += [packed[start:offset], 0]
                start = offset + _POINTER.size
        self._fields.append(packed[start:])
        self._pack = struct.Struct("=" + "Q".join(f"{len(run)}s" for run in self._fields[::2])).pack

    def run(self, tensors: Tuple[Any, ...]) -> Any:
        """The result or results; None if arguments that were the same memory no longer are."""
        for one, other in self.twins:
            if tensors[one].data_ptr() != tensors[other].data_ptr():
                return None
        x = tensors[0]
        for allocate in self._allocators:
            tensors += (allocate(x) if allocate else torch.empty_like(x),)
        fields = self._fields.copy()
        if self._device != devices.CPU:
            fields[1] = calls.current_stream(self._device)
        for field, source in self._sources:
            fields[field] = tensors[source].data_ptr()
        if self._entry(self._pack(*fields)) != library.OK:
            raise self._failure()
        count = len(self._allocators)
        return tensors[-1] if count == 1 else tensors[-count:]

    def fastest_run(self) -> Callable[[Tuple[Any, ...]], Any]:
        """`run`, without its loops where the call is of the commonest kind."""
        if self.twins or len(self._sources) != 3 or len(self._allocators) != 1:
            return self.run
        (allocate,), entry, pack, device = self._allocators, self._entry, self._pack, self._device
        (_, i), (_, j), (_, k) = self._sources
        c0, c1, c2, c3, c4 = self._fields[::2]
        is_on_gpu = device != devices.CPU

        def run(tensors: Tuple[Any, ...]) -> Tensor:
            y = allocate(tensors[0]) if allocate else torch.empty_like(tensors[0])
            tensors += (y,)
            stream = calls.current_stream(device) if is_on_gpu else 0
            p1, p2, p3 = tensors[i].data_ptr(), tensors[j].data_ptr(), tensors[k].data_ptr()
            if entry(pack(c0, stream, c1, p1, c2, p2, c3, p3, c4)) != library.OK:
                raise self._failure()
            return y

        return run

    def _failure(self) -> RuntimeError:
        return RuntimeError(f"stylegan_ops.{self._operator} failed: {library.last_error()}")


def record(
    compute: Callable[[], Any], device: int, tensors: Sequence[Any]
) -> Tuple[Any, Optional[Replay]]:
    """Compute a result, and a replay if that took just one library call on these very tensors."""
    with devices.listening() as heard:
        result = compute()
    if len(heard) != 1 or heard[0].status != library.OK:
        return result, None
    results = result if isinstance(result, tuple) else (result,)
    try:
        return result, Replay(heard[0], device, tensors, results)
    except ValueError:
        return result, None
