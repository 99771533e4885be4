"""filtered_lrelu: StyleGAN3's leaky ReLU, applied at a higher resolution to avoid aliasing."""

import math
from typing import Any, Optional, Tuple

import torch
from torch import Tensor

from .. import arguments
from ..arguments import Padding
from ..checker import Checker
from ..primitive import Primitive
from . import reference
from .primitives import FORWARD, WRITE_SIGNS
from .spec import Spec

Operand = Optional[Tensor]
_SQRT2 = math.sqrt(2)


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
    result = _CHECKER.call((x, fu, fd, b), options)
    y: Tensor = result[0] if type(result) is tuple else result
    return y


def parse(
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
    needs_signs = torch.is_grad_enabled() and (
        x.requires_grad or (b is not None and b.requires_grad)
    )
    return WRITE_SIGNS if needs_signs else FORWARD, spec


_CHECKER = Checker(filtered_lrelu, parse, reference.forward)
