"""What the `conv2d_gradfix` modules share: ours, and those that the drop-in mends."""

import contextlib
from typing import Any, Dict, Iterator

from ..ops import convolution
from ..ops.convolution import conv2d, conv_transpose2d

__all__ = ["conv2d", "conv_transpose2d", "flag_weight_gradients", "follow_repository"]


@contextlib.contextmanager
def flag_weight_gradients(variables: Dict[str, Any], disable: bool) -> Iterator[None]:
    """Set `weight_gradients_disabled` among a module's variables for a while."""
    earlier = variables["weight_gradients_disabled"]
    variables["weight_gradients_disabled"] = True if disable else earlier
    try:
        yield
    finally:
        variables["weight_gradients_disabled"] = earlier


def follow_repository(variables: Dict[str, Any]) -> None:
    """Let a repository's own `no_weight_gradients` save work, given its module's variables.

    Where autograd tells which gradients a pass uses, that work is saved anyway. The switch could
    then only change a result, since the repository itself ignores it on such a torch.
    """
    if not convolution.CAN_ASK_AUTOGRAD:
        convolution.obey_switch(variables)
