"""The signs of filtered_lrelu in plain PyTorch; csrc/filtered_lrelu/activation.h is the twin.

They are all that backward needs: two bits for each upsampled sample. The tensor is int32 of shape
[N, C, ceil(width / 16), height], and column c has bits 2 * (c % 16) and up of word c // 16.
"""

from typing import Sequence, Tuple

import torch
from torch import Tensor
from torch.nn import functional

NEGATIVE, LIMITED = 1, 2  # limited wins
SAMPLES_PER_WORD = 16


def shape_for(images: Sequence[int], height: int, width: int) -> Tuple[int, ...]:
    """The shape of the signs, for images of the given shape and this many upsampled samples."""
    return images[0], images[1], (width + SAMPLES_PER_WORD - 1) // SAMPLES_PER_WORD, height


def activate(v: Tensor, gain: float, slope: float, clamp: float) -> Tensor:
    """The leaky ReLU with its gain and clamp. Its derivative at 0 is `gain`."""
    y = torch.where(v < 0, v * slope, v) * gain
    if clamp > torch.finfo(y.dtype).max:
        return y
    return torch.where(y.abs() > clamp, y.detach().clamp(-clamp, clamp), y)


def write(v: Tensor, gain: float, slope: float, clamp: float) -> Tensor:
    """The signs: what `activate` does to these samples."""
    v = v.detach()
    is_limited = activate(v, gain, slope, float("inf")).abs() > clamp
    codes = (v < 0).int() * NEGATIVE + is_limited.int() * LIMITED
    codes = functional.pad(codes, [0, -v.shape[3] % SAMPLES_PER_WORD])
    codes = codes.reshape(*v.shape[:3], codes.shape[3] // SAMPLES_PER_WORD, SAMPLES_PER_WORD)
    words = (codes << _shifts(v)).sum(4, dtype=torch.int32)
    return words.transpose(2, 3).contiguous()


def read(v: Tensor, signs: Tensor, offset: Tuple[int, int], gain: float, slope: float) -> Tensor:
    """Scale sample (x, y) by the derivative written at (x, y) + offset; by `gain` outside."""
    codes = (signs.transpose(2, 3)[..., None] >> _shifts(v)).flatten(3)
    (left, top), (height, width) = offset, v.shape[2:]
    right, bottom = left + width - codes.shape[3], top + height - codes.shape[2]
    codes = functional.pad(codes, [max(-left, 0), max(right, 0), max(-top, 0), max(bottom, 0)])
    codes = codes.narrow(2, max(top, 0), height).narrow(3, max(left, 0), width)
    y = torch.where((codes & NEGATIVE) != 0, v * slope, v) * gain
    return torch.where((codes & LIMITED) != 0, torch.zeros_like(y), y)


def _shifts(like: Tensor) -> Tensor:
    return torch.arange(0, 32, 2, dtype=torch.int32, device=like.device)
