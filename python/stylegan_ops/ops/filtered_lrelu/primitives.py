"""The three primitives of filtered_lrelu. The derivative of each is READ_SIGNS."""

from typing import Tuple

import torch
from torch import Tensor

from .. import layout, upfirdn2d
from ..autograd import Context
from ..bias_act.derivatives import sum_to_bias
from ..primitive import Primitive
from ..registration import Op
from ..routing import Operand
from . import launches, reference, signs
from .spec import Spec, adjoint, sizes

_SCALARS = (
    "SymInt up, SymInt down, SymInt pad_x0, SymInt pad_x1, SymInt pad_y0, SymInt pad_y1, "
    "bool flip, float gain, float slope, float clamp, SymInt sign_x, SymInt sign_y"
)


def _allocate(spec: Spec, x: Tensor, fu: Operand, fd: Operand, _: Operand) -> Tensor:
    return layout.empty_images(x, *sizes(spec, x.shape, fu, fd)[0])


def _allocate_with_signs(
    spec: Spec, x: Tensor, fu: Operand, fd: Operand, _: Operand
) -> Tuple[Tensor, Tensor]:
    result, samples = sizes(spec, x.shape, fu, fd)
    codes = x.new_empty(signs.shape_for(x.shape, *samples), dtype=torch.int32)
    return layout.empty_images(x, *result), codes


def _save(ctx: Context, x: Tensor, fu: Operand, fd: Operand, codes: Tensor) -> None:
    ctx.input_shape = x.shape
    ctx.save_for_backward(fu, fd, codes)


def _save_written(
    ctx: Context,
    result: Tuple[Tensor, Tensor],
    spec: Spec,
    x: Tensor,
    fu: Operand,
    fd: Operand,
    b: Operand,
) -> None:
    _save(ctx, x, fu, fd, result[1])
    ctx.bias_dtype = None if b is None else b.dtype
    if hasattr(ctx, "set_materialize_grads"):  # or backward is handed zeros as large as the signs
        ctx.set_materialize_grads(False)


def _write_and_save(ctx: Context, y: Tensor, spec: Spec, x: Tensor, *others: Operand) -> None:
    _save_written(ctx, WRITE_SIGNS.evaluate_op(spec, x, *others), spec, x, *others)


def _backward(ctx: Context, dy: Operand, _signs_gradient: Operand = None) -> Tuple[Operand, ...]:
    if dy is None:
        return None, None, None, None
    fu, fd, codes = ctx.saved_tensors
    dx = READ_SIGNS(adjoint(ctx.spec, ctx.input_shape, dy.shape, fu, fd), dy, fd, fu, codes)
    db = sum_to_bias(dx, [0, 2, 3], ctx.bias_dtype) if ctx.needs_input_grad[3] else None
    return dx, None, None, db


# Without signs. An exported program may be differentiated after all, and then writes them.
FORWARD = Primitive(
    name="filtered_lrelu",
    operator="filtered_lrelu",
    prepare=launches.forward,
    reference=reference.forward,
    save=_write_and_save,
    backward=_backward,
    constants=(1, 2),
    op=Op(f"(Tensor x, Tensor? fu, Tensor? fd, Tensor? b, {_SCALARS}) -> Tensor", Spec, _allocate),
)

# Also returns the signs. This name and the next are the ones that saved programs hold.
WRITE_SIGNS: Primitive = Primitive(
    name="filtered_lrelu_record",
    operator="filtered_lrelu",
    prepare=launches.write_signs,
    reference=lambda *operands: reference.write_signs(upfirdn2d.reference, *operands),
    save=_save_written,
    backward=_backward,
    constants=(1, 2),
    op=Op(
        f"(Tensor x, Tensor? fu, Tensor? fd, Tensor? b, {_SCALARS}) -> (Tensor, Tensor)",
        Spec,
        _allocate_with_signs,
    ),
)

# Takes its activation from signs that were written before, so it is linear in x.
READ_SIGNS: Primitive = Primitive(
    name="filtered_lrelu_replay",
    operator="filtered_lrelu",
    prepare=launches.read_signs,
    reference=lambda *operands: reference.read_signs(upfirdn2d.reference, *operands),
    save=lambda ctx, y, spec, *tensors: _save(ctx, *tensors),
    backward=_backward,
    constants=(1, 2),
    op=Op(
        f"(Tensor x, Tensor? fu, Tensor? fd, Tensor record, {_SCALARS}) -> Tensor", Spec, _allocate
    ),
)
