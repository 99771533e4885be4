"""bias_act: add a bias, apply an activation, scale and clamp, in one pass."""

from typing import Callable, Optional, Sequence, Tuple

import torch
from torch import Tensor

from ...native.descriptions import Description
from ...native.devices import Kernels
from .. import arguments, layout
from ..checker import Checker
from ..primitive import Primitive
from ..registration import Op
from . import derivatives, launches, reference
from .spec import SCALARS_SCHEMA, Spec, is_identity, needs_input, parse_activation

__all__ = ["FORWARD", "Spec", "apply", "bias_act"]


def bias_act(
    x: Tensor,
    b: Optional[Tensor] = None,
    dim: int = 1,
    act: str = "linear",
    alpha: Optional[float] = None,
    gain: Optional[float] = None,
    clamp: Optional[float] = None,
    impl: str = "cuda",
) -> Tensor:
    """Return `clamp(gain * act(x + b))`, with x's shape and dtype. Differentiable to any order.

    x      any shape; float16, bfloat16, float32 or float64
    b      None, or shape `[x.shape[dim]]`
    dim    the axis that b lies along
    act    linear, relu, lrelu, tanh, sigmoid, elu, selu, softplus or swish
    alpha  lrelu's slope below zero; 0.2 by default
    gain   sqrt(2) by default for relu, lrelu and swish, otherwise 1
    clamp  limits the result to [-clamp, clamp]; no gradient passes where it does
    impl   'cuda' for the native kernels, on the CPU too; 'ref' for plain PyTorch
    """
    y: Tensor = _CHECKER.call((x, b), (dim, act, alpha, gain, clamp, impl, False))
    return y


def apply(
    x: Tensor,
    b: Optional[Tensor],
    dim: int,
    act: str,
    alpha: Optional[float],
    gain: Optional[float],
    clamp: Optional[float],
    impl: str,
    nvlabs_numerics: bool,
) -> Tensor:
    """`bias_act`, with the choice of `Spec.nvlabs_numerics`."""
    y: Tensor = _CHECKER.call((x, b), (dim, act, alpha, gain, clamp, impl, nvlabs_numerics))
    return y


def parse(
    x: Tensor,
    b: Optional[Tensor],
    dim: int,
    act: str,
    alpha: Optional[float],
    gain: Optional[float],
    clamp: Optional[float],
    impl: str,
    nvlabs_numerics: bool,
) -> Tuple[Optional[Primitive], Spec]:
    arguments.check_tensor("x", x)
    if b is None:
        dim = 0
    else:
        dim = arguments.integer("dim", dim)
        if not 0 <= dim < x.dim():
            raise ValueError(f"dim must be an axis of x, from 0 to {x.dim() - 1}, got {dim}")
        arguments.check_bias(b, x, dim)
    spec = parse_activation(dim, act, alpha, gain, clamp, nvlabs_numerics)
    return None if arguments.uses_reference(impl) or _is_identity(spec, b) else FORWARD, spec


def _is_identity(spec: Spec, b: Optional[Tensor]) -> bool:
    return b is None and is_identity(spec)


def _prepare_history(
    kernels: Kernels, spec: Spec, needs: Sequence[bool], x: Description, b: Optional[Description]
) -> Callable[..., Tensor]:
    """Where the backward pass reads the bias it gets a copy, as an optimiser may step before it."""
    apply = FORWARD.with_history
    assert apply is not None
    return (lambda x, b, plan: apply(x, b.clone(), plan)) if b and needs_input(spec) else apply


FORWARD: Primitive = Primitive(
    name="bias_act",
    operator="bias_act",
    prepare=launches.forward,
    reference=reference.forward,
    save=derivatives.save,
    backward=derivatives.backward,
    prepare_history=_prepare_history,
    op=Op(
        f"(Tensor x, Tensor? b, {SCALARS_SCHEMA}) -> Tensor",
        Spec,
        lambda spec, x, b: torch.empty_like(layout.dense(x)),
    ),
)
_CHECKER = Checker(
    apply, parse, lambda spec, x, b: x if _is_identity(spec, b) else reference.forward(spec, x, b)
)
