"""torch's own convolutions. The two variables may be assigned, and change nothing."""

from typing import ContextManager

from ..convolution import conv2d, conv_transpose2d, flag_weight_gradients

__all__ = ["conv2d", "conv_transpose2d", "no_weight_gradients"]

enabled = False
weight_gradients_disabled = False


def no_weight_gradients(disable: bool = True) -> ContextManager[None]:
    """Mark a gradient call that asks for no weight gradient, unless `disable` is false."""
    return flag_weight_gradients(globals(), disable)
