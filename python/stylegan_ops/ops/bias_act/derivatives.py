"""The derivatives of bias_act."""

from typing import List, Optional, Tuple, Union

import torch
from torch import Tensor

from ...native import devices
from ...native.descriptions import Description
from .. import layout
from ..activations import LRELU
from ..autograd import Context
from ..plans import Run
from ..primitive import Primitive
from ..registration import Op
from . import launches, reference
from .spec import SCALARS_SCHEMA, Spec, has_one_slope, needs_input

# Up to this many elements in all, and in a channel, one launch gives both gradients.
SMALL_ELEMENTS, SMALL_CHANNEL = 2**21, 2**13
# From this many, it pays to sum the bias's gradient in the pass that makes x's.
FUSED_SUM_ELEMENTS = 2**23


def save(ctx: Context, y: Tensor, spec: Spec, x: Tensor, b: Optional[Tensor]) -> None:
    ctx.bias_dtype = None if b is None else b.dtype
    if needs_input(spec):
        ctx.save_for_backward(x, b)
    elif not has_one_slope(spec):
        ctx.save_for_backward(y, None)
    # Otherwise nothing is kept, so that callers may change the result in place.


def backward(ctx: Context, dy: Tensor) -> Tuple[Optional[Tensor], ...]:
    spec: Spec = ctx.spec
    kept, b = ctx.saved_tensors or (None, None)
    wants_bias = ctx.needs_input_grad[1]
    if dy.is_sparse:  # from a sparse embedding of the result
        dy = dy.to_dense()
    if kept is None and spec.gain == 1:
        dx = dy
    elif spec.act > LRELU and torch.is_grad_enabled():
        dx = reference.gradient(spec, dy, kept, b)  # curved: torch differentiates the slope
    elif wants_bias and spec.act <= LRELU and not needs_input(spec) and not torch.is_grad_enabled():
        return BOTH_GRADIENTS((spec, ctx.bias_dtype), dy, kept)  # type: ignore[no-any-return]
    else:
        dx = GRADIENT(spec, dy, kept, b)
    return dx, sum_to_bias(dx, _other_axes(spec, dx), ctx.bias_dtype) if wants_bias else None


def sum_to_bias(dx: Tensor, axes: List[int], dtype: torch.dtype) -> Tensor:
    """The bias gradient, never rounded to a narrower dtype than the bias's on the way."""
    if not axes:
        return dx.to(dtype, copy=True)
    if dtype is dx.dtype and (dx.is_cuda or dtype is layout.COMPUTE_DTYPES[dtype]):
        return dx.sum(axes)
    return dx.sum(axes, dtype=layout.COMPUTE_DTYPES[dx.dtype]).to(dtype)


def _other_axes(spec: Spec, x: Union[Tensor, Description]) -> List[int]:
    return [axis for axis in range(x.dim()) if axis != spec.dim]


def _both_in_steps(
    options: Tuple[Spec, torch.dtype], dy: Tensor, kept: Optional[Tensor]
) -> Tuple[Tensor, Tensor]:
    spec, bias_dtype = options
    dx = GRADIENT(spec, dy, kept, None)
    return dx, sum_to_bias(dx, _other_axes(spec, dx), bias_dtype)


def _prepare_both(
    kernels: devices.Kernels,
    options: Tuple[Spec, torch.dtype],
    dy: Description,
    kept: Optional[Description],
) -> Run:
    spec, bias_dtype = options
    gradient, axes = launches.gradient(kernels, spec, dy, kept, None), _other_axes(spec, dy)

    def in_steps(dy: Tensor, kept: Optional[Tensor]) -> Tuple[Tensor, Tensor]:
        dx = gradient(dy, kept, None)
        return dx, sum_to_bias(dx, axes, bias_dtype)

    count, dtype = dy.numel(), (kept or dy).dtype
    is_small = 0 < count <= min(SMALL_ELEMENTS, SMALL_CHANNEL * dy.shape[spec.dim])
    if kernels.device == devices.CPU:
        return in_steps
    if is_small and bias_dtype in (dtype, layout.COMPUTE_DTYPES[dtype]):
        return launches.gradients_by_channel(kernels, spec, bias_dtype, dy, kept)
    if count >= FUSED_SUM_ELEMENTS:
        return launches.gradients_by_partial_sums(kernels, spec, bias_dtype, dy, kept, in_steps)
    return in_steps


# dy times the slope at `kept`: the input where `needs_input` (with its bias b), else the result,
# and None where `has_one_slope`. Linear in dy, so it is its own derivative.
GRADIENT: Primitive = Primitive(
    name="bias_act_gradient",
    operator="bias_act",
    prepare=launches.gradient,
    reference=reference.gradient,
    save=lambda ctx, dx, spec, dy, kept, b: ctx.save_for_backward(kept, b),
    backward=lambda ctx, ddx: (GRADIENT(ctx.spec, ddx, *ctx.saved_tensors), None, None),
    op=Op(
        f"(Tensor dy, Tensor? kept, Tensor? b, {SCALARS_SCHEMA}) -> Tensor",
        Spec,
        lambda spec, dy, kept, b: torch.empty_like(layout.dense(dy if kept is None else kept)),
    ),
)

# The gradients of x and the bias together, without history, for linear, relu and lrelu.
BOTH_GRADIENTS = Primitive("bias_act_gradients", "bias_act", _prepare_both, _both_in_steps)
