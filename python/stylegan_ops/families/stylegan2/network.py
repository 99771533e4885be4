"""NVlabs' `SynthesisNetwork`, of StyleGAN2 and StyleGAN3. At batch 1 its time is the host's.

Its own code runs, under a seal. For a few images, all its affine layers become one product first.
"""

from types import FunctionType, ModuleType
from typing import Callable, List, cast

import torch
from torch import Tensor
from torch.nn import Module

from ...ops import torch_internals as internals
from ...reads.redirect import copy_of
from ..common import sealing
from ..common.checks import can_skip, is_in_dynamo
from ..common.fusing import Affine, affine, affine_at_once, suits_one_product
from . import table
from .attributes import FullyConnectedLayer


def styles_of(layer: Module, w: Tensor) -> Tensor:
    """`layer(w)`, for a layer's `affine`. The call of a module would be a good part of its time."""
    seal, styles = None if is_in_dynamo() else sealing.thread.seal, None
    if seal is not None and id(layer) in seal.styles:
        address, ready = seal.styles.pop(id(layer))
        if w.data_ptr() == address and w.dim() == 2:
            return ready
    known = cast(FullyConnectedLayer, layer)
    if can_skip(known, table.FULLY_CONNECTED_LAYER) and known.activation == "linear":
        styles = affine(w, known.weight, known.bias, known.weight_gain, known.bias_gain)
    return layer(w) if styles is None else styles


def _make_styles_ahead(seal: sealing.Seal, ws: Tensor) -> None:
    """Each layer reads the next latent, but a block's ToRGB shares its own with the next block.

    `styles_of` checks that guess. Layers that learn are left out, since one that a fork does not
    call must get no gradient.
    """
    layers: List[Module] = []
    affines: List[Affine] = []
    row, learns = 0, torch.is_grad_enabled()
    for parent in [each for each in seal.layers if "affine" in each._modules]:
        layer = cast(FullyConnectedLayer, parent._modules["affine"])
        if seal.meanings.get(id(layer)) == table.FULLY_CONNECTED_LAYER.name:
            weight, bias = layer.weight, layer.bias
            if layer.activation != "linear" or not isinstance(bias, Tensor):
                return
            if learns and (weight.requires_grad or bias.requires_grad):
                return
            layers.append(layer)
            affines.append(Affine(weight, bias, (layer.weight_gain, layer.bias_gain), row))
            row += seal.meanings[id(parent)] != table.TO_RGB_LAYER.name
    start, step = ws.data_ptr(), ws.stride(1) * ws.element_size()
    for each, made, styles in zip(layers, affines, affine_at_once(affines, ws) or ()):
        seal.styles[id(each)] = start + made.row * step, styles


def synthesis_network(module: ModuleType, original: FunctionType) -> Callable[..., object]:
    own = copy_of(original)  # To call this one is no fallback, which `--verbose` would count.

    def forward(self: Module, ws: Tensor, *more: object, **options: object) -> object:
        if internals.is_compiling() or type(ws) not in (Tensor, torch.nn.Parameter):
            return own(self, ws, *more, **options)
        with sealing.Seal(self._modules.values()) as seal:
            if seal.layers and suits_one_product(ws) and ws.dim() == 3:
                _make_styles_ahead(seal, ws)
            return own(self, ws, *more, **options)

    return forward
