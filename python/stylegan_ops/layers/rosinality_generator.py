"""rosinality's `Generator` for one image, whose time is the host's.

All its affine layers become one product, and its layers are fused without being called.
"""

from types import ModuleType
from typing import Any, Callable, List, NamedTuple, Optional, Sequence

import torch
from torch import Tensor

from ..ops import torch_internals as internals
from ..ops.routing import is_plain
from .checks import NUMBERS, can_skip
from .constants import constant
from .rosinality import fuse_styled_conv, fuse_to_rgb

Function = Callable[..., Any]

_is_deterministic = internals.find("are_deterministic_algorithms_enabled") or bool

_KNOWN_OPTIONS = {
    *("return_latents", "input_is_latent", "noise", "randomize_noise"),
    *("inject_index", "truncation", "truncation_latent"),  # Unused for one untruncated latent.
}


class _Plan(NamedTuple):
    """Each list has an item for each layer, in the order in which they run."""

    layers: List[Any]
    rows: List[int]  # Which of the latents it reads.
    weights: List[Tensor]
    biases: List[Tensor]
    scale: float
    lr_mul: float


def _is_to_rgb(position: int) -> bool:
    return position % 3 == 1


def _plan(generator: Any, like: Tensor) -> Optional[_Plan]:
    """None unless every layer, and the affine layer inside it, may be skipped."""
    if {type(generator.convs), type(generator.to_rgbs)} != {torch.nn.ModuleList}:
        return None
    convs, to_rgbs = list(generator.convs), list(generator.to_rgbs)
    layers, rows = [generator.conv1, generator.to_rgb1], [0, 1]
    for i, block in enumerate(zip(convs[::2], convs[1::2], to_rgbs)):
        layers += block
        rows += range(2 * i + 1, 2 * i + 4)
    weights, biases, gains = [], [], set()
    for position, layer in enumerate(layers):
        entry = "rosinality.ToRGB" if _is_to_rgb(position) else "rosinality.StyledConv"
        if not (can_skip(layer, entry) and can_skip(layer.conv, "rosinality.ModulatedConv2d")):
            return None
        affine = layer.conv.modulation
        if not can_skip(affine, "rosinality.EqualLinear") or affine.activation:
            return None
        weights.append(affine.weight)
        biases.append(affine.bias)
        gains.add((affine.scale, affine.lr_mul))
    scale, lr_mul = gains.pop()
    if gains or not (isinstance(scale, NUMBERS) and isinstance(lr_mul, NUMBERS)):
        return None
    if any(tensor is None or tensor.dtype != like.dtype for tensor in weights + biases):
        return None
    return _Plan(layers, rows, weights, biases, scale, lr_mul)


def _styles(plan: _Plan, latents: Tensor) -> Sequence[Optional[Tensor]]:
    """Every affine layer meets every latent, and then each layer's own row is picked out."""
    widths = [weight.shape[0] for weight in plan.weights]

    def rows() -> List[List[int]]:
        return [[row for row, width in zip(plan.rows, widths) for _ in range(width)]]

    index = constant(("rows", *widths), rows, latents)
    if index is None or latents.shape[0] != 1 or latents.shape[1] <= plan.rows[-1]:
        return [None] * len(widths)
    weight, bias = torch.cat(plan.weights), torch.cat(plan.biases)
    products = torch.addmm(bias, latents.squeeze(0), weight.t(), beta=plan.lr_mul, alpha=plan.scale)
    return products.gather(0, index).split_with_sizes(widths, 1)


def _draw(module: ModuleType, plan: _Plan, x: Tensor, latents: Tensor, noises: Any) -> Any:
    image, noises = None, iter(noises)
    for position, styles in enumerate(_styles(plan, latents)):
        layer, row = plan.layers[position], plan.rows[position]
        if _is_to_rgb(position):
            y = None if styles is None else fuse_to_rgb(module, layer, x, image, styles=styles)
            image = layer(x, latents[:, row], image) if y is None else y
        else:
            noise = next(noises)
            y = None if styles is None else fuse_styled_conv(module, layer, x, noise, styles=styles)
            x = layer(x, latents[:, row], noise=noise) if y is None else y
    return image


def _is_one_latent(styles: Any) -> bool:
    return (
        isinstance(styles, (list, tuple))
        and len(styles) == 1
        and is_plain(styles)
        and styles[0].dim() in (2, 3)
        and styles[0].shape[0] == 1
        and not internals.is_autocast_on(styles[0])
        and not _is_deterministic()  # Some releases of torch then refuse the gradient of `gather`.
    )


def generator(module: ModuleType, original: Function) -> Function:
    def forward(self: Any, styles: Any, *args: Any, **options: Any) -> Any:
        is_usual = not args and _is_one_latent(styles) and _KNOWN_OPTIONS.issuperset(options)
        plan = _plan(self, styles[0]) if is_usual and options.get("truncation", 1) >= 1 else None
        noises = options.get("noise")
        count = (2 * len(plan.layers) - 1) // 3 if plan else 0  # Of the layers that take noise.
        if not plan or count != (self.num_layers if noises is None else len(noises)):
            return original(self, styles, *args, **options)
        latents = styles[0] if options.get("input_is_latent") else self.style(styles[0])
        if noises is None and options.get("randomize_noise", True):
            noises = [None] * count
        elif noises is None:
            noises = [getattr(self.noises, f"noise_{i}") for i in range(count)]
        if latents.dim() < 3:
            latents = latents[:, None].repeat(1, self.n_latent, 1)
        image = _draw(module, plan, self.input(latents), latents, noises)
        return image, latents if options.get("return_latents") else None

    return forward
