"""The derivatives of the fused modulated_conv2d."""

from typing import Any, Callable, List, Optional, Sequence, Tuple

import torch
from torch import Tensor

from ...native.descriptions import Description
from ...native.devices import Kernels
from .. import convolution, layout, torch_internals
from ..bias_act.derivatives import GRADIENT, sum_to_bias
from ..bias_act.spec import has_one_slope
from ..primitive import Primitive
from . import composed, forms, rules
from .launches import Wanted
from .spec import Operands, Spec

Gradients = Tuple[Optional[Tensor], ...]


def save(ctx: Any, y: Tensor, spec: Spec, *tensors: Any) -> None:
    """A linear result is never kept itself, so that callers may change it in place."""
    kept: Optional[Tensor] = None
    if not has_one_slope(spec.activation):
        kept = y
    elif rules.keeps_copy_of_result(spec, y, tensors[1]):
        kept = y.clone()
    ctx.save_for_backward(kept, *tensors)


def backward(ctx: Any, dy: Tensor) -> Gradients:
    spec: Spec = ctx.spec
    y, *tensors = ctx.saved_tensors
    asked = Operands(*convolution.asked_for(ctx)[: len(tensors)])
    if asked.weight and convolution.skips_weight_gradient(tensors[1]):
        asked = asked._replace(weight=False)
    if dy.is_sparse:
        dy = dy.to_dense()
    wanted = Wanted(asked.x, asked.weight, asked.styles, asked.b, asked.noise_gain)
    plan = (
        None
        if torch.is_grad_enabled()
        else _FIRST_ORDER.plan_for((spec, wanted), (dy, y, *tensors))
    )
    if plan is None:
        return _in_steps(spec, asked, dy, y, Operands(*tensors))
    dx, dw, ds, db, by_noise_gain = plan.run(dy, y, *tensors) if any(wanted) else (None,) * 5
    by_noise = _noise_gradient(spec, dy, y, Operands(*tensors)) if asked.noise else None
    return dx, dw, ds, db, by_noise, None, by_noise_gain, None


def _through_activation(spec: Spec, dy: Tensor, y: Optional[Tensor]) -> Tensor:
    if has_one_slope(spec.activation) and spec.activation.gain == 1:
        return dy
    g: Tensor = GRADIENT(spec.activation, dy, None if has_one_slope(spec.activation) else y, None)
    return g


def _noise_gradient(spec: Spec, dy: Tensor, y: Optional[Tensor], operands: Operands) -> Tensor:
    noise, gain, wide = operands.noise, operands.noise_gain, layout.COMPUTE_DTYPES[dy.dtype]
    is_shared = noise.numel() == dy.shape[2] * dy.shape[3]
    total = _through_activation(spec, dy, y).sum((0, 1) if is_shared else 1, dtype=wide)
    return (total if gain is None else total * gain.reshape(())).reshape(noise.shape)


def _in_steps(
    spec: Spec, asked: Sequence[bool], dy: Tensor, y: Optional[Tensor], operands: Operands
) -> Gradients:
    """For gradients with a history, or under a transform: from the composed form."""
    g = _through_activation(spec, dy, y)
    gradients: List[Optional[Tensor]] = [None] * len(operands)
    bias = Operands._fields.index("b")
    if asked[bias]:
        gradients[bias] = sum_to_bias(g, [0, 2, 3], operands.b.dtype)
    others = [index for index, is_asked in enumerate(asked) if is_asked and index != bias]
    if not others:
        return tuple(gradients)
    if not (asked[Operands._fields.index("noise")] or asked[Operands._fields.index("noise_gain")]):
        operands = operands._replace(noise=None, noise_gain=None)
    keeps_history = torch.is_grad_enabled()
    with torch.enable_grad():
        # With views of their own, an operand that was made from another is not counted twice.
        own = [t.view_as(t) if index in others else t for index, t in enumerate(operands)]
        t = composed.before_bias(spec, Operands(*own))
        found = torch.autograd.grad(
            t,
            [own[i] for i in others],
            g.to(t.dtype),
            create_graph=keeps_history,
            allow_unused=True,
        )
    for index, gradient in zip(others, found):
        gradients[index] = gradient
    return tuple(gradients)


def _prepare(
    kernels: Kernels, options: Tuple[Spec, Wanted], *given: Optional[Description]
) -> Callable[..., Any]:
    spec, wanted = options
    operands = forms.as_kernels_read(Operands(*given[2:]))
    dy = forms.result_of(spec, operands)
    if given[0] is None or given[0].shape != dy.shape:
        raise RuntimeError(
            "a tensor of modulated_conv2d changed its shape before the backward pass"
        )
    y = given[1] and dy
    run = layout.converting(
        rules.backward(kernels, spec, operands, wanted, y), given, (dy, y, *operands)
    )

    def outside_autocast(dy: Tensor, *tensors: Any) -> Any:
        if not torch_internals.is_autocast_on(dy):
            return run(dy, *tensors)
        with torch_internals.no_autocast(dy):
            return run(dy, *tensors)

    return outside_autocast


# Only its plans are used: `backward` has its own way round the kernels.
_FIRST_ORDER = Primitive("modulated_conv2d_gradients", "modulated_conv2d", _prepare, _in_steps)
