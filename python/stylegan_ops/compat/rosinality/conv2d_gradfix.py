"""Convolutions with a fast double backward. `enabled` may be assigned, and changes nothing."""

from typing import ContextManager

from ...ops.convolution import obey_switch
from ..convolution import conv2d, conv_transpose2d, flag_weight_gradients

__all__ = ["conv2d", "conv_transpose2d", "no_weight_gradients"]

enabled = True
weight_gradients_disabled = False
obey_switch(globals())


def no_weight_gradients() -> ContextManager[None]:
    """Skip the convolutions' weight gradients in backward passes."""
    return flag_weight_gradients(globals(), True)
