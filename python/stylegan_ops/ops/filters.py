"""Making filters, and the three uses of upfirdn2d that keep an image centred."""

from typing import Any, Optional, Tuple, Union

import torch
from torch import Tensor

from . import arguments, routing, upfirdn2d
from .arguments import Padding, Scaling
from .checker import Checker
from .upfirdn2d.branch import branch

SEPARABLE_FROM_TAPS = 8
_CPU = torch.device("cpu")


def setup_filter(
    f: Any,
    device: Union[torch.device, str] = _CPU,
    normalize: bool = True,
    flip_filter: bool = False,
    gain: float = 1,
    separable: Optional[bool] = None,
) -> Tensor:
    """Make a float32 filter from a number, list, array or tensor of rank 0 to 2; None counts as 1.

    normalize    divide by the sum, so that constant images stay constant
    flip_filter  reverse every axis
    gain         scale the filter's effect
    separable    keep rank 1 rather than take the outer product; by default from 8 taps
    """
    gain = arguments.real("gain", gain)
    try:
        taps = torch.as_tensor(1 if f is None else f, dtype=torch.float32)
    except (TypeError, ValueError, RuntimeError) as error:
        raise TypeError(f"f must be a number, list, array or tensor, got {f!r:.60}") from error
    if taps.dim() > 2 or taps.numel() == 0:
        raise ValueError(f"f must have rank 0 to 2 and some taps, got shape {list(taps.shape)}")
    if taps.dim() == 0:
        taps = taps[None]
    if separable is None:
        separable = taps.dim() == 1 and taps.numel() >= SEPARABLE_FROM_TAPS
    if separable and taps.dim() == 2:
        raise ValueError(f"separable=True needs f of rank 1, got shape {list(taps.shape)}")
    if separable and gain < 0:
        raise ValueError(f"gain can't be negative for a separable filter, got {gain}")
    if taps.dim() == 1 and not separable:
        taps = taps[:, None] * taps[None, :]
    if normalize:
        total = taps.sum()
        if routing.is_plain([total]) and total == 0:
            raise ValueError(f"f sums to 0, so it needs normalize=False; got {f!r:.60}")
        taps = taps / total
    if flip_filter:
        taps = taps.flip(list(range(taps.dim())))
    scale: float = gain ** (taps.dim() / 2)
    return (taps * scale).to(device)


def upsampling_padding(taps: int, up: int) -> Tuple[int, int]:
    return (taps + up - 1) // 2, (taps - up) // 2


def downsampling_padding(taps: int, down: int) -> Tuple[int, int]:
    return (taps - down + 1) // 2, (taps - down) // 2


def filter2d(
    x: Tensor,
    f: Optional[Tensor],
    padding: Padding = 0,
    flip_filter: bool = False,
    gain: float = 1,
    impl: str = "cuda",
) -> Tensor:
    """Filter x. With no padding the size is kept. Arguments are as for `upfirdn2d`."""
    return downsample2d(x, f, 1, padding, flip_filter, gain, impl)


def upsample2d(
    x: Tensor,
    f: Optional[Tensor],
    up: Scaling = 2,
    padding: Padding = 0,
    flip_filter: bool = False,
    gain: float = 1,
    impl: str = "cuda",
) -> Tensor:
    """Enlarge x `up` times, keeping its brightness. Arguments are as for `upfirdn2d`."""
    y: Tensor = _UPSAMPLE.call((x, f), (up, padding, flip_filter, gain, impl))
    return y


def downsample2d(
    x: Tensor,
    f: Optional[Tensor],
    down: Scaling = 2,
    padding: Padding = 0,
    flip_filter: bool = False,
    gain: float = 1,
    impl: str = "cuda",
) -> Tensor:
    """Shrink x `down` times. Arguments are as for `upfirdn2d`."""
    y: Tensor = _DOWNSAMPLE.call((x, f), (down, padding, flip_filter, gain, impl))
    return y


def downsample2d_on_branch(
    x: Tensor, f: Optional[Tensor], down: Scaling, padding: Padding
) -> Tuple[Tensor, Tensor]:
    """The two results of `branch`, for `downsample2d`."""
    return branch(_parse_downsample(x, f, down, padding, False, 1, "cuda")[1], x, f)


def _parse_upsample(
    x: Tensor,
    f: Optional[Tensor],
    up: Scaling,
    padding: Padding,
    flip: bool,
    gain: float,
    impl: str,
) -> upfirdn2d.Parsed:
    arguments.check_images(x)
    taps_x, taps_y = arguments.filter_size("f", f, x)
    up_x, up_y = arguments.factors("up", up)
    pads = widen(padding, upsampling_padding(taps_x, up_x), upsampling_padding(taps_y, up_y))
    gain = arguments.real("gain", gain) * up_x * up_y
    return upfirdn2d.parse(x, f, up, 1, pads, flip, gain, impl)


def _parse_downsample(
    x: Tensor, f: Optional[Tensor], down: Scaling, padding: Padding, *others: Any
) -> upfirdn2d.Parsed:
    arguments.check_images(x)
    taps_x, taps_y = arguments.filter_size("f", f, x)
    down_x, down_y = arguments.factors("down", down)
    along_x, along_y = downsampling_padding(taps_x, down_x), downsampling_padding(taps_y, down_y)
    return upfirdn2d.parse(x, f, 1, down, widen(padding, along_x, along_y), *others)


_UPSAMPLE = Checker(upsample2d, _parse_upsample, upfirdn2d.reference)
_DOWNSAMPLE = Checker(downsample2d, _parse_downsample, upfirdn2d.reference)


def widen(
    padding: Padding, along_x: Tuple[int, int], along_y: Tuple[int, int]
) -> Tuple[int, int, int, int]:
    x0, x1, y0, y1 = arguments.paddings(padding)
    return x0 + along_x[0], x1 + along_x[1], y0 + along_y[0], y1 + along_y[1]
