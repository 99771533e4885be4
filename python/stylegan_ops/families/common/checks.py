"""What a layer's replacement asks of its submodules and operands before it takes its shortcut."""

from typing import Callable, Iterable

import torch
from torch import Tensor
from torch.nn import Module

from ...ops import torch_internals as internals
from ...ops.arguments import shape_of
from ...reads.modules import only_runs_forward
from ...recognition.replacement import Replacement
from . import sealing
from .assumptions import runs_as

NUMBERS = (float, int)  # numpy.float64 is a float.

#: Whether torch.compile is reading this code. It is quicker to ask than whether anything compiles.
is_in_dynamo: Callable[[], bool] = (
    internals.find("compiler.is_dynamo_compiling") or internals.is_compiling
)

_ORDINARY = frozenset({Tensor, torch.nn.Parameter, type(None)})


def are_ordinary(operands: Iterable[object]) -> bool:
    """False for a subclass of Tensor or a proxy of torch.fx, which sees each call of the original.

    A compiler's own subclasses stand for ordinary tensors.
    """
    return is_in_dynamo() or _ORDINARY.issuperset(map(type, operands)) or internals.is_compiling()


def can_skip(layer: Module, meaning: Replacement) -> bool:
    """Whether we know all that a call of this layer would do, and so may do it in its place."""
    seal = None if is_in_dynamo() else sealing.thread.seal
    if seal is not None:
        return seal.meanings.get(id(layer)) == meaning.name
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
