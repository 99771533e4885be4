"""bias_act: add a bias, apply an activation, scale and clamp, in one pass."""

import math
from typing import Any, List, NamedTuple, Optional, Tuple

import torch
from torch import Tensor

from ..native import calls
from . import activations, arguments, gate, layout
from .activations import ACTIVATIONS, LINEAR, LRELU, RELU, SWISH
from .gate import Operator, Primitive, Shortcut

# Below this many elements, summing the bias gradient in the same pass saves the GPU less time than
# it costs the host: that call depends on its pointers' alignment, so it can't be replayed.
FUSED_SUM_ELEMENTS = 2**25
# Up to this many elements in all, and in a channel, one launch gives both gradients.
SMALL_ELEMENTS, SMALL_CHANNEL = 2**21, 2**13


class Spec(NamedTuple):
    dim: int
    act: int
    alpha: float
    gain: float
    clamp: float  # infinity for none
    # NVlabs' kernels' numbers where they differ from the mathematics: NaN becomes -clamp (0 under
    # relu), the gradient of `linear` ignores the clamp, and lrelu's sign is read from its result.
    upstream: bool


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
    y: Tensor = _OPERATOR.call((x, b), (dim, act, alpha, gain, clamp, impl, False))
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
    upstream: bool,
) -> Tensor:
    """`bias_act`, with the choice of `Spec.upstream`."""
    y: Tensor = _OPERATOR.call((x, b), (dim, act, alpha, gain, clamp, impl, upstream))
    return y


def _parse(
    x: Tensor,
    b: Optional[Tensor],
    dim: int,
    act: str,
    alpha: Optional[float],
    gain: Optional[float],
    clamp: Optional[float],
    impl: str,
    upstream: bool,
) -> Tuple[Optional[Primitive], Spec]:
    arguments.check_tensor("x", x)
    if b is None:
        dim = 0
    else:
        dim = arguments.integer("dim", dim)
        if not 0 <= dim < x.dim():
            raise ValueError(f"dim must be an axis of x, from 0 to {x.dim() - 1}, got {dim}")
        arguments.check_bias(b, x, dim)
    if not isinstance(act, str) or act not in ACTIVATIONS:
        raise ValueError(f"act must be one of {', '.join(ACTIVATIONS)}, got {act!r}")
    number, default_alpha, default_gain, _ = ACTIVATIONS[act]
    spec = Spec(
        dim,
        number,
        default_alpha if alpha is None else arguments.real("alpha", alpha),
        default_gain if gain is None else arguments.real("gain", gain),
        arguments.limit(clamp),
        upstream,
    )
    return None if arguments.uses_reference(impl) or _is_identity(spec, b) else FORWARD, spec


def _is_identity(spec: Spec, b: Optional[Tensor]) -> bool:
    return b is None and spec.act == LINEAR and spec.gain == 1 and spec.clamp == math.inf


def _biased(spec: Spec, x: Tensor, b: Optional[Tensor]) -> Tensor:
    t = layout.for_reference(x)
    if b is None:
        return t
    return t + b.to(t.dtype).reshape([-1 if axis == spec.dim else 1 for axis in range(x.dim())])


def _reference(spec: Spec, x: Tensor, b: Optional[Tensor]) -> Tensor:
    t = _biased(spec, x, b)
    if spec.upstream and spec.act == RELU:
        t = torch.where(t > 0, t, torch.zeros_like(t))
    y = activations.BY_ID[spec.act].function(t, spec.alpha)
    if spec.gain != 1:
        y = y * spec.gain
    if spec.clamp <= torch.finfo(y.dtype).max:
        limited = y.detach().clamp(-spec.clamp, spec.clamp)
        if spec.upstream:
            limited = torch.where(limited == limited, limited, torch.full_like(y, -spec.clamp))
            if spec.act == LINEAR:
                zero = y - y.detach()  # with a derivative of 1
                limited = limited + torch.where(zero == 0, zero, torch.zeros_like(y))
        y = torch.where(y.abs() < spec.clamp, y, limited)
    return layout.as_result(y, x)


def _allocate(spec: Spec, x: Tensor, b: Optional[Tensor]) -> Tensor:
    return torch.empty_like(layout.dense(x))


def _kernel(device: int, spec: Spec, x: Tensor, b: Optional[Tensor]) -> Tensor:
    x = layout.dense(x)
    y = torch.empty_like(x)
    calls.bias_act(device, x, layout.packed(b, x.dtype), None, y, *spec, calls.FORWARD)
    return y


def needs_input(spec: Spec) -> bool:
    """Whether the derivative can't be told from the result."""
    return spec.act == SWISH or (spec.act == LRELU and spec.alpha < 0 and not spec.upstream)


def _save(ctx: Any, y: Tensor, spec: Spec, x: Tensor, b: Optional[Tensor]) -> None:
    ctx.bias_dtype = None if b is None else b.dtype
    if needs_input(spec):
        ctx.save_for_backward(x, b)
    elif spec.act != LINEAR or (spec.clamp != math.inf and not spec.upstream):
        ctx.save_for_backward(y, None)
    # Otherwise nothing is kept, so that callers may change the result in place.


def _backward(ctx: Any, dy: Tensor) -> Tuple[Optional[Tensor], ...]:
    spec: Spec = ctx.spec
    kept, b = ctx.saved_tensors or (None, None)
    wants_bias = ctx.needs_input_grad[1]
    if dy.is_sparse:  # from a sparse embedding of the result
        dy = dy.to_dense()
    sums = None
    if kept is None and spec.gain == 1:
        dx = dy
    elif spec.act > LRELU and torch.is_grad_enabled():
        dx = _gradient_reference(spec, dy, kept, b)  # curved: torch differentiates the slope
    elif wants_bias and dy.is_cuda and _is_small(spec, dy, b, ctx.bias_dtype):
        return SMALL_GRADIENTS(spec, dy, kept)  # type: ignore[no-any-return]
    elif wants_bias and type(dy) is Tensor and dy.numel() >= FUSED_SUM_ELEMENTS:
        dx, sums = _large_gradient(spec, dy, kept, b)
    else:
        dx = GRADIENT(spec, dy, kept, b)
    if not wants_bias:
        return dx, None
    if sums is not None:
        return dx, sums.sum(1).to(ctx.bias_dtype)
    return dx, sum_to_bias(dx, _other_axes(spec, dx), ctx.bias_dtype)


def sum_to_bias(dx: Tensor, axes: List[int], dtype: torch.dtype) -> Tensor:
    """The bias gradient, never rounded to a narrower dtype than the bias's on the way."""
    if not axes:
        return dx.to(dtype, copy=True)
    if dtype is dx.dtype and (dx.is_cuda or dtype is layout.COMPUTE_DTYPES[dtype]):
        return dx.sum(axes)
    return dx.sum(axes, dtype=layout.COMPUTE_DTYPES[dx.dtype]).to(dtype)


def _is_small(spec: Spec, dy: Tensor, kept_bias: Optional[Tensor], bias_dtype: torch.dtype) -> bool:
    if type(dy) is not Tensor or torch.is_grad_enabled() or dy.dtype is not bias_dtype:
        return False
    count = dy.numel()
    is_leaky = spec.act <= LRELU and kept_bias is None
    return is_leaky and 0 < count <= SMALL_ELEMENTS and count <= SMALL_CHANNEL * dy.shape[spec.dim]


def _small_gradients(
    device: int, spec: Spec, dy: Tensor, kept: Optional[Tensor]
) -> Tuple[Tensor, Optional[Tensor]]:
    channels = dy.shape[spec.dim]
    return _gradient_and_sums(device, spec, dy, kept, None, channels, dy.new_empty(channels))


def _small_gradients_reference(
    spec: Spec, dy: Tensor, kept: Optional[Tensor]
) -> Tuple[Tensor, Tensor]:
    dx = GRADIENT(spec, dy, kept, None)
    return dx, sum_to_bias(dx, _other_axes(spec, dx), dx.dtype)


def _other_axes(spec: Spec, x: Tensor) -> List[int]:
    axes = [*range(x.dim())]
    del axes[spec.dim]
    return axes


def _large_gradient(
    spec: Spec, dy: Tensor, kept: Optional[Tensor], b: Optional[Tensor]
) -> Tuple[Tensor, Optional[Tensor]]:
    """x's gradient, and partial sums of the bias's if a kernel can make them in the same pass."""
    device = None if torch.is_grad_enabled() else gate.direct_device("bias_act", (dy, kept, b))
    if device is None:
        return GRADIENT(spec, dy, kept, b), None
    return _gradient_and_sums(device, spec, dy, kept, b, dy.shape[spec.dim])


def _gradient_reference(
    spec: Spec, dy: Tensor, kept: Optional[Tensor], b: Optional[Tensor]
) -> Tensor:
    wide = layout.COMPUTE_DTYPES[dy.dtype]
    dx = dy.to(wide) * spec.gain
    if kept is None:
        return layout.as_result(dx, dy)
    clamp = torch.full((), spec.clamp, dtype=torch.float64, device="cpu").to(wide)
    if needs_input(spec):
        t = _biased(spec, kept.to(wide), b)
        y = activations.BY_ID[spec.act].function(t, spec.alpha) * spec.gain
        dx = dx * activations.slope_at_input(spec.act, t, spec.alpha)
    else:
        y = kept.to(wide)
        a = y / spec.gain if spec.gain else torch.zeros_like(y)
        dx = dx * activations.slope_at_output(spec.act, a, spec.alpha)
        if not spec.upstream:  # a limited result was stored as the rounded clamp
            clamp = clamp.to(kept.dtype).to(wide)
    if spec.clamp != math.inf:
        dx = torch.where(y.abs() < clamp, dx, torch.zeros_like(dx))
    return layout.as_result(dx, kept)


def _allocate_gradient(
    spec: Spec, dy: Tensor, kept: Optional[Tensor], b: Optional[Tensor]
) -> Tensor:
    return _allocate(spec, dy if kept is None else kept, b)


def _gradient_and_sums(
    device: int,
    spec: Spec,
    dy: Tensor,
    kept: Optional[Tensor],
    b: Optional[Tensor],
    channels_to_sum: int = 0,
    whole_sums: Optional[Tensor] = None,
) -> Tuple[Tensor, Optional[Tensor]]:
    model = layout.dense(dy if kept is None else kept)
    dy = model if kept is None else layout.dense_like(dy, model)
    dx = torch.empty_like(model)
    mode = calls.GRADIENT_FROM_INPUT if needs_input(spec) else calls.GRADIENT_FROM_OUTPUT
    kept, b = None if kept is None else model, layout.packed(b, dy.dtype)
    return dx, calls.bias_act(device, dy, b, kept, dx, *spec, mode, channels_to_sum, whole_sums)


FORWARD = Primitive(
    name="bias_act",
    operator="bias_act",
    schema="(Tensor x, Tensor? b, {}) -> Tensor",
    spec=Spec,
    kernel=_kernel,
    reference=_reference,
    allocate=_allocate,
    save=_save,
    backward=_backward,
)
_OPERATOR = Operator(
    _parse, lambda spec, x, b: x if _is_identity(spec, b) else _reference(spec, x, b)
)

# dy times the slope at `kept`: the input where `needs_input` (with its bias b), else the result,
# and None for a plain `linear`. Linear in dy, so it is its own derivative.
GRADIENT: Primitive = Primitive(
    name="bias_act_gradient",
    operator="bias_act",
    schema="(Tensor dy, Tensor? kept, Tensor? b, {}) -> Tensor",
    spec=Spec,
    kernel=lambda *operands: _gradient_and_sums(*operands)[0],
    reference=_gradient_reference,
    allocate=_allocate_gradient,
    save=lambda ctx, dx, spec, dy, kept, b: ctx.save_for_backward(kept, b),
    backward=lambda ctx, ddx: (GRADIENT(ctx.spec, ddx, *ctx.saved_tensors), None, None),
)

# The gradients of x and the bias together, without history.
SMALL_GRADIENTS = Shortcut("bias_act", _small_gradients, _small_gradients_reference)
