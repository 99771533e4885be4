"""Tensors in every layout that users have, with guard zones round inputs and outputs."""

import contextlib
from unittest import mock

import torch

LAYOUTS = ("contiguous", "channels_last", "transposed", "sliced", "cropped", "offset", "expanded")
GUARD = 256  # elements; keeps the allocator's alignment
FENCE = 96  # exact in every dtype
ALLOCATORS = [
    (torch, "empty"),
    (torch, "empty_like"),
    (torch, "empty_strided"),
    (torch.Tensor, "new_empty"),
]
if hasattr(torch.Tensor, "new_empty_strided"):
    ALLOCATORS.append((torch.Tensor, "new_empty_strided"))


def _strides(shape, layout):
    order = list(range(len(shape)))  # outermost axis first
    if layout == "channels_last":
        order = order[:1] + order[2:] + order[1:2]
    if layout == "transposed":
        order = order[:-2] + order[-2:][::-1]
    strides, step = [0] * len(shape), 2 if layout == "sliced" else 1
    for axis in reversed(order):
        strides[axis] = step
        step *= max(shape[axis], 1) + (3 if layout == "cropped" and axis > 1 else 0)
    return strides


def _span(shape, strides):
    return 0 if 0 in shape else 1 + sum((n - 1) * step for n, step in zip(shape, strides))


def arrange(values, layout, device="cpu", guard=GUARD):
    """Lay out CPU `values` amid NaN, which a stray read carries into the result.

    Returns the tensor on the CPU and on `device`. "expanded" repeats the first element of the
    last axis, so it alone changes the values.
    """
    shape = values.shape
    if layout == "expanded" and values.dim():
        values = values[..., :1]
    strides = _strides(values.shape, layout)
    start = guard + (layout == "offset")
    flat = torch.full(
        [start + _span(values.shape, strides) + guard], float("nan"), dtype=values.dtype
    )
    flat.as_strided(values.shape, strides, start).copy_(values)
    return [
        storage.as_strided(values.shape, strides, start).expand(shape).data
        for storage in (flat, flat.to(device, non_blocking=True, copy=True))
    ]


@contextlib.contextmanager
def guarded_outputs():
    """Fence every uninitialised tensor made from Python, and fill it so that a gap shows.

    Yields a list that collects the fences; each must still equal FENCE afterwards.
    """
    fences = []

    def guarded(allocate):
        def allocate_guarded(*args, **kwargs):
            like = allocate(*args, **kwargs)
            span = _span(like.shape, like.stride())
            flat = like.new_full([span + 2 * GUARD], FENCE)
            if like.is_floating_point():
                flat[GUARD:-GUARD] = float("nan")
            fences.extend([flat[:GUARD], flat[-GUARD:]])
            return flat.as_strided(like.shape, like.stride(), GUARD).data

        return allocate_guarded

    with contextlib.ExitStack() as stack:
        for owner, name in ALLOCATORS:
            stack.enter_context(mock.patch.object(owner, name, guarded(getattr(owner, name))))
        yield fences
