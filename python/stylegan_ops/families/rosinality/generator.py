"""rosinality's `Generator` for a few images, whose time is the host's.

All its affine layers become one product, and its layers are fused without being called. And
where graphs are sought, style mixing draws its index on the host first, so that the layers get one.
"""

import random
from types import FunctionType, ModuleType
from typing import (
    Callable,
    Dict,
    List,
    Optional,
    Sequence,
    Tuple,
    cast,
)

import torch
from torch import Tensor
from torch.nn import Module, ModuleList

from ...graphs import replayer
from ...graphs.kinds import scope
from ...ops import torch_internals as internals
from ...ops.routing import is_plain
from ..common.checks import NUMBERS, are_ordinary, can_skip
from ..common.fusing import Affine, affine_at_once, suits_one_product
from ..common.sealing import Seal
from . import table
from .attributes import Generator, StyledConv, ToRGB
from .layers import finish_styled_conv, finish_to_rgb

Noises = Sequence[Optional[Tensor]]
Result = Tuple[Tensor, Optional[Tensor]]

# Any other option must be off. The last three are unused for one untruncated latent.
_KNOWN_OPTIONS = {
    *("return_latents", "input_is_latent", "noise", "randomize_noise"),
    *("inject_index", "truncation", "truncation_latent"),
}


def _is_to_rgb(position: int) -> bool:
    return position % 3 == 1


def _layers(generator: Generator) -> List[Tuple[Module, int]]:
    """Each with its row, in the order in which they run."""
    convs = list(generator.convs)
    found: List[Tuple[Module, int]] = [(generator.conv1, 0), (generator.to_rgb1, 1)]
    for i, block in enumerate(zip(convs[::2], convs[1::2], generator.to_rgbs)):
        found += zip(block, range(2 * i + 1, 2 * i + 4))
    return found


def _styles(layers: Sequence[Tuple[Module, int]], latents: Tensor) -> Optional[Sequence[Tensor]]:
    """None unless every layer, its convolution and the affine layer in that can be skipped."""
    affines = []
    for position, (layer, row) in enumerate(layers):
        if not can_skip(layer, table.TO_RGB if _is_to_rgb(position) else table.STYLED_CONV):
            return None
        conv = cast(StyledConv, layer).conv
        if not can_skip(conv, table.MODULATED_CONV2D):
            return None
        each = conv.modulation
        if not can_skip(each, table.EQUAL_LINEAR) or each.activation:
            return None
        affines.append(Affine(each.weight, each.bias, (each.scale, each.lr_mul), row))
    return affine_at_once(affines, latents)


def draw(generator: Generator, latents: Tensor, noises: Noises) -> Tensor:
    """The layers, from the constant input to the image."""
    x, image, remaining = generator.input(latents), None, iter(noises)
    layers = _layers(generator)
    with Seal(layer for layer, _ in layers):
        styles = _styles(layers, latents) if are_ordinary((x, latents)) else None
        for position, (layer, row) in enumerate(layers):
            if styles is not None and _is_to_rgb(position):
                to_rgb = cast(ToRGB, layer)
                image = finish_to_rgb(to_rgb, to_rgb.conv, x, styles[position], image)
            elif styles is not None:
                styled = cast(StyledConv, layer)
                x = finish_styled_conv(styled, styled.conv, x, styles[position], next(remaining))
            elif _is_to_rgb(position):
                image = layer(x, latents[:, row], *([] if image is None else [image]))
            else:
                x = layer(x, latents[:, row], noise=next(remaining))
    return cast(Tensor, image)


def _is_unmixed(styles: object) -> bool:
    return (
        isinstance(styles, (list, tuple))
        and len(styles) == 1
        and isinstance(styles[0], Tensor)
        and is_plain(styles)
    )


def _is_mixing_at_random(styles: object, options: Dict[str, object]) -> bool:
    return (
        isinstance(styles, (list, tuple))
        and len(styles) == 2
        and is_plain(styles)
        and styles[0].dim() == styles[1].dim() == 2
        and options.get("inject_index", 0) is None
    )


def _mix(first: Tensor, second: Tensor, count: int) -> Tensor:
    rows = random.randint(1, count - 1)
    return torch.cat(
        [first[:, None].repeat(1, rows, 1), second[:, None].repeat(1, count - rows, 1)], 1
    )


def _is_usual(generator: Generator, options: Dict[str, object]) -> bool:
    """Whether no option changes the way, and each layer has its noise."""
    noises, truncation = options.get("noise"), options.get("truncation", 1)
    if noises is not None and not isinstance(noises, (list, tuple)):
        return False
    count = generator.num_layers if noises is None else len(noises)
    return (
        type(generator.convs) is type(generator.to_rgbs) is ModuleList
        and all(name in _KNOWN_OPTIONS or value is False for name, value in options.items())
        and isinstance(truncation, NUMBERS)
        and truncation >= 1
        and count == 1 + len(generator.convs) == 1 + 2 * len(generator.to_rgbs)
    )


def generator(module: ModuleType, original: FunctionType) -> Callable[..., Result]:
    names = original.__code__.co_varnames[2 : original.__code__.co_argcount]

    def forward(self: Generator, styles: Sequence[Tensor], *values: object) -> Result:
        options = dict(zip(names, values))
        seeks_graphs = not internals.is_compiling() and scope.is_searching
        is_mixing = seeks_graphs and _is_mixing_at_random(styles, options)
        is_unmixed = _is_unmixed(styles) and (seeks_graphs or suits_one_product(styles[0]))
        if not ((is_mixing or is_unmixed) and _is_usual(self, options)):
            return cast(Result, original(self, styles, *values))
        ws = styles if options.get("input_is_latent") else list(map(self.style, styles))
        latents = _mix(ws[0], ws[1], self.n_latent) if is_mixing else ws[0]
        noises = cast("Optional[Noises]", options.get("noise"))
        if noises is None and options.get("randomize_noise", True):
            noises = [None] * self.num_layers
        elif noises is None:
            stored = self.noises
            noises = [getattr(stored, f"noise_{i}") for i in range(self.num_layers)]
        if latents.dim() < 3:
            latents = latents.unsqueeze(1).repeat(1, self.n_latent, 1)
        if seeks_graphs:
            image = replayer.call(self, draw, (latents, noises), {}, is_optional=True)
        else:
            image = draw(self, latents, noises)
        return image, latents if options.get("return_latents") else None

    return forward
