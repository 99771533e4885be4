"""Memory formats and dtypes, as the kernels want them and as results have them."""

from typing import Optional, Sequence, Tuple, Union

import torch
from torch import Tensor

from ..native.descriptions import Description
from . import torch_internals
from .plans import Result, Run

# Beyond this a size in bytes overflows, and old releases of torch then allocate too little.
MAX_ELEMENTS = 2**59

COMPUTE_DTYPES = {
    torch.float16: torch.float32,
    torch.bfloat16: torch.float32,
    torch.float32: torch.float32,
    torch.float64: torch.float64,
}


def memory_format(x: Union[Tensor, Description]) -> torch.memory_format:
    """The format of an operator's result for this input."""
    if x.dim() != 4:
        return torch.contiguous_format
    # This spares torch 2.14's compiler a stride, on which it can crash.
    if torch_internals.is_compiling() and x.is_contiguous() and x.shape[2] * x.shape[3] != 1:
        return torch.contiguous_format
    if x.stride(1) != 1:
        return torch.contiguous_format
    # With one pixel both formats are the same memory, and the last stride breaks the tie.
    is_planar = x.stride(3) == 1 and x.is_contiguous()
    return torch.contiguous_format if is_planar else torch.channels_last


def dense(x: Tensor) -> Tensor:
    return x if x.is_contiguous() else x.contiguous(memory_format=memory_format(x))


def dense_form(x: Description) -> Description:
    """The description of `dense(x)`."""
    if x.is_contiguous() or x.is_contiguous(memory_format(x)):
        return x
    return x.new(x.shape, memory_format=memory_format(x))


def _images_shape(x: Union[Tensor, Description], height: int, width: int) -> Tuple[int, ...]:
    batch, channels, _, _ = x.shape
    count = batch * channels * height * width
    if type(count) is int and count > MAX_ELEMENTS:
        raise ValueError(f"the result is too large: shape {[batch, channels, height, width]}")
    return batch, channels, height, width


def images_form(x: Description, height: int, width: int) -> Description:
    """The description of x's images, resampled to this size."""
    return x.new(_images_shape(x, height, width), memory_format=memory_format(x))


def empty_images(x: Tensor, height: int, width: int) -> Tensor:
    """The same as a tensor, whose sizes may be symbols."""
    shape = _images_shape(x, height, width)
    return torch.empty(shape, dtype=x.dtype, device=x.device, memory_format=memory_format(x))


def wide_form(tensor: Optional[Description], x: Description) -> Optional[Description]:
    """A filter or the like as the kernels read it: contiguous, in x's compute dtype."""
    return tensor and tensor.new(tensor.shape, COMPUTE_DTYPES[x.dtype])


def bias_form(b: Optional[Description], x: Description) -> Optional[Description]:
    """The kernels also read a bias in x's own dtype. Any other is never rounded to that."""
    return b.new(b.shape) if b and b.dtype is x.dtype else wide_form(b, x)


def converting(
    run: Run,
    given: Sequence[Optional[Description]],
    wanted: Sequence[Optional[Description]],
) -> Run:
    """`run`, which needs the `wanted` tensors, as a function of the `given` ones.

    It copies those that differ in dtype or in the order of their elements.
    """
    copies = [
        (position, form)
        for position, (tensor, form) in enumerate(zip(given, wanted))
        if tensor and form and not (tensor.dtype is form.dtype and tensor.has_order_of(form))
    ]

    def convert_and_run(*tensors: Tensor) -> Result:
        converted = list(tensors)
        for position, (shape, strides, dtype, device) in copies:
            empty = torch.empty_strided(shape, strides, dtype=dtype, device=device)
            converted[position] = empty.copy_(tensors[position])
        return run(*converted)

    return convert_and_run if copies else run


def with_bias(x: Tensor, b: Optional[Tensor], dim: int) -> Tensor:
    """x plus a bias along an axis, for a reference. A bias is never rounded to 16 bits."""
    t = for_reference(x)
    if b is None:
        return t
    if b.dtype != t.dtype:
        t = t.to(COMPUTE_DTYPES[t.dtype])
    return t + b.to(t.dtype).reshape([-1 if axis == dim else 1 for axis in range(x.dim())])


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
