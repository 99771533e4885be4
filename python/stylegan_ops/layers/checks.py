"""What the replacements ask before they take their shortcut."""

from typing import Any, Optional

import torch
from torch import Tensor
from torch.nn import Module

from ..dropin.rebinding import RECOGNISED
from ..ops import torch_internals as internals
from ..ops.arguments import shape_of

# The registries of `register_module_forward_hook` and its kin, as far as this torch has them.
GLOBAL_HOOKS = [
    vars(torch.nn.modules.module).get(f"_global_{kind}_hooks", {})
    for kind in ("forward", "forward_pre", "backward", "backward_pre")
]

NUMBERS = (float, int)  # numpy.float64 is a float.


def has_hooks(layer: Module) -> bool:
    """Whether a call of this layer would run a hook, its own or a global one."""
    return bool(
        layer._forward_hooks
        or layer._forward_pre_hooks
        or layer._backward_hooks
        or getattr(layer, "_backward_pre_hooks", None)
        or any(GLOBAL_HOOKS)
    )


def runs_only(layer: Any, forward: Any) -> bool:
    """Whether a call of the layer runs this function and nothing else."""
    kind = type(layer)
    return (
        getattr(kind, "forward", None) is forward
        and kind.__call__ is Module.__call__
        and "forward" not in layer.__dict__
        and not has_hooks(layer)
    )


def can_skip(layer: Any, entry: str, operator: Optional[str] = None) -> bool:
    """Whether we know all that a call of this layer would do, and so may do it in its place.

    entry     what its `forward` must have been recognised as
    operator  the global function that this `forward` calls, which a program may have patched
    """
    forward: Any = getattr(type(layer), "forward", None)
    return (
        RECOGNISED.get(forward) == entry
        and runs_only(layer, forward)
        and (operator is None or forward.__globals__.get(operator) in RECOGNISED)
    )


def is_planar(weight: Tensor) -> bool:
    """False for a channels-last weight, with which torch's convolution gives that format too."""
    return weight.stride(-1) == 1


def is_one_noise_plane(noise: Any, x: Tensor) -> bool:
    """Whether this is one plane of noise for all images of x, or one for each."""
    if not isinstance(noise, Tensor) or noise.device != x.device or not noise.is_floating_point():
        return False
    leading = shape_of(noise)[:-2]
    return leading in ((), (1,), (1, 1)) or leading == (shape_of(x)[0], 1)


def suits_addmm(x: Tensor, weight: Tensor, bias: Any, weight_gain: Any, bias_gain: Any) -> bool:
    """Whether `addmm` can apply an affine layer's gains. Compilers fuse the original anyway."""
    return (
        not internals.is_compiling()
        and bias is not None
        and x.dim() == 2
        and x.dtype == weight.dtype == bias.dtype
        and isinstance(weight_gain, NUMBERS)
        and isinstance(bias_gain, NUMBERS)
    )
