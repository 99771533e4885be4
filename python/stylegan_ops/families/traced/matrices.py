"""Folds the gains of an equalised linear layer into its matrix product."""

from typing import Tuple

import torch

from . import movements
from .activations import scale_of
from .constants import constant
from .graph import Graph, Node


def _unscaled(node: Node) -> Tuple[Node, float]:
    scale = scale_of(node)
    if scale:
        return node.inputs[0], scale
    if node.kind == "move" and node.function in (torch.Tensor.t, torch.Tensor.reshape):
        inner, scale = _unscaled(node.inputs[0])
        if inner is not node.inputs[0]:
            is_transposed = node.function is torch.Tensor.t
            return movements.t(inner) if is_transposed else movements.reshaped(
                inner, node.shape
            ), scale
    return node, 1.0


def rewrite(graph: Graph) -> bool:
    has_changed = False
    for node in graph.nodes:
        is_wide = node.dtype in (torch.float32, torch.float64)
        if node.kind != "matrices" or len(node.shape) != 2 or not is_wide:
            continue
        x, scaled, *added = node.inputs
        # x's gradient needs the weight as it is now, and the scaled one is a private copy.
        weight, alpha = (
            (scaled, 1.0) if node.requires_grad and x.requires_grad else _unscaled(scaled)
        )
        b, beta = _unscaled(added[0]) if added else (None, 0.0)
        if weight is not scaled or (added and b is not added[0]):
            b = b or constant([0.0], x)
            folded = Node("other", node.shape, [b, x, weight])
            node.become(folded.made_by(torch.addmm, b, x, weight, beta=beta, alpha=alpha))
            has_changed = True
    return has_changed
