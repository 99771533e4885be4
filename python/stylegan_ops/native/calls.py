"""Packs tensors into the structs of csrc/api.h and calls the library, which checks nothing.

Callers pass checked arguments and allocated results, on a device that `devices.is_ready` passed.
"""

import struct
from typing import Callable, Optional, Tuple

import torch
from torch import Tensor

from .. import switches
from . import library
from .devices import entries

DTYPES = {torch.float16: 0, torch.bfloat16: 1, torch.float32: 2, torch.float64: 3}

# The fields of Target, Tensor and Filter.
_TARGET, _TENSOR, _FILTER = "=4iQ", "Q2q2i4q", "Q4i"
_BIAS_ACT = struct.Struct(_TARGET + "5Q3q3d4i")
_UPFIRDN2D = struct.Struct(_TARGET + 2 * _TENSOR + _FILTER + "d6i")
_FILTERED_LRELU = struct.Struct(_TARGET + 2 * _TENSOR + 2 * _FILTER + "2Q3d10i")

FORWARD, GRADIENT_FROM_OUTPUT, GRADIENT_FROM_INPUT = range(3)
NO_SIGNS, WRITE_SIGNS, READ_SIGNS = range(3)

# Keeps filtered_lrelu off the tensor cores, whose intermediates have 16 bits.
precise = switches.is_on("STYLEGAN_OPS_PRECISE")


def _find_stream_getter() -> Callable[[int], int]:
    raw: Optional[Callable[[int], int]] = getattr(torch._C, "_cuda_getCurrentRawStream", None)
    return raw or (lambda device: int(torch.cuda.current_stream(device).cuda_stream))


current_stream = _find_stream_getter()


def _target(layout: struct.Struct, x: Tensor, device: int) -> Tuple[int, ...]:
    if device < 0:
        return layout.size, DTYPES[x.dtype], device, torch.get_num_threads(), 0
    return layout.size, DTYPES[x.dtype], device, 0, current_stream(device)


def _filter(f: Optional[Tensor], flip: bool) -> Tuple[int, ...]:
    if f is None:
        return 0, 1, 1, False, flip
    shape = f.shape
    return f.data_ptr(), shape[0], shape[-1], len(shape) == 1, flip


def _refusal(operator: str, status: int) -> bool:
    if status == library.DECLINED:
        return False
    raise RuntimeError(f"stylegan_ops.{operator} failed: {library.last_error()}")


def bias_act(
    device: int,
    x: Tensor,
    b: Optional[Tensor],
    kept: Optional[Tensor],
    y: Tensor,
    dim: int,
    act: int,
    alpha: float,
    gain: float,
    clamp: float,
    upstream: bool,
    mode: int,
    channels_to_sum: int = 0,
    whole_sums: Optional[Tensor] = None,
) -> Optional[Tensor]:
    """x, kept and y are dense with equal strides; b is contiguous; all have one dtype.

    With `channels_to_sum`, returns a matrix whose rows add up to y's sum for each channel, or None
    where no kernel can sum in the same pass. With `whole_sums` too, fills that instead.
    """
    channels = channels_to_sum if b is None else b.numel()

    def pack(sums: Optional[Tensor]) -> bytes:
        pointers = [0 if tensor is None else tensor.data_ptr() for tensor in (x, b, kept, y, sums)]
        # fmt: off
        return _BIAS_ACT.pack(
            *_target(_BIAS_ACT, x, device), *pointers,
            x.numel(), channels or 1, x.stride(dim) if channels > 1 else x.numel(),
            alpha, gain, clamp, act, mode, upstream, whole_sums is not None,
        )
        # fmt: on

    sums = whole_sums
    if channels_to_sum and sums is None:
        count = library.load().sgo_bias_act_sum_count(pack(None))
        if count:
            sums = x.new_empty((channels, count), dtype=torch.promote_types(x.dtype, torch.float32))
    status = entries["bias_act"][device](pack(sums))
    if status:
        _refusal("bias_act", status)
    return sums


def upfirdn2d(
    device: int,
    x: Tensor,
    f: Optional[Tensor],
    y: Tensor,
    up_x: int,
    up_y: int,
    down_x: int,
    down_y: int,
    pad_x: int,
    pad_y: int,
    flip: bool,
    gain: float,
) -> bool:
    """f is contiguous, in x's compute dtype. False means: apply it to one axis at a time."""
    # fmt: off
    status = entries["upfirdn2d"][device](_UPFIRDN2D.pack(
        *_target(_UPFIRDN2D, x, device),
        x.data_ptr(), *x.shape, *x.stride(), y.data_ptr(), *y.shape, *y.stride(), *_filter(f, flip),
        gain, up_x, up_y, down_x, down_y, pad_x, pad_y,
    ))
    # fmt: on
    return not status or _refusal("upfirdn2d", status)


def filtered_lrelu(
    device: int,
    x: Tensor,
    fu: Optional[Tensor],
    fd: Optional[Tensor],
    b: Optional[Tensor],
    signs: Optional[Tensor],
    y: Tensor,
    up: int,
    down: int,
    pad_x: int,
    pad_y: int,
    flip: bool,
    gain: float,
    slope: float,
    clamp: float,
    sign_mode: int,
    sign_x: int,
    sign_y: int,
) -> bool:
    """Filters as for upfirdn2d. False means that they are too large for a fused kernel."""
    sign_data, sign_words, sign_rows = (0, 0, 0)
    if signs is not None:
        sign_data, (_, _, sign_words, sign_rows) = signs.data_ptr(), signs.shape
    # fmt: off
    status = entries["filtered_lrelu"][device](_FILTERED_LRELU.pack(
        *_target(_FILTERED_LRELU, x, device),
        x.data_ptr(), *x.shape, *x.stride(), y.data_ptr(), *y.shape, *y.stride(),
        *_filter(fu, flip), *_filter(fd, flip), 0 if b is None else b.data_ptr(), sign_data,
        gain, slope, clamp, up, down, pad_x, pad_y,
        sign_mode, sign_words, sign_rows, sign_x, sign_y, precise,
    ))
    # fmt: on
    return not status or _refusal("filtered_lrelu", status)
