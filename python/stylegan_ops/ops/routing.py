"""Decides which of three routes a call takes, forward and backward alike.

Tracers, exporters, transforms and tensor subclasses can't see a call on raw addresses: an export
would hold a constant and a tangent would vanish, both silently. So only plain eager tensors go to
the kernels directly; torch.compile gets a registered op; everything else gets plain PyTorch.
"""

from typing import Hashable, Optional, Sequence, Tuple

import torch
from torch import Tensor

from ..native import devices
from . import registration
from . import torch_internals as internals

Operand = Optional[Tensor]
Tensors = Sequence[Operand]

_PLAIN_TYPES = (Tensor, torch.nn.Parameter)


def has_kernels_for(x: Tensor) -> bool:
    """ROCm tensors also say `cuda`."""
    return not internals.IS_ROCM if x.is_cuda else internals.is_cpu(x)


def signature(tensors: Tensors) -> Optional[Tuple[Hashable, ...]]:
    """All that a direct call depends on besides its scalars, values and stream.

    None unless these are ordinary tensors in memory, in a call that nothing watches.
    """
    if (
        internals.is_compiling()
        or internals.is_tracing()
        or internals.is_transforming()
        or internals.dispatch_modes()
    ):
        return None
    needs_history = torch.is_grad_enabled()
    facts: Tuple[Hashable, ...] = ()
    for t in tensors:
        if t is None:
            facts += (None,)
            continue
        if type(t) not in _PLAIN_TYPES or internals.is_negated_view(t):
            return None
        try:
            # Null for meta tensors, and for the lazy zeros that autograd passes on from `sgn`.
            if not t.data_ptr() and t.numel():
                return None
            facts += (t.shape, t.stride(), t.dtype, t.device, needs_history and t.requires_grad)
        except RuntimeError:  # sparse, nested, or a batch of gradients
            return None
    if internals.FORWARD_AD.get("_current_level", 0) >= 0 and any(
        map(internals.has_tangent, tensors)
    ):
        return None
    return facts


def is_plain(tensors: Tensors) -> bool:
    return signature(tensors) is not None


def kernels_for(operator: str, x: Tensor) -> Optional[devices.Kernels]:
    """The operator's kernels on x's device, if there are any."""
    return devices.kernels_of(operator, x.get_device()) if has_kernels_for(x) else None


def suits_registered_op(tensors: Tensors) -> bool:
    """The op has no rule for a tangent, a transform, ONNX or a subclass that wraps tensors."""
    is_for_graph = internals.is_compiling() or registration.THREAD.is_in_backward
    if not is_for_graph or tensors[0] is None or not has_kernels_for(tensors[0]):
        return False
    if internals.is_transforming_or_exporting_onnx():
        return False
    for tensor in tensors:
        is_special = tensor is not None and type(tensor) not in _PLAIN_TYPES
        if is_special and hasattr(type(tensor), "__tensor_flatten__"):
            return False
    return not internals.is_forward_ad_on()
