"""conv2d_resample: a convolution between upsampling and downsampling, in the cheapest order."""

from types import ModuleType
from typing import Optional, Tuple

from torch import Tensor

from . import arguments, convolution, filters, symbolic, torch_internals
from .arguments import Padding, Scaling
from .upfirdn2d import upfirdn2d


def conv2d_resample(
    x: Tensor,
    w: Tensor,
    f: Optional[Tensor] = None,
    up: int = 1,
    down: int = 1,
    padding: Padding = 0,
    groups: int = 1,
    flip_weight: bool = True,
    flip_filter: bool = False,
) -> Tensor:
    """Upsample x, convolve it with w and downsample it. Differentiable to any order.

    An axis of n samples and a weight of k gives `(n * up + pad0 + pad1 - k + 1) // down` samples.

    x            [N, C, H, W]; float16, bfloat16, float32 or float64
    w            [out channels, C / groups, height, width], in x's dtype
    f            the resampling filter, as for `upfirdn2d`; unused when up and down are 1
    up, down     integer factors
    padding      an int, [x, y] or [x0, x1, y0, y1], in upsampled samples; negative values crop
    flip_weight  True for correlation, as in `torch.nn.functional.conv2d`; False for convolution
    flip_filter  False for convolution, True for correlation
    """
    options = up, down, padding, groups, flip_weight, flip_filter
    if type(x) is not Tensor or not isinstance(w, Tensor):
        node: Optional[Tensor] = symbolic.node_for(conv2d_resample, x, w, f, *options)
        if node is not None:
            return node
    return apply(convolution, x, w, f, *options)


def apply(
    convolutions: ModuleType,
    x: Tensor,
    w: Tensor,
    f: Optional[Tensor],
    up: int,
    down: int,
    padding: Padding,
    groups: int,
    flip_weight: bool,
    flip_filter: bool,
    impl: str = "cuda",
) -> Tensor:
    """`conv2d_resample` with the `conv2d` and `conv_transpose2d` of `convolutions`."""
    _, channels, height, width = arguments.check_images(x)
    groups = arguments.factor("groups", groups)
    kernel_y, kernel_x = _kernel_size(w, x, channels, groups)
    taps_x, taps_y = arguments.filter_size("f", f, x)
    up, down = arguments.factor("up", up), arguments.factor("down", down)
    pads = arguments.paddings(padding)
    arguments.check_extent("width", width, up, *pads[:2], kernel_x + down - 1)
    arguments.check_extent("height", height, up, *pads[2:], kernel_y + down - 1)
    for factor, centring in (up, filters.upsampling_padding), (down, filters.downsampling_padding):
        if factor > 1:
            pads = filters.widen(pads, centring(int(taps_x), factor), centring(int(taps_y), factor))
    x0, x1, y0, y1 = pads
    is_pointwise = kernel_x == kernel_y == 1

    def convolve(x: Tensor, **options: Scaling) -> Tensor:
        weight = w if flip_weight or is_pointwise else w.flip([2, 3])
        y: Tensor = convolutions.conv2d(x, weight, groups=groups, **options)
        return y

    if up == 1:
        if down > 1 and is_pointwise:
            return convolve(upfirdn2d(x, f, 1, down, pads, flip_filter, 1, impl))
        if down > 1:
            return convolve(upfirdn2d(x, f, 1, 1, pads, flip_filter, 1, impl), stride=down)
        if x0 == x1 >= 0 and y0 == y1 >= 0:
            return convolve(x, padding=[y0, x0])
        return convolve(upfirdn2d(x, None, padding=pads, impl=impl))

    if is_pointwise:
        x = upfirdn2d(convolve(x), f, up, 1, pads, flip_filter, up * up, impl)
    else:
        # A transposed convolution inserts the zeros without multiplying by them. It is a true
        # convolution, and has already padded by kernel - 1 before and by kernel - up after.
        weight = _transposed(w.flip([2, 3]) if flip_weight else w, groups)
        x = convolutions.conv_transpose2d(x, weight, stride=up, groups=groups)
        pads = x0 - kernel_x + 1, x1 - kernel_x + up, y0 - kernel_y + 1, y1 - kernel_y + up
        x = upfirdn2d(x, f, 1, 1, pads, flip_filter, up * up, impl)
    return x if down == 1 else upfirdn2d(x, f, 1, down, 0, flip_filter, 1, impl)


def _kernel_size(w: Tensor, x: Tensor, channels: int, groups: int) -> Tuple[int, int]:
    """Check w and return its height and width."""
    arguments.check_tensor("w", w, x)
    shape = arguments.shape_of(w)
    if len(shape) != 4 or shape[1] * groups != channels or shape[0] % groups or 0 in shape:
        raise ValueError(
            f"w must have shape [a multiple of groups, C / groups, height, width] for "
            f"groups={groups} and x's C={channels}, got {list(shape)}"
        )
    if w.dtype != x.dtype and not torch_internals.is_autocast_on(x):
        raise TypeError(f"w must have x's dtype {x.dtype}, got {w.dtype}; use w.to(x.dtype)")
    return int(shape[2]), int(shape[3])


def _transposed(w: Tensor, groups: int) -> Tensor:
    """[out, in / groups, h, w] as [in, out / groups, h, w]."""
    if groups == 1:
        return w.transpose(0, 1)
    _, inputs, height, width = w.shape
    grouped = w.reshape(groups, -1, inputs, height, width).transpose(1, 2)
    return grouped.reshape(groups * inputs, -1, height, width)
