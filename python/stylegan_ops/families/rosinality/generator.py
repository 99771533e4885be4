"""rosinality's `Generator` for one image, whose time is the host's.

All its affine layers become one product, and its layers are fused without being called. And
where graphs are sought, style mixing draws its index on the host first, so that the layers get one.
"""

import random
from types import FunctionType, ModuleType
from typing import (
    Callable,
    Dict,
    List,
    NamedTuple,
    Optional,
    Sequence,
    Set,
    Tuple,
    Type,
    Union,
    cast,
)

import torch
from torch import Tensor

from ...graphs import replayer
from ...graphs.kinds import scope
from ...ops import torch_internals as internals
from ...ops.routing import is_plain
from ..common.assumptions import runs_as
from ..common.checks import NUMBERS, are_ordinary, only_runs_forward
from ..common.constants import constant
from ..common.fusing import affine
from . import table
from .attributes import Generator, ModulatedConv2d, StyledConv, ToRGB
from .layers import finish_styled_conv, finish_to_rgb

Noises = Sequence[Optional[Tensor]]
Result = Tuple[Tensor, Optional[Tensor]]

_is_deterministic = internals.find("are_deterministic_algorithms_enabled") or bool

# Any other option must be off. The last three are unused for one untruncated latent.
_KNOWN_OPTIONS = {
    *("return_latents", "input_is_latent", "noise", "randomize_noise"),
    *("inject_index", "truncation", "truncation_latent"),
}


class _Step(NamedTuple):
    layer: Union[StyledConv, ToRGB]
    conv: ModulatedConv2d
    row: int  # Which of the latents it reads.


def _is_to_rgb(position: int) -> bool:
    return position % 3 == 1


def _layers(generator: Generator) -> List[Tuple[torch.nn.Module, int]]:
    """Each with its row, in the order in which they run."""
    convs = list(generator.convs)
    found: List[Tuple[torch.nn.Module, int]] = [(generator.conv1, 0), (generator.to_rgb1, 1)]
    for i, block in enumerate(zip(convs[::2], convs[1::2], generator.to_rgbs)):
        found += zip(block, range(2 * i + 1, 2 * i + 4))
    return found


def _steps(generator: Generator) -> Optional[List[_Step]]:
    """None unless every layer, its convolution and the affine layer in that can be skipped."""
    if {type(generator.convs), type(generator.to_rgbs)} != {torch.nn.ModuleList}:
        return None
    checked: Set[Tuple[Type[torch.nn.Module], str]] = set()

    def can_skip(layer: torch.nn.Module, meaning: str) -> bool:
        """The layers share a few classes, so each is asked about once."""
        kind = type(layer), meaning
        if kind not in checked and not runs_as(*kind):
            return False
        checked.add(kind)
        return only_runs_forward(layer)

    steps = []
    for position, (each, row) in enumerate(_layers(generator)):
        layer = cast(StyledConv, each)
        if not can_skip(layer, (table.TO_RGB if _is_to_rgb(position) else table.STYLED_CONV).name):
            return None
        conv = layer.conv
        if not can_skip(conv, table.MODULATED_CONV2D.name):
            return None
        if not can_skip(conv.modulation, table.EQUAL_LINEAR.name):
            return None
        steps.append(_Step(layer, conv, row))
    return steps


def _styles(steps: Sequence[_Step], latents: Tensor) -> Optional[Sequence[Tensor]]:
    """Every affine layer meets every latent, and then each layer's own row is picked out."""
    layers = [step.conv.modulation for step in steps]
    weights, biases = [each.weight for each in layers], [each.bias for each in layers]
    gains = {(each.scale, each.lr_mul, bool(each.activation)) for each in layers}
    scale, lr_mul, is_activated = gains.pop()
    if gains or is_activated or not (isinstance(scale, NUMBERS) and are_ordinary(weights + biases)):
        return None
    if any(each is None or each.dtype != latents.dtype for each in weights + biases):
        return None
    widths = [weight.shape[0] for weight in weights]
    if [(width,) for width in widths] != [bias.shape for bias in biases]:
        return None

    def rows() -> List[List[int]]:
        return [[step.row for step, width in zip(steps, widths) for _ in range(width)]]

    index = constant(("rows", *widths), rows, latents)
    if (
        index is None
        or latents.dim() != 3
        or len(latents) != 1
        or latents.shape[1] <= steps[-1].row
    ):
        return None
    products = affine(latents.squeeze(0), torch.cat(weights), torch.cat(biases), scale, lr_mul)
    return None if products is None else products.gather(0, index).split_with_sizes(widths, 1)


def draw(generator: Generator, latents: Tensor, noises: Noises) -> Tensor:
    """The layers, from the constant input to the image."""
    x, image, remaining = generator.input(latents), None, iter(noises)
    steps = _steps(generator) if are_ordinary((x, latents)) else None
    styles = steps and _styles(steps, latents)
    if not (steps and styles):
        for position, (layer, row) in enumerate(_layers(generator)):
            if position == 1:
                image = layer(x, latents[:, row])
            elif _is_to_rgb(position):
                image = layer(x, latents[:, row], image)
            else:
                x = layer(x, latents[:, row], noise=next(remaining))
        return cast(Tensor, image)
    for position, ((layer, conv, _), own) in enumerate(zip(steps, styles)):
        if _is_to_rgb(position):
            image = finish_to_rgb(cast(ToRGB, layer), conv, x, own, image)
        else:
            x = finish_styled_conv(cast(StyledConv, layer), conv, x, own, next(remaining))
    return cast(Tensor, image)


def _is_one_latent(styles: object) -> bool:
    return (
        isinstance(styles, (list, tuple))
        and len(styles) == 1
        and is_plain(styles)
        and styles[0].dim() in (2, 3)
        and styles[0].shape[0] == 1
        and not internals.is_autocast_on(styles[0])
        and not _is_deterministic()  # Some releases of torch then refuse the gradient of `gather`.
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
        all(name in _KNOWN_OPTIONS or value is False for name, value in options.items())
        and isinstance(truncation, NUMBERS)
        and truncation >= 1
        and count == 1 + len(generator.convs) == 1 + 2 * len(generator.to_rgbs)
    )


def generator(module: ModuleType, original: FunctionType) -> Callable[..., Result]:
    names = original.__code__.co_varnames[2 : original.__code__.co_argcount]

    def forward(self: Generator, styles: Sequence[Tensor], *values: object) -> Result:
        options = dict(zip(names, values))
        is_mixing = not internals.is_compiling() and scope.is_searching
        is_mixing = is_mixing and _is_mixing_at_random(styles, options)
        if not ((is_mixing or _is_one_latent(styles)) and _is_usual(self, options)):
            return cast(Result, original(self, styles, *values))
        ws = styles if options.get("input_is_latent") else list(map(self.style, styles))
        latents = _mix(ws[0], ws[1], self.n_latent) if is_mixing else ws[0]
        noises = cast("Optional[Noises]", options.get("noise"))
        if noises is None and options.get("randomize_noise", True):
            noises = [None] * self.num_layers
        elif noises is None:
            noises = [getattr(self.noises, f"noise_{i}") for i in range(self.num_layers)]
        if latents.dim() < 3:
            latents = latents.unsqueeze(1).repeat(1, self.n_latent, 1)
        if is_mixing:
            image = replayer.call(self, draw, (latents, noises), {}, is_optional=True)
        else:
            image = draw(self, latents, noises)
        return image, latents if options.get("return_latents") else None

    return forward
