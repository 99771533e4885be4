"""The convolutions of both `conv2d_gradfix` modules: torch's own, with upstream's signatures."""

import contextlib
from typing import Any, Dict, Iterator, Optional

from torch import Tensor
from torch.nn import functional


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Optional[Tensor] = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor:
    """`torch.nn.functional.conv2d`."""
    return functional.conv2d(input, weight, bias, stride, padding, dilation, groups)


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Optional[Tensor] = None,
    stride: Any = 1,
    padding: Any = 0,
    output_padding: Any = 0,
    groups: int = 1,
    dilation: Any = 1,
) -> Tensor:
    """`torch.nn.functional.conv_transpose2d`."""
    return functional.conv_transpose2d(
        input, weight, bias, stride, padding, output_padding, groups, dilation
    )


@contextlib.contextmanager
def flag_weight_gradients(variables: Dict[str, Any], disable: bool) -> Iterator[None]:
    """Set `weight_gradients_disabled` among a module's variables for a while.

    As upstream from torch 1.11 on, nothing reads it: it only ever saved work that torch now skips.
    """
    earlier = variables["weight_gradients_disabled"]
    variables["weight_gradients_disabled"] = True if disable else earlier
    try:
        yield
    finally:
        variables["weight_gradients_disabled"] = earlier
