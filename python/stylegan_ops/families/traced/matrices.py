"""Linear layers: folds their gains in, and computes all of a generator's styles at once."""

import operator
from typing import Dict, FrozenSet, Hashable, List, NamedTuple, Optional, Sequence, Tuple

import torch
from torch import Tensor

from . import indices, movements, operations
from .activations import scale_of
from .constants import constant, positions
from .graph import Graph, Node, count

# Joined, each row of the latents meets each weight. So it pays for many layers and few rows.
_FEWEST_LAYERS, _MOST_ROWS = 4, 72


def _unscaled(node: Node) -> Tuple[Node, float]:
    scale = scale_of(node)
    if scale:
        return node.inputs[0], scale
    if node.function in (Tensor.t, Tensor.reshape):
        inner, scale = _unscaled(node.inputs[0])
        if inner is not node.inputs[0] and node.function is Tensor.t:
            return movements.t(inner), scale
        if inner is not node.inputs[0]:
            return movements.reshaped(inner, node.shape), scale
    return node, 1.0


def _products(graph: Graph) -> List[Node]:
    """In 16 bits, a product might overflow without its gain."""
    is_wide = torch.float32, torch.float64
    return [
        n for n in graph.nodes if n.kind == "matrices" and len(n.shape) == 2 and n.dtype in is_wide
    ]


def fold_gains(graph: Graph) -> bool:
    has_changed = False
    for node in _products(graph):
        x, scaled, *added = node.inputs
        # x's gradient needs the weight as it is now, and the scaled one is a private copy.
        is_saved = node.requires_grad and x.requires_grad
        weight, alpha = (scaled, 1.0) if is_saved else _unscaled(scaled)
        b, beta = _unscaled(added[0]) if added else (None, 0.0)
        if weight is not scaled or (added and b is not added[0]):
            b = b or constant([0.0], x)
            folded = Node("other", node.shape, [b, x, weight])
            node.become(folded.made_by(torch.addmm, b, x, weight, beta=beta, alpha=alpha))
            has_changed = True
    return has_changed


class _Affine(NamedTuple):
    """`weight_gain * latents[rows] @ weight.T + bias_gain * bias`"""

    node: Node
    latents: Node
    rows: Sequence[int]
    weight: Node
    weight_gain: float
    bias: Node
    bias_gain: float


def _as_affine(node: Node) -> Optional[_Affine]:
    x, right, *added = node.inputs
    (transposed, weight_gain), (images, width) = _unscaled(right), x.shape
    if not added or transposed.function is not Tensor.t:
        return None
    bias, bias_gain = _unscaled(added[0])
    weight, bias = transposed.inputs[0], indices.before_reshapes(bias)
    is_per_output = bias.shape == added[0].shape[-1:] == node.shape[1:]
    if not (weight.kind == bias.kind == "input" and is_per_output):
        return None
    *_, (latents, access) = indices.sources(x, indices.strided(x.shape))
    first, (by_row, by_column) = indices.as_strides(access) or (0, (0, 0))
    size = count(latents.shape)
    if (
        by_column != 1
        or first % width
        or by_row % width
        or size % width
        or size > _MOST_ROWS * width
    ):
        return None
    rows = [(first + image * by_row) // width for image in range(images)]
    return _Affine(node, latents, rows, weight, weight_gain, bias, bias_gain)


def _all_styles(
    latents: Tensor,
    weights: List[Tensor],
    biases: List[Tensor],
    picks: Tensor,
    gains: Tensor,
    sizes: List[int],
) -> Sequence[Tensor]:
    """Each layer's result, flattened. The joined weight is a private copy."""
    bias = torch.cat(biases) * gains[1]
    products = torch.addcmul(bias, torch.mm(latents, torch.cat(weights).t()), gains[0])
    parts: Sequence[Tensor] = products.view(1, -1).index_select(1, picks).split_with_sizes(sizes, 1)
    return parts


def _join(graph: Graph, layers: List[_Affine]) -> None:
    widths = [layer.node.shape[1] for layer in layers]
    total, picks = sum(widths), []
    for k, layer in enumerate(layers):
        starts = [row * total + sum(widths[:k]) for row in layer.rows]
        picks += [start + column for start in starts for column in range(widths[k])]
    pairs = [
        (layer.weight_gain, layer.bias_gain) for layer, n in zip(layers, widths) for _ in range(n)
    ]
    latents = movements.reshaped(layers[0].latents, (-1, layers[0].weight.shape[1]))
    weights, biases = [each.weight for each in layers], [each.bias for each in layers]
    if layers[0].node.requires_grad:
        latents = operations.safe_to_save(graph, latents)
    tables = positions(picks, latents), constant(list(zip(*pairs)), latents)
    sizes = [count(layer.node.shape) for layer in layers]
    parts = Node("other", [len(picks)], [latents, *weights, *biases])
    parts.made_by(_all_styles, latents, weights, biases, *tables, sizes)
    for k, layer in enumerate(layers):
        part = Node("other", (1, sizes[k]), [parts]).made_by(operator.getitem, parts, k)
        layer.node.become(movements.reshaped(part, layer.node.shape))


def _dependent_results(graph: Graph) -> Dict[Node, FrozenSet[Node]]:
    """For each node, the results whose gradients reach it."""
    found = {node: frozenset([node] if node in graph.results else []) for node in graph.nodes}
    for node in reversed(graph.nodes):
        for operand in node.operands() if node.requires_grad else ():
            found[operand] |= found[node]
    return found


def join(graph: Graph) -> bool:
    """Only layers whose weights get a gradient together, so that a None among them stays None."""
    groups: Dict[Hashable, List[_Affine]] = {}
    results = _dependent_results(graph)
    for layer in filter(None, map(_as_affine, _products(graph))):
        if not graph.is_shared(layer.node):  # The results become views of one tensor.
            key = (
                layer.latents,
                layer.weight.shape[1],
                layer.node.requires_grad,
                results[layer.node],
            )
            groups.setdefault(key, []).append(layer)
    large = [layers for layers in groups.values() if len(layers) >= _FEWEST_LAYERS]
    for layers in large:
        _join(graph, layers)
    return bool(large)
