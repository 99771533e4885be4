"""Finds upfirdn2d in a graph: a convolution of each plane with one filter, between two moves."""

from typing import Optional, Tuple

import torch
from torch.nn import functional

from . import factors, indices, movements, operations, operators
from .constants import constant
from .graph import Graph, Node, count
from .indices import Access
from .meanings import Resampling

_MOST_TAPS = 12 * 12  # torch's convolution is the better one for a larger filter.
_CHANNEL, _TAP_Y, _TAP_X = range(3)
_FEWEST_PLANES = 4  # For one RGB image, torch's single call is the faster.
_BILINEAR_TAPS = 0.25, 0.75, 0.75, 0.25


def _filter_of(conv: Node) -> Optional[Tuple[Node, bool, float]]:
    """The filter, whether it is a correlation's, and the gain."""
    weight = conv.inputs[1]
    sizes = (weight.shape[0], *weight.shape[2:])
    is_planewise = weight.shape[:2] == (conv.details.groups, 1) and len(conv.inputs) == 2
    if conv.details.is_transposed or not is_planewise or count(sizes[1:]) > _MOST_TAPS:
        return None
    if torch.is_grad_enabled() and weight.requires_grad:
        return None
    found = factors.of(weight, indices.strided(sizes), conv.dtype)
    upright = found and factors.unflipped(found.tensors, (_TAP_Y, _TAP_X))
    if not found or not upright or any(_CHANNEL in each.loops() for each in found.tensors):
        return None
    f = factors.multiplied(upright[0], (_TAP_Y, _TAP_X), sizes)
    # The program's convolution saves a copy, so its filter may be refreshed before `backward`.
    return operations.cloned(f) if conv.requires_grad else f, not upright[1], found.coefficient


def _spread(
    access: Access, loop: int, start: int, size: int, stride: int
) -> Optional[Tuple[int, int]]:
    """The upsampling factor and the padding before, by which a loop reads one axis of a plane.

    `start` is the position on that axis of the first sample that it reads.
    """
    vector = access.vectors[loop]
    real = [k for k in range(len(vector)) if k not in access.holes[loop]]
    up = real[1] - real[0] if len(real) > 1 else 1
    before = real[0] - up * start
    expected = [k for k in range(before, before + up * size, up) if 0 <= k < len(vector)]
    steps = [vector[k] - vector[real[0]] for k in real]
    return (
        (up, before)
        if real == expected and steps == [n * stride for n in range(len(real))]
        else None
    )


def _input_of(conv: Node) -> Optional[Tuple[Node, Tuple[int, int], Tuple[int, int]]]:
    """The earliest images of which a convolution reads an upsampled and padded copy."""
    x = conv.inputs[0]
    planes, sizes = count(x.shape[:2]), x.shape[2:]
    tables = [indices.padded(n, pad, pad) for n, pad in zip(sizes, conv.details.padding)]
    padding = indices.rearranged((planes, *sizes), [range(planes), *tables])
    first = indices.through(padding, indices.strided([planes, *map(len, tables)]))
    for source, access in reversed(list(indices.sources(x, first))):
        if len(source.shape) < 2 or count(source.shape[:-2]) != planes:
            continue
        height, width = source.shape[-2:]
        by_plane = indices.as_strides(Access(access.vectors[:1], access.holes[:1]))
        if by_plane is None or (planes > 1 and by_plane[1] != (height * width,)):
            continue
        top, left = divmod(sum(vector[0] for vector in access.vectors), width)
        rows, columns = _spread(access, 1, top, height, width), _spread(access, 2, left, width, 1)
        if rows and columns:
            shape = source.shape if len(source.shape) == 4 else (planes, 1, height, width)
            return movements.reshaped(source, shape), rows, columns
    return None


def _samples_of(node: Node, conv: Node) -> Optional[Tuple[Tuple[int, int], Tuple[int, int]]]:
    """The first row that a tensor takes of each of a convolution's planes, with its step; and the
    same of the columns."""
    planes, (height, width) = count(conv.shape[:2]), conv.shape[2:]
    if len(node.shape) < 2 or count(node.shape[:-2]) != planes:
        return None
    rows, columns = node.shape[-2:]
    *_, (source, access) = indices.sources(node, indices.strided((planes, rows, columns)))
    found = indices.as_strides(access) if source is conv else None
    if found is None:
        return None
    (top, left), (by_plane, by_row, by_column) = divmod(found[0], width), found[1]
    down_y, skew = divmod(by_row, width) if rows > 1 else (1, 0)
    down_x = by_column if columns > 1 else 1
    is_inside = top + down_y * (rows - 1) < height and left + down_x * (columns - 1) < width
    keeps_planes = planes == 1 or by_plane == height * width
    if skew or min(down_y, down_x) < 1 or not is_inside or not keeps_planes:
        return None
    return (top, down_y), (left, down_x)


def _as_upfirdn2d(node: Node, conv: Node) -> Optional[Node]:
    found = _filter_of(conv)
    samples = found and _samples_of(node, conv)
    source = samples and _input_of(conv)
    if not (found and samples and source):
        return None
    (f, flip_filter, gain), x, axes = found, source[0], []
    for axis, (up, before) in enumerate(source[1:]):
        (first, step), stride = samples[axis], conv.details.stride[axis]
        down, before = step * stride, before - first * stride
        needed = (node.shape[axis - 2] - 1) * down + f.shape[axis]
        axes.append((up, down, before, needed - x.shape[axis + 2] * up - before))
    (up_y, down_y, y0, y1), (up_x, down_x, x0, x1) = axes
    details = Resampling((up_x, up_y), (down_x, down_y), (x0, x1, y0, y1), flip_filter, gain)
    y = movements.contiguous(operators.resampling(x, f, details))
    return y if y.shape == node.shape else movements.reshape(y, node.shape)


def rewrite_filters(graph: Graph) -> bool:
    done = set()
    for node in reversed(graph.nodes):  # So that as many moves as possible go with it.
        conv = node
        while conv.kind == "move":
            conv = conv.inputs[0]
        ours = (
            _as_upfirdn2d(node, conv) if conv.kind == "convolution" and conv not in done else None
        )
        if ours is not None:
            done.add(conv)
            node.become(ours)
    return bool(done)


def convolve_before_doubling(graph: Graph) -> bool:
    """A 1x1 convolution commutes with bilinear doubling, before which it has a quarter of the work.
    So does its bias, since the weights of each new pixel sum to 1."""
    has_changed = False
    for doubled in graph.nodes:
        conv = (
            graph.sole_user(doubled) if (doubled.kind, doubled.details) == ("bilinear", 2) else None
        )
        if conv is None or conv.kind != "convolution" or conv.inputs[0] is not doubled:
            continue
        x, weight, bias = doubled.inputs[0], conv.inputs[1], (*conv.inputs, None)[2]
        is_pointwise = conv.details == (False, (1, 1), (0, 0), 1) and weight.shape[2:] == (1, 1)
        if is_pointwise and conv.shape[1] <= x.shape[1] and conv.function is not None:
            x = operations.safe_to_save(graph, x) if conv.requires_grad else x
            small = operations.conv2d(x, weight, bias).made_by(conv.function, x, weight, bias)
            options = small, None, 2, "bilinear", False
            conv.become(operations.interpolate(*options).made_by(functional.interpolate, *options))
            has_changed = True
    return has_changed


def _doubled(x: Node) -> Node:
    """Bilinear doubling is a 4x4 filter over an image whose edges are repeated."""
    sides = 1, 1, 1, 1
    wide = movements.pad(x, sides, "replicate").made_by(functional.pad, x, sides, "replicate")
    f = constant([[a * b for a in _BILINEAR_TAPS] for b in _BILINEAR_TAPS], x)
    return operators.resampling(wide, f, Resampling((2, 2), (1, 1), (0, -1, 0, -1), False, 1.0))


def rewrite_bilinear(graph: Graph) -> bool:
    """torch's own kernel for it walks through the channels in one thread."""
    found = [
        node
        for node in graph.nodes
        if node.kind == "bilinear"
        and count(node.shape[:2]) >= _FEWEST_PLANES
        and (node.device.type == "cuda" or node.dtype in (torch.float32, torch.float64))
    ]
    for node in found:
        (x,) = node.inputs
        x = operations.safe_to_save(graph, x) if node.requires_grad else x
        halved = Node("other", node.shape, [x]).made_by(functional.avg_pool2d, x, 2)
        node.become(_doubled(x) if node.details == 2 else halved)
    return bool(found)
