"""The entry points of NVlabs' `filtered_lrelu_plugin`. Both use the signs of our operator."""

from typing import Optional, Tuple

import torch
from torch import Tensor

from ...ops import arguments, layout
from ...ops.filtered_lrelu import parse, signs
from ...ops.filtered_lrelu.primitives import FORWARD, READ_SIGNS, WRITE_SIGNS
from . import operands


def _given_signs(si: Tensor, x: Tensor) -> Optional[Tensor]:
    codes = operands.present("si", si)
    if codes is not None and (
        (codes.dtype, codes.dim(), codes.device) != (torch.int32, 4, x.device)
        or codes.shape[:2] != x.shape[:2]
    ):
        raise ValueError(
            f"si must be signs that this plugin wrote for images like x, got {codes.dtype} "
            f"of shape {list(codes.shape)} on {codes.device}"
        )
    return codes


def _offsets(sx: int, sy: int) -> Tuple[int, int]:
    offsets = arguments.integer("sx", sx), arguments.integer("sy", sy)
    if max(abs(offsets[0]), abs(offsets[1])) > arguments.MAX_EXTENT:
        raise ValueError(f"sx and sy must lie within {arguments.MAX_EXTENT}, got {offsets}")
    return offsets


def filtered_lrelu(
    x: Tensor,
    fu: Tensor,
    fd: Tensor,
    b: Tensor,
    si: Tensor,
    up: int,
    down: int,
    px0: int,
    px1: int,
    py0: int,
    py1: int,
    sx: int,
    sy: int,
    gain: float,
    slope: float,
    clamp: float,
    flip: bool,
    write_signs: bool,
) -> Tuple[Tensor, Optional[Tensor], int]:
    """The whole operator: the result, the signs if they are asked for, and 0. It never declines."""
    arguments.check_images(x)
    bias, codes = operands.bias(b, x, 1), _given_signs(si, x)
    _, spec = parse(
        x, fu, fd, bias, up, down, (px0, px1, py0, py1), gain, slope, clamp, flip, "cuda"
    )
    if codes is not None:
        sign_x, sign_y = _offsets(sx, sy)
        biased = x if bias is None else layout.with_bias(x, bias, 1).to(x.dtype)
        return (
            READ_SIGNS(spec._replace(sign_x=sign_x, sign_y=sign_y), biased, fu, fd, codes),
            None,
            0,
        )
    if write_signs:
        y, codes = WRITE_SIGNS(spec, x, fu, fd, bias)
        return y, codes, 0
    return FORWARD(spec, x, fu, fd, bias), None, 0


def filtered_lrelu_act_(
    x: Tensor,
    si: Tensor,
    sx: int,
    sy: int,
    gain: float,
    slope: float,
    clamp: float,
    write_signs: bool,
) -> Optional[Tensor]:
    """The activation alone, in place. Wrappers come here for float64 and bfloat16 only."""
    arguments.check_images(x)
    codes = _given_signs(si, x)
    gain, slope = arguments.real("gain", gain), arguments.real("slope", slope)
    clamp = arguments.limit(clamp)
    v = x.to(layout.COMPUTE_DTYPES[x.dtype])
    if codes is not None:
        x.copy_(signs.read(v, codes, _offsets(sx, sy), gain, slope))
        return None
    written = signs.write(v, gain, slope, clamp) if write_signs else None
    x.copy_(signs.activate(v, gain, slope, clamp))
    return written
