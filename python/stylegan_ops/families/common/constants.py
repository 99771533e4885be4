"""Small tensors that depend on no weight, made once for each device."""

from typing import Callable, Dict, Hashable, Optional

import torch
from torch import Tensor

from ...ops.routing import is_plain
from ...ops.torch_internals import find

_is_capturing = find("cuda.is_current_stream_capturing") or bool
_inference_mode = find("inference_mode") or torch.set_grad_enabled

# None is ever dropped, since a CUDA graph may hold its address.
_made: Dict[Hashable, Tensor] = {}


def constant(key: Hashable, values: Callable[[], object], like: Tensor) -> Optional[Tensor]:
    """`values()` on the device of `like`. None under a tracer, or if a capture forbids the copy."""
    if not is_plain((like,)):
        return None
    place = key, like.device
    if place not in _made and not (like.is_cuda and _is_capturing()):
        with _inference_mode(False):  # So that autograd may save it later.
            _made[place] = torch.tensor(values(), device=like.device)
    return _made.get(place)
