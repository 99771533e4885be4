"""Reading a plugin's tensor arguments."""

from typing import Optional

from torch import Tensor

from ...ops import arguments


def present(name: str, value: object) -> Optional[Tensor]:
    """None for an absent tensor, which may have any dtype and device."""
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a tensor, empty if absent, got {type(value).__name__}")
    return None if 0 in value.shape else value


def bias(value: object, x: Tensor, dim: int) -> Optional[Tensor]:
    b = present("the bias", value)
    if b is not None:
        if not 0 <= dim < x.dim():
            raise ValueError(f"the bias lies along axis {dim}, but x has shape {list(x.shape)}")
        arguments.check_bias(b, x, dim)
    return b


def matching(name: str, value: object, x: Tensor) -> Optional[Tensor]:
    """A tensor that goes with x element for element, in x's dtype."""
    other = present(name, value)
    if other is None:
        return None
    arguments.check_tensor(name, other, x)
    if other.shape != x.shape:
        raise ValueError(f"{name} must have shape {list(x.shape)}, got {list(other.shape)}")
    return other.to(x.dtype)
