"""upfirdn2d: insert zeros, pad, filter and keep every n-th sample."""

from typing import Any, NamedTuple, Optional, Tuple

from torch import Tensor
from torch.nn import functional

from ..native import calls
from . import arguments, layout, torch_internals
from .arguments import Padding, Scaling
from .gate import Operator, Primitive


class Spec(NamedTuple):
    up_x: int
    up_y: int
    down_x: int
    down_y: int
    pad_x0: int
    pad_x1: int
    pad_y0: int
    pad_y1: int
    flip: bool
    gain: float


Parsed = Tuple[Optional[Primitive], Spec]


def upfirdn2d(
    x: Tensor,
    f: Optional[Tensor],
    up: Scaling = 1,
    down: Scaling = 1,
    padding: Padding = 0,
    flip_filter: bool = False,
    gain: float = 1,
    impl: str = "cuda",
) -> Tensor:
    """Upsample, pad, filter and downsample each channel. Differentiable to any order.

    An axis of n samples and k taps gives `(n * up + pad0 + pad1 - k) // down + 1` samples.

    x            [N, C, H, W]; float16, bfloat16, float32 or float64
    f            [height, width]; [taps] for its outer product with itself; None for no filter
    up, down     an int or [x, y]; upsampling inserts zeros, and nothing makes up for them
    padding      an int, [x, y] or [x0, x1, y0, y1], in upsampled samples; negative values crop
    flip_filter  False for convolution, True for correlation
    gain         scales the result
    impl         'cuda' for the native kernels, on the CPU too; 'ref' for plain PyTorch
    """
    y: Tensor = _OPERATOR.call((x, f), (up, down, padding, flip_filter, gain, impl))
    return y


def parse(
    x: Tensor,
    f: Optional[Tensor],
    up: Scaling,
    down: Scaling,
    padding: Padding,
    flip_filter: bool,
    gain: float,
    impl: str,
) -> Parsed:
    _, _, height, width = arguments.check_images(x)
    taps_x, taps_y = arguments.filter_size("f", f, x)
    scales = arguments.factors("up", up) + arguments.factors("down", down)
    spec = Spec(
        *scales, *arguments.paddings(padding), bool(flip_filter), arguments.real("gain", gain)
    )
    arguments.check_extent("width", width, spec.up_x, spec.pad_x0, spec.pad_x1, taps_x)
    arguments.check_extent("height", height, spec.up_y, spec.pad_y0, spec.pad_y1, taps_y)
    return None if arguments.uses_reference(impl) else RESAMPLE, spec


def taps(f: Optional[Tensor]) -> Tuple[int, int]:
    """A checked filter's width and height."""
    if f is None:
        return 1, 1
    shape = arguments.shape_of(f)
    return shape[-1], shape[0]


def reference(spec: Spec, x: Tensor, f: Optional[Tensor]) -> Tensor:
    y = layout.for_reference(x)
    batch, _, height, width = y.shape
    channels = arguments.shape_of(y)[1]
    if spec.up_x > 1 or spec.up_y > 1:
        y = y.reshape(batch, channels, height, 1, width, 1)
        y = functional.pad(y, [0, spec.up_x - 1, 0, 0, 0, spec.up_y - 1])
        y = y.reshape(batch, channels, height * spec.up_y, width * spec.up_x)
    pads = spec.pad_x0, spec.pad_x1, spec.pad_y0, spec.pad_y1
    added = [max(pad, 0) for pad in pads]
    y = functional.pad(y, added)
    if arguments.is_traced(height):  # or the ONNX exporter loses track of every size from here on
        rows, columns = height * spec.up_y + sum(added[2:]), width * spec.up_x + sum(added[:2])
        y = y.reshape(batch, channels, rows, columns)
    left, right, top, bottom = (min(pad, 0) for pad in pads)
    if left or right or top or bottom:  # a batch of gradients can't be sliced whole
        y = y[:, :, -top : bottom or None, -left : right or None]

    if f is None or channels == 0:
        last_x, last_y = (1 - count for count in taps(f))
        if last_x or last_y or spec.down_x > 1 or spec.down_y > 1:
            y = y[:, :, : last_y or None : spec.down_y, : last_x or None : spec.down_x]
        return layout.as_result(y * spec.gain, x)
    f = f.to(layout.COMPUTE_DTYPES[x.dtype])
    if not spec.flip:
        f = f.flip(list(range(f.dim())))
    if f.dim() == 2:
        passes = [(f * spec.gain, (spec.down_y, spec.down_x))]
    else:
        passes = [(f[None, :], (1, spec.down_x)), (f[:, None] * spec.gain, (spec.down_y, 1))]
    groups = int(channels)
    with torch_internals.no_autocast(x):
        for weight, stride in passes:
            weight = weight.to(y.dtype)[None, None].repeat(groups, 1, 1, 1)
            y = functional.conv2d(y, weight, stride=stride, groups=groups)
    return layout.as_result(y, x)


def _allocate(spec: Spec, x: Tensor, f: Optional[Tensor]) -> Tensor:
    up_x, up_y, down_x, down_y, x0, x1, y0, y1, _, _ = spec
    _, _, height, width = x.shape
    taps_x, taps_y = taps(f)
    return layout.empty_images(
        x,
        (height * up_y + y0 + y1 - taps_y) // down_y + 1,
        (width * up_x + x0 + x1 - taps_x) // down_x + 1,
    )


def _kernel(device: int, spec: Spec, x: Tensor, f: Optional[Tensor]) -> Tensor:
    up_x, up_y, down_x, down_y, x0, x1, y0, _, flip, gain = spec
    f = layout.packed(f, layout.COMPUTE_DTYPES[x.dtype])
    y = _allocate(spec, x, f)
    if calls.upfirdn2d(device, x, f, y, up_x, up_y, down_x, down_y, x0, y0, flip, gain):
        return y
    assert f is not None  # only separable filters are declined
    del y
    rows = _kernel(device, Spec(up_x, 1, down_x, 1, x0, x1, 0, 0, flip, 1.0), x, f[None, :])
    y = _allocate(spec, x, f)
    calls.upfirdn2d(device, rows, f[:, None], y, 1, up_y, 1, down_y, 0, y0, flip, gain)
    return y


def _save(ctx: Any, y: Tensor, spec: Spec, x: Tensor, f: Optional[Tensor]) -> None:
    ctx.input_shape = x.shape
    ctx.save_for_backward(f)


def _backward(ctx: Any, dy: Tensor) -> Tuple[Optional[Tensor], ...]:
    up_x, up_y, down_x, down_y, x0, _, y0, _, flip, gain = ctx.spec
    (f,) = ctx.saved_tensors
    taps_x, taps_y = taps(f)
    _, _, height, width = ctx.input_shape
    _, _, out_height, out_width = dy.shape
    x1 = width * up_x - out_width * down_x + x0 - up_x + 1
    y1 = height * up_y - out_height * down_y + y0 - up_y + 1
    x0, y0 = taps_x - 1 - x0, taps_y - 1 - y0
    return RESAMPLE(Spec(down_x, down_y, up_x, up_y, x0, x1, y0, y1, not flip, gain), dy, f), None


RESAMPLE: Primitive = Primitive(
    name="upfirdn2d",
    operator="upfirdn2d",
    schema="(Tensor x, Tensor? f, {}) -> Tensor",
    spec=Spec,
    kernel=_kernel,
    reference=reference,
    allocate=_allocate,
    save=_save,
    backward=_backward,
    constants=(1,),
)
_OPERATOR = Operator(parse, reference)
