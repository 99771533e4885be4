"""The torch calls that only move elements. Each function has the signature of its namesake."""

from typing import List, Optional, Sequence, Tuple

import torch
from torch import Tensor

from . import indices
from .graph import Node, Shape, Value, count, require
from .indices import Step, Table

_UNUSUAL = "it indexes or reshapes a tensor in an unusual way"


def sizes_in(arguments: Sequence[Value]) -> Shape:
    """torch takes both `f(2, 3)` and `f((2, 3))`."""
    is_nested = len(arguments) == 1 and isinstance(arguments[0], (tuple, list))
    sizes = tuple(arguments[0] if is_nested else arguments)
    require(all(type(size) is int for size in sizes), _UNUSUAL)
    return sizes


def axis_of(dim: int, rank: int) -> int:
    require(type(dim) is int and -rank <= dim < rank, _UNUSUAL)
    return dim % rank


def _moved(x: Node, shape: Sequence[int], *steps: Step, is_view: bool = True) -> Node:
    node = Node("move", shape, [x], steps)
    node.is_view = is_view
    return node


def _looked_up(x: Node, tables: Sequence[Table], is_view: bool = True) -> Node:
    shape = [len(table) for table in tables]
    return _moved(x, shape, indices.rearranged(x.shape, tables), is_view=is_view)


def reshape(input: Node, *sizes: Value, shape: Value = None) -> Node:
    """Also for `view`, which might refuse the layout of one of our results."""
    given = sizes_in(sizes or [shape])
    rest = count(input.shape) // count(size for size in given if size != -1)
    new = tuple(rest if size == -1 else size for size in given)
    require(count(new) == count(input.shape) and given.count(-1) <= 1, _UNUSUAL)
    return _moved(input, new).made_by(Tensor.reshape, input, new)


def reshaped(x: Node, shape: Sequence[int]) -> Node:
    """For rewrites: the shortest way to these elements in this shape."""
    while x.shape != tuple(shape) and indices.is_reshape(x):
        x = x.inputs[0]
    return x if x.shape == tuple(shape) else reshape(x, shape)


def contiguous(input: Node, memory_format: torch.memory_format = torch.contiguous_format) -> Node:
    return _moved(input, input.shape).made_by(Tensor.contiguous, input, memory_format=memory_format)


def same(x: Node) -> Node:
    """For rewrites: x under another node."""
    return _moved(x, x.shape).made_by(lambda tensor: tensor, x)


def flatten(input: Node, start_dim: int = 0, end_dim: int = -1) -> Node:
    first, last = (axis_of(dim, len(input.shape)) for dim in (start_dim, end_dim))
    return reshape(input, *input.shape[:first], -1, *input.shape[last + 1 :])


def unsqueeze(input: Node, dim: int) -> Node:
    axis = axis_of(dim, len(input.shape) + 1)
    return reshape(input, (*input.shape[:axis], 1, *input.shape[axis:]))


def squeeze(input: Node, dim: Optional[int] = None) -> Node:
    axes = range(len(input.shape)) if dim is None else [axis_of(dim, len(input.shape))]
    return reshape(input, [n for axis, n in enumerate(input.shape) if n > 1 or axis not in axes])


def permute(input: Node, *axes: Value, dims: Value = None) -> Node:
    order = [axis_of(dim, len(input.shape)) for dim in sizes_in(axes or [dims])]
    require(sorted(order) == list(range(len(input.shape))), _UNUSUAL)
    shape = [input.shape[axis] for axis in order]
    step = indices.rearranged(input.shape, [range(size) for size in shape], order)
    return _moved(input, shape, step).made_by(Tensor.permute, input, tuple(order))


def transpose(input: Node, dim0: int, dim1: int) -> Node:
    order = list(range(len(input.shape)))
    order[dim0], order[dim1] = order[dim1], order[dim0]
    return permute(input, order)


def t(input: Node) -> Node:
    return permute(input, 1, 0).made_by(Tensor.t, input)


def flip(input: Node, *axes: Value, dims: Value = None) -> Node:
    flipped = [axis_of(dim, len(input.shape)) for dim in sizes_in(axes or [dims])]
    tables = [range(n)[:: -1 if axis in flipped else 1] for axis, n in enumerate(input.shape)]
    return _looked_up(input, tables, is_view=False).made_by(Tensor.flip, input, tuple(flipped))


def _aligned(x: Node, sizes: Shape) -> Shape:
    require(len(sizes) >= len(x.shape), _UNUSUAL)
    return (1,) * (len(sizes) - len(x.shape)) + x.shape


def expand(input: Node, *sizes: Value) -> Node:
    given = sizes_in(sizes)
    source = _aligned(input, given)
    shape = tuple(have if size == -1 else size for have, size in zip(source, given))
    require(all(have in (1, size) for have, size in zip(source, shape)), _UNUSUAL)
    return _moved(input, shape, indices.broadcast(source, shape)).made_by(
        Tensor.expand, input, shape
    )


def repeat(input: Node, *sizes: Value) -> Node:
    times = sizes_in(sizes)
    source = _aligned(input, times)
    tables = [range(n) if k == 1 else list(range(n)) * k for n, k in zip(source, times)]
    step = indices.rearranged(source, tables)
    return _moved(input, [len(table) for table in tables], step, is_view=False)


def _selection(shape: Shape, index: Value) -> Tuple[List[range], List[int]]:
    """The positions that an index takes along each axis, and the shape that it gives."""
    items = list(index) if isinstance(index, tuple) else [index]
    is_basic = all(each is None or each is ... or type(each) in (int, slice) for each in items)
    require(is_basic and items.count(...) <= 1, _UNUSUAL)
    missing = len(shape) - sum(type(each) in (int, slice) for each in items)
    require(missing >= 0, _UNUSUAL)
    at = items.index(...) if ... in items else len(items)
    items[at : at + 1] = [slice(None)] * missing
    tables: List[range] = []
    sizes = []
    for item in items:
        if item is None:
            sizes.append(1)
            continue
        taken = range(shape[len(tables)])[item]
        if isinstance(taken, range):
            require(taken.step > 0, _UNUSUAL)
            sizes.append(len(taken))
        tables.append(taken if isinstance(taken, range) else range(taken, taken + 1))
    return tables, sizes


def getitem(input: Node, index: Value) -> Node:
    tables, shape = _selection(input.shape, index)
    if count(shape) == count(input.shape):
        return reshape(input, shape)
    return _moved(input, shape, indices.rearranged(input.shape, tables))


def setitem(input: Node, index: Value, value: Node) -> Node:
    """Only into new zeros, which is a way to pad and to upsample."""
    places, shape = _selection(input.shape, index)
    fits = isinstance(value, Node) and (value.shape, value.dtype) == (tuple(shape), input.dtype)
    require(input.kind == "zeros" and fits and value.device == input.device, _UNUSUAL)
    tables = [
        range(n) if len(at) == n else [at.index(k) if k in at else None for k in range(n)]
        for at, n in zip(places, input.shape)
    ]

    def assign(zeros: Tensor, value: Tensor) -> Tensor:
        zeros[index] = value
        return zeros

    step = indices.rearranged(tuple(map(len, places)), tables)
    # The zeros are its own, since what was made from them before may be computed later.
    own = Node("zeros", input.shape, [], None, input.dtype, input.device)
    own.made_by(torch.zeros, input.shape, dtype=input.dtype, device=input.device)
    return _moved(value, input.shape, step, is_view=False).made_by(assign, own, value)


def narrow(input: Node, dim: int, start: int, length: int) -> Node:
    axis = axis_of(dim, len(input.shape))
    require(0 <= start <= input.shape[axis] - length, _UNUSUAL)
    index = (*[slice(None)] * axis, slice(start, start + length))
    return getitem(input, index).made_by(Tensor.narrow, input, axis, start, length)


def split(tensor: Node, split_size_or_sections: Value, dim: int = 0) -> Tuple[Node, ...]:
    size, lengths = tensor.shape[dim], split_size_or_sections
    if type(lengths) is int:
        lengths = [min(lengths, size - start) for start in range(0, size, lengths)]
    require(sum(lengths) == size, _UNUSUAL)
    return tuple(narrow(tensor, dim, sum(lengths[:k]), n) for k, n in enumerate(lengths))


def chunk(input: Node, chunks: int, dim: int = 0) -> Tuple[Node, ...]:
    return split(input, -(-input.shape[dim] // chunks), dim)


def pad(input: Node, pad: Value, mode: str = "constant", value: Optional[float] = None) -> Node:
    amounts = sizes_in([pad])
    require(len(amounts) % 2 == 0 and len(amounts) <= 2 * len(input.shape), _UNUSUAL)
    amounts += (0,) * (2 * len(input.shape) - len(amounts))
    sides = list(zip(input.shape, amounts[-2::-2], amounts[::-2]))
    require(all(n + min(before, 0) + min(after, 0) > 0 for n, before, after in sides), _UNUSUAL)
    if mode != "constant" or value:
        return Node("other", [sum(each) for each in sides], [input])
    return _looked_up(input, [indices.padded(*each) for each in sides], is_view=False)
