"""Checks and normalises what users pass. The library trusts whatever gets past this module."""

import math
import numbers
import warnings
from typing import Any, Optional, Sequence, SupportsInt, Tuple, Union

import torch
from torch import Tensor

from ..native.launch import DTYPES

Scaling = Union[int, Sequence[int]]
Padding = Union[int, Sequence[int]]

# Positions along one axis, after upsampling and padding, must fit 32-bit arithmetic with room to
# spare. Element counts and strides have 64 bits.
MAX_EXTENT = 2**29

_INTEGERS = (numbers.Integral, getattr(torch, "SymInt", int))
_REALS = (numbers.Real, getattr(torch, "SymFloat", float), *_INTEGERS)


def is_traced(size: object) -> bool:
    """Under torch.jit.trace sizes are tensors, and every check on one would warn."""
    return type(size) is Tensor


def _untraced(sizes: Sequence[SupportsInt]) -> Tuple[int, ...]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", torch.jit.TracerWarning)  # type: ignore[attr-defined]
        return tuple(int(size) for size in sizes)


def shape_of(tensor: Tensor) -> Tuple[int, ...]:
    """The shape, for checks and for sizes that a trace may keep as constants."""
    shape = tensor.shape
    return _untraced(shape) if shape and is_traced(shape[0]) else shape


def check_tensor(name: str, value: object, like: Optional[Tensor] = None) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a torch.Tensor, got {type(value).__name__} {value!r:.60}")
    if value.dtype not in DTYPES:
        raise TypeError(f"{name} must be float16, bfloat16, float32 or float64, got {value.dtype}")
    if value.layout != torch.strided:
        raise TypeError(f"{name} must be dense, got layout {value.layout}; call .to_dense()")
    if like is not None and value.device != like.device:
        raise ValueError(
            f"{name} is on {value.device} but x is on {like.device}; move it with .to(x.device)"
        )


def check_images(x: Tensor) -> Tuple[int, ...]:
    """Check x and return its shape."""
    check_tensor("x", x)
    shape = shape_of(x)
    if len(shape) != 4 or shape[2] == 0 or shape[3] == 0:
        raise ValueError(f"x must have shape [N, C, H, W] with H, W >= 1, got {list(shape)}")
    return shape


def check_bias(b: Tensor, x: Tensor, dim: int) -> None:
    check_tensor("b", b, x)
    shape, size = shape_of(b), shape_of(x)[dim]
    if shape != (size,):
        raise ValueError(f"b must have shape [{size}], to match axis {dim} of x, got {list(shape)}")


def filter_size(name: str, f: Optional[Tensor], x: Tensor) -> Tuple[int, int]:
    """Check a filter and return its width and height."""
    if f is None:
        return 1, 1
    check_tensor(name, f, x)
    shape = shape_of(f)
    if not 1 <= len(shape) <= 2 or shape[0] == 0 or shape[-1] == 0:
        raise ValueError(f"{name} must be a filter of rank 1 or 2, got shape {list(shape)}")
    return shape[-1], shape[0]


def uses_reference(impl: str) -> bool:
    if impl not in ("cuda", "ref"):
        raise ValueError(f"impl must be 'cuda' or 'ref', got {impl!r}")
    return bool(impl == "ref")


def _unwrapped(value: Any) -> object:
    """The number in a constant array or tensor of rank 0, which torch.compile makes of NumPy's."""
    if isinstance(value, _REALS) or getattr(value, "ndim", None) != 0:
        return value
    return value if isinstance(value, Tensor) and value.requires_grad else value.item()


def integer(name: str, value: object) -> int:
    if type(value) is int:
        return value
    number = _unwrapped(value)
    if isinstance(number, bool) or not isinstance(number, _INTEGERS):
        raise TypeError(f"{name} must be an integer, got {number!r}")
    return int(number)


def real(name: str, value: object) -> float:
    if type(value) is not float:
        number = _unwrapped(value)
        if not isinstance(number, _REALS):
            raise TypeError(f"{name} must be a number, got {number!r}")
        value = float(number)
    if not -math.inf < value < math.inf:
        raise ValueError(f"{name} must be finite, got {value!r}")
    return value + 0.0  # -0.0 would find the plan of 0.0


def limit(clamp: object) -> float:
    """The clamp as a float: infinity for none."""
    if clamp is None:
        return math.inf
    number = _unwrapped(clamp)
    if not isinstance(number, _REALS):
        raise TypeError(f"clamp must be a number or None, got {clamp!r}")
    result = float(number)
    if not result >= 0:
        raise ValueError(f"clamp must be None or at least 0, got {clamp!r}")
    return result + 0.0


def factor(name: str, value: object) -> int:
    result = value if type(value) is int else integer(name, value)
    if not 1 <= result <= MAX_EXTENT:
        raise ValueError(f"{name} must be between 1 and {MAX_EXTENT}, got {value!r}")
    return result


def factors(name: str, value: object) -> Tuple[int, int]:
    """An int or [x, y], as (x, y)."""
    if not isinstance(value, (list, tuple)):
        both = factor(name, value)
        return both, both
    if len(value) != 2:
        raise ValueError(f"{name} must be an int or [x, y], got {value!r}")
    return factor(name, value[0]), factor(name, value[1])


def paddings(value: object) -> Tuple[int, int, int, int]:
    """An int, [x, y] or [x0, x1, y0, y1], as the last."""
    if not isinstance(value, (list, tuple)):
        x0 = x1 = y0 = y1 = value
    elif len(value) == 4:
        x0, x1, y0, y1 = value
    elif len(value) == 2:
        x0 = x1 = value[0]
        y0 = y1 = value[1]
    else:
        raise ValueError(f"padding must be an int, [x, y] or [x0, x1, y0, y1], got {value!r}")
    if type(x0) is type(x1) is type(y0) is type(y1) is int:
        return x0, x1, y0, y1
    name = "padding"
    return integer(name, x0), integer(name, x1), integer(name, y0), integer(name, y1)


def check_extent(axis: str, size: int, up: int, before: int, after: int, taps: int) -> None:
    """Check that `taps` samples fit into one upsampled and padded axis."""
    if size * up + before + after < taps:
        raise ValueError(
            f"padding ({before}, {after}) leaves nothing of x's {axis} {size}: with up={up} there "
            f"are {size * up + before + after} samples, and filtering needs {taps}"
        )
    if size * up + abs(before) + abs(after) > MAX_EXTENT:
        raise ValueError(
            f"x's {axis} {size} is too large with up={up} and padding ({before}, {after}): "
            f"one axis may have at most {MAX_EXTENT} samples"
        )
