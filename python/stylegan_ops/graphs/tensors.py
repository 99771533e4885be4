"""Copying tensors into and out of a graph's memory."""

from typing import Any, Dict, Hashable, List, Sequence

import torch
from torch import Tensor

from ..ops.torch_internals import find
from .errors import NotCapturable

_copy_all = find("_foreach_copy_")
_increment_version = find("autograd.graph.increment_version")
_FEW = 2  # For more tensors than this, one call for all of them saves launches.


def storage(tensor: Tensor) -> Any:
    return getattr(tensor, "untyped_storage", tensor.storage)()


def address(tensor: Tensor) -> int:
    """The same for all views of one tensor. 0 if it is empty, or one of autograd's lazy zeros."""
    return int(storage(tensor).data_ptr()) if tensor.data_ptr() else 0


def size(tensors: Sequence[Tensor]) -> int:
    """In bytes."""
    return sum(tensor.numel() * tensor.element_size() for tensor in tensors)


def describe(tensors: Sequence[Tensor]) -> Hashable:
    try:
        return tuple([(t.shape, t.stride(), t.dtype, t.device, t.requires_grad) for t in tensors])
    except RuntimeError:
        raise NotCapturable("it takes a sparse or nested tensor") from None


def versions(tensors: Sequence[Tensor]) -> List[int]:
    """Numbers that rise when a tensor is changed in place."""
    return [0 if tensor.is_inference() else tensor._version for tensor in tensors]


def mark_changed(tensor: Tensor) -> None:
    """Tell autograd of a change in place."""
    if _increment_version:
        _increment_version(tensor)
    else:
        tensor.detach().as_strided((0,), (1,)).zero_()


def unexpanded(tensor: Tensor) -> Tensor:
    """One copy of each element of a tensor that `expand` made."""
    if 0 not in tensor.stride():
        return tensor
    return tensor[tuple(slice(None) if stride else slice(1) for stride in tensor.stride())]


def _suit_one_launch(tensors: Sequence[Tensor]) -> bool:
    is_many = len(tensors) > _FEW and all(map(Tensor.numel, tensors))
    return is_many and len({t.dtype for t in tensors}) == 1 and tensors[0].is_floating_point()


def fill(targets: Sequence[Tensor], sources: Sequence[Tensor]) -> None:
    with torch.no_grad():
        if _copy_all and _suit_one_launch(targets):
            _copy_all(targets, sources)
        else:
            for target, source in zip(targets, sources):
                target.copy_(source)


def copies(tensors: Sequence[Tensor]) -> List[Tensor]:
    """They have no history."""
    by_dtype: Dict[torch.dtype, List[Tensor]] = {}
    for tensor in tensors:
        by_dtype.setdefault(tensor.dtype, []).append(tensor)
    with torch.no_grad():
        made = {dtype: iter(_copies_of_one_dtype(alike)) for dtype, alike in by_dtype.items()}
    return [next(made[tensor.dtype]) for tensor in tensors]


def _copies_of_one_dtype(tensors: List[Tensor]) -> Sequence[Tensor]:
    if _suit_one_launch(tensors):
        return torch._foreach_mul(tensors, 1)
    return [tensor.clone() for tensor in tensors]
