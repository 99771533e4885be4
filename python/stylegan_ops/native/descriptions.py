"""Tensors without their values: all that preparing a call may depend on."""

from typing import Dict, NamedTuple, Optional, Sequence, Tuple

import torch
from torch import Tensor

_PLANES, _PIXELS = torch.contiguous_format, torch.channels_last


class Description(NamedTuple):
    """The methods mean what a tensor's do, so one function can lay out either."""

    shape: Tuple[int, ...]
    strides: Tuple[int, ...]
    dtype: torch.dtype
    device: torch.device

    def dim(self) -> int:
        return len(self.shape)

    def stride(self, axis: int) -> int:
        return self.strides[axis]

    def numel(self) -> int:
        count = 1
        for size in self.shape:
            count *= size
        return count

    def is_contiguous(self, memory_format: torch.memory_format = _PLANES) -> bool:
        return self.has_order_of(self.new(self.shape, memory_format=memory_format))

    def has_order_of(self, other: "Description") -> bool:
        """Whether each element has the same offset in both. Their shapes must be equal."""
        axes = zip(self.shape, self.strides, other.strides)
        return 0 in self.shape or all(size == 1 or one == two for size, one, two in axes)

    def new(
        self,
        shape: Sequence[int],
        dtype: Optional[torch.dtype] = None,
        memory_format: torch.memory_format = _PLANES,
    ) -> "Description":
        """A dense tensor on the same device."""
        strides, step = [0] * len(shape), 1
        for axis in (1, 3, 2, 0) if memory_format == _PIXELS else reversed(range(len(shape))):
            strides[axis] = step
            step *= max(shape[axis], 1)
        return Description(tuple(shape), tuple(strides), dtype or self.dtype, self.device)

    def as_images(self) -> Dict[str, int]:
        """The fields of a `Tensor` in csrc/api.h, but for its address."""
        sizes = "batch", "channels", "height", "width"
        strides = "batch_stride", "channel_stride", "row_stride", "column_stride"
        return dict(zip(sizes + strides, self.shape + self.strides))


def description_of(tensor: Optional[Tensor]) -> Optional[Description]:
    if tensor is None:
        return None
    return Description(tuple(tensor.shape), tensor.stride(), tensor.dtype, tensor.device)


def as_filter(f: Optional[Description], flip: bool) -> Dict[str, int]:
    """The fields of a `Filter` in csrc/api.h, but for its address."""
    shape = (1, 1) if f is None else f.shape
    return {"height": shape[0], "width": shape[-1], "is_separable": len(shape) == 1, "flip": flip}
