"""NVlabs' `SynthesisNetwork`, of StyleGAN2 and StyleGAN3. At batch 1 its time is the host's.

Its own code runs, under a seal. For a few images, its affine layers become one product or two.
"""

from types import FunctionType, ModuleType
from typing import Callable, Dict, Iterator, List, Optional, Tuple, cast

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
    if seal is not None and not seal.styles:
        seal.styles = next(seal.more_styles, {})
    if seal is not None and id(layer) in seal.styles:
        address, ready = seal.styles.pop(id(layer))
        if w.data_ptr() == address and w.dim() == 2:
            return ready
    known = cast(FullyConnectedLayer, layer)
    if can_skip(known, table.FULLY_CONNECTED_LAYER) and known.activation == "linear":
        styles = affine(w, known.weight, known.bias, known.weight_gain, known.bias_gain)
    return layer(w) if styles is None else styles


def _styles_ahead(
    parents: List[Module], meanings: Dict[int, Optional[str]], ws: Tensor
) -> Iterator[Dict[int, Tuple[int, Tensor]]]:
    """Each layer reads the next latent, but a block's ToRGB shares its own with the next block.

    `styles_of` checks that guess. Layers that learn are left out, since one that a fork does not
    call must get no gradient. With several images StyleGAN3 keeps the GPU busy from about
    halfway, and the host has time to spare. So its second half's styles are made only then.
    """
    start, step = ws.data_ptr(), ws.stride(1) * ws.element_size()
    row, learns = 0, torch.is_grad_enabled()
    is_stylegan2 = table.TO_RGB_LAYER.name in meanings.values()
    middle = len(parents) if is_stylegan2 or len(ws) == 1 else (len(parents) + 1) // 2
    for part in parents[:middle], parents[middle:]:
        affines: Dict[int, Affine] = {}
        for parent in part:
            layer = cast(FullyConnectedLayer, parent._modules["affine"])
            if meanings.get(id(layer)) == table.FULLY_CONNECTED_LAYER.name:
                weight, bias = layer.weight, layer.bias
                if layer.activation != "linear" or not isinstance(bias, Tensor):
                    return
                if learns and (weight.requires_grad or bias.requires_grad):
                    return
                affines[id(layer)] = Affine(weight, bias, (layer.weight_gain, layer.bias_gain), row)
                row += meanings[id(parent)] != table.TO_RGB_LAYER.name
        made = zip(affines.items(), affine_at_once(list(affines.values()), ws) or ())
        yield {key: (start + each.row * step, styles) for (key, each), styles in made}


def synthesis_network(module: ModuleType, original: FunctionType) -> Callable[..., object]:
    own = copy_of(original)  # To call this one is no fallback, which `--verbose` would count.

    def forward(self: Module, ws: Tensor, *more: object, **options: object) -> object:
        if internals.is_compiling() or type(ws) not in (Tensor, torch.nn.Parameter):
            return own(self, ws, *more, **options)
        with sealing.Seal(self._modules.values()) as seal:
            if seal.layers and suits_one_product(ws) and ws.dim() == 3:
                parents = [each for each in seal.layers if "affine" in each._modules]
                seal.more_styles = _styles_ahead(parents, seal.meanings, ws)
            return own(self, ws, *more, **options)

    return forward
