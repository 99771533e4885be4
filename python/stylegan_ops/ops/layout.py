"""Memory formats and dtypes, as the kernels want them and as results have them."""

from typing import Optional

import torch
from torch import Tensor

# Beyond this a size in bytes overflows, and old releases of torch then allocate too little.
MAX_ELEMENTS = 2**59

COMPUTE_DTYPES = {
    torch.float16: torch.float32,
    torch.bfloat16: torch.float32,
    torch.float32: torch.float32,
    torch.float64: torch.float64,
}


def memory_format(x: Tensor) -> torch.memory_format:
    """The format of an operator's result for this input."""
    if x.dim() != 4 or x.stride(1) != 1:
        return torch.contiguous_format
    # With one pixel both formats are the same memory, and the last stride breaks the tie.
    is_planar = x.stride(3) == 1 and x.is_contiguous()
    return torch.contiguous_format if is_planar else torch.channels_last


def dense(x: Tensor) -> Tensor:
    return x if x.is_contiguous() else x.contiguous(memory_format=memory_format(x))


def dense_like(x: Tensor, model: Tensor) -> Tensor:
    """x with the dtype and layout of `model`, which is dense."""
    if x.dtype is model.dtype and (
        x.stride() == model.stride() or (x.is_contiguous() and model.is_contiguous())
    ):
        return x
    return torch.empty_like(model).copy_(x)


def empty_images(x: Tensor, height: int, width: int) -> Tensor:
    batch, channels, _, _ = x.shape
    count = batch * channels * height * width
    if type(count) is int and count > MAX_ELEMENTS:
        raise ValueError(f"the result is too large: shape {[batch, channels, height, width]}")
    if x.stride(1) != 1:
        return x.new_empty((batch, channels, height, width))
    return torch.empty(
        (batch, channels, height, width),
        dtype=x.dtype,
        device=x.device,
        memory_format=memory_format(x),
    )


def packed(tensor: Optional[Tensor], dtype: torch.dtype) -> Optional[Tensor]:
    """A bias or filter, contiguous and in `dtype`."""
    if tensor is None:
        return None
    return (tensor if tensor.dtype is dtype else tensor.to(dtype)).contiguous()


def for_reference(x: Tensor) -> Tensor:
    """x in the dtype that plain PyTorch works in: old releases lack 16-bit CPU kernels."""
    return x.to(COMPUTE_DTYPES[x.dtype]) if x.device.type == "cpu" else x


def as_result(y: Tensor, x: Tensor) -> Tensor:
    """A reference's result, in the dtype and format that the kernels would give for x."""
    y = y.to(x.dtype)
    if memory_format(x) == torch.channels_last:
        # vmap and ONNX know permutations, but not memory formats.
        return y.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)
    return y.contiguous()
