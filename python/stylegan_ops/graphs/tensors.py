"""Copying tensors into and out of a graph's memory."""

from typing import Any, Sequence

import torch
from torch import Tensor

from ..ops.torch_internals import find

_copy_all = find("_foreach_copy_")
_FEW = 2  # For more tensors than this, one call for all of them saves launches.


def storage(tensor: Tensor) -> Any:
    return getattr(tensor, "untyped_storage", tensor.storage)()


def address(tensor: Tensor) -> int:
    """The same for all views of one tensor."""
    return int(storage(tensor).data_ptr())


def unexpanded(tensor: Tensor) -> Tensor:
    """One copy of each element of a tensor that `expand` made."""
    if 0 not in tensor.stride():
        return tensor
    return tensor[tuple(slice(None) if stride else slice(1) for stride in tensor.stride())]


def fill(targets: Sequence[Tensor], sources: Sequence[Any]) -> None:
    with torch.no_grad():
        if _copy_all and len(targets) > _FEW:
            _copy_all(targets, sources)
        else:
            for target, source in zip(targets, sources):
                target.copy_(source)


def copies(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    if len(tensors) > _FEW and all(map(Tensor.is_floating_point, tensors)):
        return torch._foreach_mul(list(tensors), 1)
    return [tensor.clone() for tensor in tensors]
