"""The functions that a family has replaced, which a trace must treat otherwise.

Both tables go by the identity of the code that a function has now. Its `Redirect` keeps that alive.
"""

from typing import Callable, Dict, List, NamedTuple


class Operator(NamedTuple):
    ours: Callable[..., object]
    applies: Callable[[], bool]


#: A trace follows our version of these, as the original may call a plugin.
OPERATORS: Dict[int, Operator] = {}
#: The function or "Class.method" of each layer. A trace follows its original.
LAYERS: Dict[int, str] = {}

# The hand-written forms of these do nothing that a trace would not do as well.
_SMALL = ("EqualLinear.forward", "EqualConv2d.forward", "FullyConnectedLayer.forward")
_CONVOLUTIONS = ("ModulatedConv2d.forward", "modulated_conv2d")


def has_convolution(layers: List[str]) -> bool:
    """If so, a trace must find it again, or it would lose what the hand-written one gains."""
    return any(each in _CONVOLUTIONS for each in layers)


def may_take_in(layers: List[str]) -> bool:
    """Whether a trace gains from following these. It may fuse one bare convolution with what is
    round it. Beyond that, the hand-written layers are the faster ones."""
    large = [each for each in layers if each not in _SMALL]
    return len(large) <= 1 and all(each in _CONVOLUTIONS for each in large)
