"""filtered_lrelu: StyleGAN3's leaky ReLU, applied at a higher resolution to avoid aliasing."""

import math
from typing import Any, Callable, NamedTuple, Optional, Tuple

import torch
from torch import Tensor

from ..native import calls
from . import arguments, layout, signs, upfirdn2d
from .arguments import Padding
from .bias_act import sum_to_bias
from .gate import Operator, Primitive

Operand = Optional[Tensor]
_SQRT2 = math.sqrt(2)


class Spec(NamedTuple):
    up: int
    down: int
    pad_x0: int
    pad_x1: int
    pad_y0: int
    pad_y1: int
    flip: bool
    gain: float
    slope: float
    clamp: float  # infinity for none
    sign_x: int  # where sample (0, 0) lies in the sign record that REPLAY reads
    sign_y: int


def filtered_lrelu(
    x: Tensor,
    fu: Optional[Tensor] = None,
    fd: Optional[Tensor] = None,
    b: Optional[Tensor] = None,
    up: int = 1,
    down: int = 1,
    padding: Padding = 0,
    gain: float = _SQRT2,
    slope: float = 0.2,
    clamp: Optional[float] = None,
    flip_filter: bool = False,
    impl: str = "cuda",
) -> Tensor:
    """Add a bias, upsample, apply a leaky ReLU and downsample. Differentiable to any order.

    With ku and kd taps, an axis of n samples gives
    `(n * up + pad0 + pad1 - ku - kd + 1) // down + 1` samples.

    x            [N, C, H, W]; float16, bfloat16, float32 or float64
    fu, fd       the filters for up- and downsampling, as for `upfirdn2d`
    b            None, or shape [C]; added before the padding
    up, down     integer factors
    padding      an int, [x, y] or [x0, x1, y0, y1], in upsampled samples; negative values crop
    gain, slope  the activation is `gain * v` from zero up and `gain * slope * v` below
    clamp        limits the activation to [-clamp, clamp]; no gradient passes where it does
    flip_filter  False for convolution, True for correlation
    impl         'cuda' for the native kernels, on the CPU too; 'ref' for plain PyTorch
    """
    options = up, down, padding, gain, slope, clamp, flip_filter, impl
    result = _OPERATOR.call((x, fu, fd, b), options)
    y: Tensor = result[0] if type(result) is tuple else result
    return y


def _parse(
    x: Tensor, fu: Operand, fd: Operand, b: Operand, *options: Any
) -> Tuple[Optional[Primitive], Spec]:
    up, down, padding, gain, slope, clamp, flip_filter, impl = options
    _, _, height, width = arguments.check_images(x)
    up_x, up_y = arguments.filter_size("fu", fu, x)
    down_x, down_y = arguments.filter_size("fd", fd, x)
    if b is not None:
        arguments.check_bias(b, x, 1)
    up, down = arguments.factor("up", up), arguments.factor("down", down)
    x0, x1, y0, y1 = arguments.paddings(padding)
    arguments.check_extent("width", width, up, x0, x1, up_x + down_x - 1)
    arguments.check_extent("height", height, up, y0, y1, up_y + down_y - 1)
    scalars = arguments.real("gain", gain), arguments.real("slope", slope), arguments.limit(clamp)
    spec = Spec(up, down, x0, x1, y0, y1, bool(flip_filter), *scalars, 0, 0)
    if arguments.uses_reference(impl):
        return None, spec
    needs_record = torch.is_grad_enabled() and (
        x.requires_grad or (b is not None and b.requires_grad)
    )
    return RECORD if needs_record else FORWARD, spec


def _in_steps(
    resample: Callable[..., Tensor],
    activate: Callable[[Tensor], Tensor],
    spec: Spec,
    x: Tensor,
    fu: Operand,
    fd: Operand,
    b: Operand,
) -> Tensor:
    v = layout.for_reference(x)
    if b is not None:
        v = v + b.to(v.dtype)[:, None, None]
    up, down = spec.up, spec.down
    v = resample(upfirdn2d.Spec(up, up, 1, 1, *spec[2:7], float(up * up)), v, fu)
    v = resample(upfirdn2d.Spec(1, 1, down, down, 0, 0, 0, 0, spec.flip, 1.0), activate(v), fd)
    return layout.as_result(v, x)


def _reference(spec: Spec, x: Tensor, fu: Operand, fd: Operand, b: Operand) -> Tensor:
    def activate(v: Tensor) -> Tensor:
        return signs.activate(v, spec.gain, spec.slope, spec.clamp)

    return _in_steps(upfirdn2d.reference, activate, spec, x, fu, fd, b)


def _record_in_steps(
    resample: Callable[..., Tensor], spec: Spec, x: Tensor, fu: Operand, fd: Operand, b: Operand
) -> Tuple[Tensor, Tensor]:
    _, (height, width) = _sizes(spec, x, fu, fd)
    records = []

    def activate(v: Tensor) -> Tensor:
        records.append(signs.write(v[:, :, :height, :width], spec.gain, spec.slope, spec.clamp))
        return signs.activate(v, spec.gain, spec.slope, spec.clamp)

    return _in_steps(resample, activate, spec, x, fu, fd, b), records[0]


def _replay_in_steps(
    resample: Callable[..., Tensor], spec: Spec, x: Tensor, fu: Operand, fd: Operand, record: Tensor
) -> Tensor:
    def activate(v: Tensor) -> Tensor:
        return signs.replay(v, record, (spec.sign_x, spec.sign_y), spec.gain, spec.slope)

    return _in_steps(resample, activate, spec, x, fu, fd, None)


def _sizes(spec: Spec, x: Tensor, fu: Operand, fd: Operand) -> Tuple[Tuple[int, int], ...]:
    """Height and width of the result, and of the upsampled samples that it depends on."""
    up, down, x0, x1, y0, y1 = spec[:6]
    _, _, height, width = x.shape
    (up_x, up_y), (down_x, down_y) = upfirdn2d.taps(fu), upfirdn2d.taps(fd)
    last_y = (height * up + y0 + y1 - up_y - down_y + 1) // down
    last_x = (width * up + x0 + x1 - up_x - down_x + 1) // down
    return (last_y + 1, last_x + 1), (last_y * down + down_y, last_x * down + down_x)


def _allocate(spec: Spec, x: Tensor, fu: Operand, fd: Operand, _: Operand) -> Tensor:
    return layout.empty_images(x, *_sizes(spec, x, fu, fd)[0])


def _allocate_with_record(
    spec: Spec, x: Tensor, fu: Operand, fd: Operand, _: Operand
) -> Tuple[Tensor, Tensor]:
    result, upsampled = _sizes(spec, x, fu, fd)
    return layout.empty_images(x, *result), signs.allocate(x, *upsampled)


def _launch(
    device: int,
    spec: Spec,
    x: Tensor,
    fu: Operand,
    fd: Operand,
    b: Operand,
    y: Tensor,
    record: Operand,
    sign_mode: int,
) -> bool:
    up, down, x0, _, y0, _, flip, gain, slope, clamp, sign_x, sign_y = spec
    wide = layout.COMPUTE_DTYPES[x.dtype]
    fu, fd, b = layout.packed(fu, wide), layout.packed(fd, wide), layout.packed(b, x.dtype)
    # fmt: off
    return calls.filtered_lrelu(
        device, x, fu, fd, b, record, y,
        up, down, x0, y0, flip, gain, slope, clamp, sign_mode, sign_x, sign_y,
    )
    # fmt: on


def _unfused(spec: upfirdn2d.Spec, v: Tensor, f: Operand) -> Tensor:
    """One step for filters too large for a GPU's shared memory, in the kernels' precision."""
    y: Tensor = upfirdn2d.RESAMPLE.evaluate(spec, v.to(layout.COMPUTE_DTYPES[v.dtype]), f)
    return y


def _forward(device: int, spec: Spec, x: Tensor, fu: Operand, fd: Operand, b: Operand) -> Tensor:
    y = _allocate(spec, x, fu, fd, b)
    if _launch(device, spec, x, fu, fd, b, y, None, calls.NO_SIGNS):
        return y
    return _record_in_steps(_unfused, spec, x, fu, fd, b)[0]


def _record(
    device: int, spec: Spec, x: Tensor, fu: Operand, fd: Operand, b: Operand
) -> Tuple[Tensor, Tensor]:
    y, record = _allocate_with_record(spec, x, fu, fd, b)
    if _launch(device, spec, x, fu, fd, b, y, record, calls.WRITE_SIGNS):
        return y, record
    return _record_in_steps(_unfused, spec, x, fu, fd, b)


def _replay(device: int, spec: Spec, x: Tensor, fu: Operand, fd: Operand, record: Tensor) -> Tensor:
    y = _allocate(spec, x, fu, fd, None)
    if _launch(device, spec, x, fu, fd, None, y, record.contiguous(), calls.READ_SIGNS):
        return y
    return _replay_in_steps(_unfused, spec, x, fu, fd, record)


def _save(ctx: Any, x: Tensor, fu: Operand, fd: Operand, record: Tensor) -> None:
    ctx.input_shape = x.shape
    ctx.save_for_backward(fu, fd, record)


def _save_recorded(
    ctx: Any, result: Any, spec: Spec, x: Tensor, fu: Operand, fd: Operand, b: Operand
) -> None:
    _save(ctx, x, fu, fd, result[1])
    ctx.bias_dtype = None if b is None else b.dtype
    if hasattr(ctx, "set_materialize_grads"):  # or backward is handed a record's worth of zeros
        ctx.set_materialize_grads(False)


def _backward(ctx: Any, dy: Operand, _record_gradient: Operand = None) -> Tuple[Operand, ...]:
    """The same operator with the two resamplings exchanged, and the record as its activation."""
    if dy is None:
        return None, None, None, None
    up, down, x0, _, y0, _, flip, gain, slope, _, sign_x, sign_y = ctx.spec
    fu, fd, record = ctx.saved_tensors
    (up_x, up_y), (down_x, down_y) = upfirdn2d.taps(fu), upfirdn2d.taps(fd)
    _, _, height, width = ctx.input_shape
    _, _, out_height, out_width = dy.shape
    spec = Spec(
        up=down,
        down=up,
        pad_x0=up_x + down_x - 2 - x0,
        pad_x1=width * up - out_width * down + x0 - up + 1,
        pad_y0=up_y + down_y - 2 - y0,
        pad_y1=height * up - out_height * down + y0 - up + 1,
        flip=not flip,
        gain=gain * up**2 / down**2,
        slope=slope,
        clamp=math.inf,
        sign_x=sign_x - (up_x - 1) + x0,
        sign_y=sign_y - (up_y - 1) + y0,
    )
    dx = REPLAY(spec, dy, fd, fu, record)
    db = sum_to_bias(dx, [0, 2, 3], ctx.bias_dtype) if ctx.needs_input_grad[3] else None
    return dx, None, None, db


def _save_inputs(ctx: Any, y: Tensor, spec: Spec, *tensors: Any) -> None:
    _save_recorded(ctx, RECORD.registered(spec, *tensors), spec, *tensors)


# Without a record. An exported program may be differentiated after all, and then makes one.
FORWARD = Primitive(
    name="filtered_lrelu",
    operator="filtered_lrelu",
    schema="(Tensor x, Tensor? fu, Tensor? fd, Tensor? b, {}) -> Tensor",
    spec=Spec,
    kernel=_forward,
    reference=_reference,
    allocate=_allocate,
    save=_save_inputs,
    backward=_backward,
    constants=(1, 2),
)

# Also returns the sign record.
RECORD: Primitive = Primitive(
    name="filtered_lrelu_record",
    operator="filtered_lrelu",
    schema="(Tensor x, Tensor? fu, Tensor? fd, Tensor? b, {}) -> (Tensor, Tensor)",
    spec=Spec,
    kernel=_record,
    reference=lambda *operands: _record_in_steps(upfirdn2d.reference, *operands),
    allocate=_allocate_with_record,
    save=_save_recorded,
    backward=_backward,
    constants=(1, 2),
)

# Takes its activation from a sign record, so it is linear in x: every derivative is one of these.
REPLAY: Primitive = Primitive(
    name="filtered_lrelu_replay",
    operator="filtered_lrelu",
    schema="(Tensor x, Tensor? fu, Tensor? fd, Tensor record, {}) -> Tensor",
    spec=Spec,
    kernel=_replay,
    reference=lambda *operands: _replay_in_steps(upfirdn2d.reference, *operands),
    allocate=_allocate,
    save=lambda ctx, y, spec, *tensors: _save(ctx, *tensors),
    backward=_backward,
    constants=(1, 2),
)
_OPERATOR = Operator(_parse, _reference)
