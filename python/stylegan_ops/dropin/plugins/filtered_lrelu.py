"""The entry points of NVlabs' `filtered_lrelu_plugin`. Both use the record of `ops.signs`."""

from typing import Optional, Tuple

import torch
from torch import Tensor

from ...ops import arguments, layout, signs
from ...ops.filtered_lrelu import FORWARD, RECORD, REPLAY, Spec
from . import operands


def _record(si: Tensor, x: Tensor) -> Optional[Tensor]:
    record = operands.present("si", si)
    if record is not None and (
        (record.dtype, record.dim(), record.device) != (torch.int32, 4, x.device)
        or record.shape[:2] != x.shape[:2]
    ):
        raise ValueError(
            f"si must be a record that this plugin wrote for images like x, got {record.dtype} "
            f"of shape {list(record.shape)} on {record.device}"
        )
    return record


def _scalars(gain: float, slope: float, clamp: float) -> Tuple[float, float, float]:
    return arguments.real("gain", gain), arguments.real("slope", slope), arguments.limit(clamp)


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
    """The whole operator: the result, the record if one is asked for, and 0. It never declines."""
    arguments.check_images(x)
    bias, record = operands.bias(b, x, 1), _record(si, x)
    up, down = arguments.factor("up", up), arguments.factor("down", down)
    pads = arguments.paddings((px0, px1, py0, py1))
    sizes = zip(arguments.filter_size("fu", fu, x), arguments.filter_size("fd", fd, x))
    taps_x, taps_y = (first + second - 1 for first, second in sizes)
    arguments.check_extent("width", x.shape[3], up, pads[0], pads[1], taps_x)
    arguments.check_extent("height", x.shape[2], up, pads[2], pads[3], taps_y)
    offsets = (0, 0) if record is None else _offsets(sx, sy)
    spec = Spec(up, down, *pads, bool(flip), *_scalars(gain, slope, clamp), *offsets)
    if record is not None:
        if bias is not None:
            x = x + bias.to(x.dtype)[:, None, None]
        return REPLAY(spec, x, fu, fd, record), None, 0
    if write_signs:
        y, record = RECORD(spec, x, fu, fd, bias)
        return y, record, 0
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
    record = _record(si, x)
    gain, slope, clamp = _scalars(gain, slope, clamp)
    v = x.to(layout.COMPUTE_DTYPES[x.dtype])
    if record is not None:
        x.copy_(signs.replay(v, record, _offsets(sx, sy), gain, slope))
        return None
    written = signs.write(v, gain, slope, clamp) if write_signs else None
    x.copy_(signs.activate(v, gain, slope, clamp))
    return written
