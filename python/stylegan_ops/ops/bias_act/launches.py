"""bias_act by the library: the call of csrc/bias_act/call.h."""

from typing import Optional, Tuple

import torch
from torch import Tensor

from ...native.descriptions import Description
from ...native.devices import Kernels
from ...native.launch import Launch, Slots
from .. import layout
from ..plans import Run
from .spec import Spec, as_options, needs_input

_FORWARD, _GRADIENT_FROM_OUTPUT, _GRADIENT_FROM_INPUT = range(3)
_VECTOR_BYTES = 16

Operand = Optional[Description]


def forward(kernels: Kernels, spec: Spec, x: Description, b: Operand) -> Run:
    y = layout.dense_form(x)
    bias = layout.bias_form(b, x)
    launch = _launch(kernels, spec, _FORWARD, y, {"x": y, "bias": bias}, bias)
    return layout.converting(launch.run, (x, b), (y, bias))


def gradient(kernels: Kernels, spec: Spec, dy: Description, kept: Operand, b: Operand) -> Run:
    dx = layout.dense_form(kept or dy)
    inputs = {"x": dx, "kept": kept and dx, "bias": layout.bias_form(b, dx)}
    mode = _GRADIENT_FROM_INPUT if needs_input(spec) else _GRADIENT_FROM_OUTPUT
    launch = _launch(kernels, spec, mode, dx, inputs, inputs["bias"])
    return layout.converting(launch.run, (dy, kept, b), list(inputs.values()))


def gradients_by_channel(
    kernels: Kernels, spec: Spec, bias_dtype: torch.dtype, dy: Description, kept: Operand
) -> Run:
    """The gradients of x and of the bias in one launch, whose blocks each take a whole channel."""
    dx = layout.dense_form(kept or dy)
    inputs = {"x": dx, "kept": kept and dx}
    db = dx.new([dx.shape[spec.dim]], bias_dtype)
    launch = _launch(kernels, spec, _GRADIENT_FROM_OUTPUT, dx, inputs, db, sums=db)
    return layout.converting(launch.run, (dy, kept), list(inputs.values()))


def gradients_by_partial_sums(
    kernels: Kernels,
    spec: Spec,
    bias_dtype: torch.dtype,
    dy: Description,
    kept: Operand,
    otherwise: Run,
) -> Run:
    """The same from one pass that also leaves partial sums. `otherwise` runs where none can."""
    dx = layout.dense_form(kept or dy)
    inputs = {"x": dx, "kept": kept and dx}
    db = dx.new([dx.shape[spec.dim]])
    count = _launch(kernels, spec, _GRADIENT_FROM_OUTPUT, dx, inputs, db).ask("sum_count")
    if not count:
        return otherwise
    partial = dx.new([*db.shape, count], layout.COMPUTE_DTYPES[dx.dtype])
    launch = _launch(kernels, spec, _GRADIENT_FROM_OUTPUT, dx, inputs, db, sums=partial).run

    converting = layout.converting(launch, (dy, kept), list(inputs.values()))

    def run(dy: Tensor, kept: Optional[Tensor]) -> Tuple[Tensor, Tensor]:
        if dy.data_ptr() % _VECTOR_BYTES or (kept is not None and kept.data_ptr() % _VECTOR_BYTES):
            return otherwise(dy, kept)  # type: ignore[no-any-return]
        dx, sums = converting(dy, kept)
        return dx, sums.sum(1).to(bias_dtype)

    return run


def _launch(
    kernels: Kernels,
    spec: Spec,
    mode: int,
    y: Description,
    inputs: Slots,
    bias: Operand,
    sums: Operand = None,
) -> Launch:
    """All images among `inputs` are laid out as y. `bias` may also describe the bias's gradient."""
    channels = bias.numel() if bias else 1
    return Launch(
        kernels,
        "bias_act",
        y.dtype,
        inputs,
        outputs={"y": y, "sums": sums},
        constants={
            **{name: 0 for name in ("kept", "bias") if name not in inputs},
            "count": y.numel(),
            "channels": channels or 1,
            "step": y.stride(spec.dim) if channels > 1 else y.numel(),
            "activation": as_options(spec),
            "mode": mode,
            "sums_are_whole": sums is not None and sums.dim() == 1,
            "bias_is_wide": bias is not None and bias.dtype is not y.dtype,
        },
    )
