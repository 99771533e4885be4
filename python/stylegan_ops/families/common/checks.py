"""What a layer's replacement asks of its submodules and operands before it takes its shortcut."""

from typing import Iterable

import torch
from torch import Tensor
from torch.nn import Module

from ...ops import torch_internals as internals
from ...ops.arguments import shape_of
from ...reads.modules import has_hooks
from ...recognition.replacement import Replacement
from .assumptions import runs_as

NUMBERS = (float, int)  # numpy.float64 is a float.

_ORDINARY = frozenset({Tensor, torch.nn.Parameter, type(None)})


def are_ordinary(operands: Iterable[object]) -> bool:
    """False for a subclass of Tensor or a proxy of torch.fx, which sees each call of the original.

    A compiler's own subclasses stand for ordinary tensors.
    """
    return internals.is_compiling() or _ORDINARY.issuperset(map(type, operands))


def only_runs_forward(layer: Module) -> bool:
    """Whether this instance adds nothing to a call of its class's `forward`."""
    return "forward" not in layer.__dict__ and not has_hooks(layer)


def can_skip(layer: Module, meaning: Replacement) -> bool:
    """Whether we know all that a call of this layer would do, and so may do it in its place."""
    return runs_as(type(layer), meaning.name) and only_runs_forward(layer)


def is_planar(weight: Tensor) -> bool:
    """False for a channels-last weight, with which torch's convolution gives that format too."""
    return weight.stride(-1) == 1


def is_one_noise_plane(noise: object, x: Tensor) -> bool:
    """Whether this is one plane of noise for all images of x, or one for each."""
    if not isinstance(noise, Tensor) or noise.device != x.device or not noise.is_floating_point():
        return False
    leading = shape_of(noise)[:-2]
    return leading in ((), (1,), (1, 1)) or leading == (shape_of(x)[0], 1)
