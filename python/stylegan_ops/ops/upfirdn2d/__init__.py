"""upfirdn2d: insert zeros, pad, filter and keep every n-th sample."""

from typing import Optional, Tuple

from torch import Tensor

from .. import arguments, layout
from ..arguments import Padding, Scaling
from ..autograd import Context
from ..checker import Checker
from ..primitive import Primitive
from ..registration import Op
from . import launches
from .reference import reference
from .spec import Spec, adjoint, result_size, taps

__all__ = ["RESAMPLE", "Parsed", "Spec", "parse", "reference", "taps", "upfirdn2d"]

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
    y: Tensor = _CHECKER.call((x, f), (up, down, padding, flip_filter, gain, impl))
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


def save(ctx: Context, y: object, spec: Spec, x: Tensor, f: Optional[Tensor], *_: Tensor) -> None:
    ctx.input_shape = x.shape
    ctx.save_for_backward(f)


def backward(ctx: Context, dy: Tensor) -> Tuple[Optional[Tensor], ...]:
    (f,) = ctx.saved_tensors
    return RESAMPLE(adjoint(ctx.spec, ctx.input_shape, dy.shape, f), dy, f), None


RESAMPLE: Primitive = Primitive(
    name="upfirdn2d",
    operator="upfirdn2d",
    prepare=launches.prepare,
    reference=reference,
    save=save,
    backward=backward,
    constants=(1,),
    op=Op(
        "(Tensor x, Tensor? f, SymInt up_x, SymInt up_y, SymInt down_x, SymInt down_y, "
        "SymInt pad_x0, SymInt pad_x1, SymInt pad_y0, SymInt pad_y1, "
        "bool flip, float gain) -> Tensor",
        Spec,
        lambda spec, x, f: layout.empty_images(x, *result_size(spec, x.shape, f)),
    ),
)
_CHECKER = Checker(upfirdn2d, parse, reference)
