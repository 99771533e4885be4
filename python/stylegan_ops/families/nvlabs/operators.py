"""Those of NVlabs' operators that follow a table or a switch in the repository's module."""

import functools
from types import ModuleType
from typing import Dict, Optional, Tuple

import torch
from torch import Tensor

from ...compat import activation_table, convolution, nvlabs
from ...reads.modes import is_foreign_mode_on
from ..common.family import Function
from ..common.fusing import clamps_apart, editable, with_kink

_activations: Dict[ModuleType, activation_table.LookUp] = {nvlabs.bias_act: nvlabs.bias_act.look_up}


def _gradfix(module: ModuleType, original: Function, ours: Function, name: str) -> Function:
    """The original passes its operands to torch by keyword. Many a mode looks for them by position
    only and fails, so such a mode gets the same call in that form."""
    convolution.follow_repository(vars(module))

    @functools.wraps(ours)
    def function(*arguments: object) -> Tensor:
        if not is_foreign_mode_on():
            return ours(*arguments)
        try:
            return original(*arguments)
        except IndexError:
            y: Tensor = getattr(torch.nn.functional, name)(*arguments)
            return y

    return function


def conv2d(module: ModuleType, original: Function) -> Function:
    return _gradfix(module, original, convolution.conv2d, "conv2d")


def conv_transpose2d(module: ModuleType, original: Function) -> Function:
    return _gradfix(module, original, convolution.conv_transpose2d, "conv_transpose2d")


def bias_act(module: ModuleType, original: Function) -> Function:
    has_table = "activation_funcs" in vars(module)
    look_up = activation_table.watch(vars(module)) if has_table else nvlabs.bias_act.look_up
    _activations[module] = look_up

    def function(
        x: Tensor,
        b: Optional[Tensor],
        dim: int,
        act: str,
        alpha: Optional[float],
        gain: Optional[float],
        clamp: Optional[float],
        impl: str,
    ) -> Tensor:
        usual = look_up(act)
        if usual is None or promotes_on_cpu(x, b):
            return original(x, b, dim, act, alpha, gain, clamp, impl)
        if clamp is not None and clamps_apart(x, act, clamp):
            return function(x, b, dim, act, alpha, gain, None, impl).clamp(-clamp, clamp)
        y = nvlabs.bias_act.apply_usual(usual, x, b, dim, alpha, gain, clamp, impl)
        return y if act == "linear" or not isinstance(y, Tensor) else editable(y)

    return function


@functools.wraps(nvlabs.filtered_lrelu.filtered_lrelu)
def filtered_lrelu(*arguments: object) -> Tensor:
    ours: Function = nvlabs.filtered_lrelu.filtered_lrelu
    return with_kink(ours(*arguments))


def promotes_on_cpu(x: Tensor, bias: Optional[Tensor]) -> bool:
    """Whether plain PyTorch, which the repositories run there, may give a wider dtype than x's."""
    return (
        isinstance(x, Tensor)
        and isinstance(bias, Tensor)
        and bias.dtype != x.dtype
        and not x.is_cuda
    )


def activation_defaults(module: ModuleType, act: str) -> Optional[Tuple[float, float]]:
    """The alpha and gain that a rebound bias_act module now gives `act` by default.

    None if its `activation_funcs` no longer holds the usual function under that name.
    """
    usual = _activations[module](act)
    return usual and usual[1:]
