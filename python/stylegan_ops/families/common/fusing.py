"""The calls that the layers' replacements make, and the way back to the original."""

import itertools
from typing import List, NamedTuple, Optional, Sequence, Tuple

import torch
from torch import Tensor
from torch.nn import Module

from ...ops import torch_internals as internals
from ...ops.modulated_conv2d import apply
from ...ops.modulated_conv2d.spec import Operands, Options
from ...ops.routing import is_plain
from .checks import NUMBERS, are_ordinary
from .constants import constant

# The product of `affine_at_once` grows with the images, and the host's time that it saves does not.
_MOST_IMAGES_AT_ONCE = 16

_is_deterministic = internals.find("are_deterministic_algorithms_enabled") or bool


def convolve(operands: Operands, options: Options) -> Optional[Tensor]:
    """`modulated_conv2d`, or None where it refuses."""
    if not are_ordinary(operands):
        return None
    clamp = options.clamp
    if clamp is not None and clamps_apart(operands.x, options.act, clamp):
        y = convolve(operands, options._replace(clamp=None))
        return None if y is None else y.clamp(-clamp, clamp)
    try:
        y = apply(operands, options)
    except (TypeError, ValueError):
        return None
    return y if options.act == "linear" else editable(y)


def clamps_apart(x: Tensor, act: str, clamp: float) -> bool:
    """Whether a clamp is left to torch, as the repository does on the CPU.

    Fused, it would give the bias a second derivative of zero in place of none. An optimiser with
    momentum steps on the one and not on the other.
    """
    return act == "linear" and isinstance(x, Tensor) and not x.is_cuda and clamp >= 0


def editable(y: Tensor, is_plain_on_gpu: bool = False) -> Tensor:
    """An activation's result, which its backward pass reads, as the repository would give it.

    Its kernel's result is read too. But on the CPU it runs plain PyTorch, whose last step keeps
    nothing, and so a program may change that result in place.
    """
    if (y.is_cuda and not is_plain_on_gpu) or not y.requires_grad:
        return y
    return y.clone() if internals.is_compiling() or not internals.is_tracing() else y


def with_kink(y: Tensor) -> Tensor:
    """A result of `filtered_lrelu`, with the second derivative that the repository gives it.

    Like their kernels, ours sends nothing back to x and the bias. On the CPU they run plain
    PyTorch, which sends zeros, and an optimiser with momentum steps on those.
    """
    if y.is_cuda or not y.requires_grad or internals.is_compiling() or internals.is_tracing():
        return y
    return torch.nn.functional.leaky_relu(y, 1.0)


def affine(
    x: Tensor, weight: Tensor, bias: Optional[Tensor], weight_gain: float, bias_gain: float
) -> Optional[Tensor]:
    """An affine layer with its gains, or None if it has to run. Compilers fuse it anyway."""
    if not (
        bias is not None
        and not internals.is_compiling()
        and are_ordinary((x, weight, bias))
        and x.dim() == weight.dim() == 2
        and x.dtype == weight.dtype == bias.dtype
        and isinstance(weight_gain, NUMBERS)
        and isinstance(bias_gain, NUMBERS)
    ):
        return None
    # A trace must be the same with gradients as without.
    if not ((x.requires_grad and torch.is_grad_enabled()) or internals.is_tracing()):
        return torch.addmm(bias, x, weight.t(), beta=bias_gain, alpha=weight_gain)
    # x's gradient reads the weight. A scaled copy is safe from later edits, and from overflow.
    if bias_gain == 1:
        return torch.nn.functional.linear(x, weight * weight_gain, bias)
    return torch.addmm(bias, x, (weight * weight_gain).t(), beta=bias_gain)


class Affine(NamedTuple):
    """An affine layer without an activation, and which of an image's latents it reads."""

    weight: Tensor
    bias: Tensor
    gains: Tuple[float, float]
    row: int


def suits_one_product(latents: Tensor) -> bool:
    """Whether these are a few images', in a call that `affine_at_once` can serve."""
    return (
        isinstance(latents, Tensor)
        and is_plain((latents,))
        and latents.dim() in (2, 3)
        and 0 < len(latents) <= _MOST_IMAGES_AT_ONCE
        and not internals.is_autocast_on(latents)
        and not _is_deterministic()  # Some releases of torch then refuse the gradient of `gather`.
    )


def affine_at_once(layers: Sequence[Affine], latents: Tensor) -> Optional[Sequence[Tensor]]:
    """Every layer meets every latent, and then its own rows are picked out. None if they can't."""
    if not (layers and suits_one_product(latents) and latents.dim() == 3):
        return None
    weights, biases, gains, rows = zip(*layers)
    images, count, _ = latents.shape
    if len(set(gains)) > 1 or count <= rows[-1] or not are_ordinary(weights + biases):
        return None
    if {each if each is None else each.dtype for each in weights + biases} != {latents.dtype}:
        return None
    widths = [weight.shape[0] for weight in weights]
    if [(width,) for width in widths] != [bias.shape for bias in biases]:
        return None

    def places() -> List[List[int]]:
        """One row of places in the product, by layer, image and column."""
        total, ends = sum(widths), itertools.accumulate(widths)
        found = [
            (image * count + row) * total + column
            for row, width, end in zip(rows, widths, ends)
            for image in range(images)
            for column in range(end - width, end)
        ]
        return [found]

    index = constant(("places", images, count, *rows, *widths), places, latents)
    if index is None:
        return None
    products = affine(latents.flatten(0, 1), torch.cat(weights), torch.cat(biases), *gains[0])
    if products is None:
        return None
    picked = products.view(1, -1).gather(1, index)
    if images == 1:
        return picked.split_with_sizes(widths, 1)
    # Neighbours of one width are parted in one call.
    runs = [(len(list(equal)), images, width) for width, equal in itertools.groupby(widths)]
    pieces = picked.split_with_sizes([n * images * width for n, _, width in runs], 1)
    return [each for piece, run in zip(pieces, runs) for each in piece.view(run).unbind()]


class Resumed:
    """Takes a layer's place in its original `forward`, once we have done a part of that.

    The given attributes hold what has been called or drawn, so that nothing happens twice.
    """

    def __init__(self, layer: Module, **given: object) -> None:
        vars(self).update(given, _resumed=layer)

    def __getattr__(self, name: str) -> object:
        return getattr(self._resumed, name)
