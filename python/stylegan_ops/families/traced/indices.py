"""Follows indices back through reshapes, permutations, slices, paddings and broadcasts.

These only move elements, whatever their values. So where each element comes from says all about
them, however they are spelled.

A matcher names the loops that it expects, such as planes, rows and columns. An `Access` holds for
each loop a vector, and at loop indices (p, r, c) it reads the element `P[p] + R[r] + C[c]` of a
tensor, counted in row-major order. That takes the sum of the sizes to store, not their product.
"""

import itertools
from typing import FrozenSet, Iterator, List, NamedTuple, Optional, Sequence, Tuple

from .graph import Node, Shape, count

#: For each position along a result's axis, the one along its source's. None stands for a zero.
Table = Sequence[Optional[int]]


class Step(NamedTuple):
    """One rearrangement. A reshape needs none, since it keeps the row-major order."""

    #: For each axis of the result, the source's stride along it, and the table.
    axes: Tuple[Tuple[int, Table], ...]


class Access(NamedTuple):
    vectors: Tuple[Sequence[int], ...]
    #: For each loop, the indices at which a zero is read. There, a vector repeats a real entry.
    holes: Tuple[FrozenSet[int], ...]


def strides_of(shape: Sequence[int]) -> List[int]:
    return [count(shape[axis + 1 :]) for axis in range(len(shape))]


def rearranged(source: Shape, tables: Sequence[Table], order: Sequence[int] = ()) -> Step:
    strides = strides_of(source)
    return Step(tuple(zip([strides[axis] for axis in order] or strides, tables)))


def broadcast(source: Shape, shape: Shape) -> Step:
    source = (1,) * (len(shape) - len(source)) + source
    return rearranged(source, [range(n) if n == m else [0] * n for m, n in zip(source, shape)])


def padded(size: int, before: int, after: int) -> Table:
    if before == after == 0:
        return range(size)
    return [k if 0 <= k < size else None for k in range(-before, size + after)]


def strided(sizes: Sequence[int], strides: Sequence[int] = ()) -> Access:
    """By default, the loops run over a whole tensor in order."""
    pairs = zip(sizes, strides or strides_of(sizes))
    vectors = tuple([k * stride for k in range(size)] for size, stride in pairs)
    return Access(vectors, (frozenset(),) * len(sizes))


def as_strides(access: Access) -> Optional[Tuple[int, Tuple[int, ...]]]:
    """The first element and each loop's stride, if that is all there is to an access."""
    strides = []
    for vector in access.vectors:
        first = vector[0]
        stride = vector[1] - first if len(vector) > 1 else 0
        if any(index != first + k * stride for k, index in enumerate(vector)):
            return None
        strides.append(stride)
    return None if any(access.holes) else (sum(v[0] for v in access.vectors), tuple(strides))


def _looked_up(table: Table, columns: List[List[int]]) -> Optional[List[Table]]:
    """Each loop's share of `table[sum of the columns]`, if that is a sum of shares."""
    if table == range(len(table)):
        return list(columns)
    varying = [loop for loop, column in enumerate(columns) if min(column) != max(column)] or [0]
    offset = sum(column[0] for loop, column in enumerate(columns) if loop not in varying)
    shares: List[Table] = [[0]] * len(columns)
    for loop in varying:
        shares[loop] = [table[offset + position] for position in columns[loop]]
    if len(varying) > 1:
        pairs = [set(zip(columns[loop], shares[loop])) for loop in varying]
        for combination in itertools.product(*pairs):
            positions, parts = zip(*combination)
            if None in parts or table[offset + sum(positions)] != sum(parts):
                return None
    return shares


def through(step: Step, access: Access) -> Optional[Access]:
    """The access to a step's source. None if the loops don't stay apart there."""
    vectors = [[0] * len(vector) for vector in access.vectors]
    holes = list(access.holes)
    largest = [max(vector) for vector in access.vectors]
    shape = [len(table) for _, table in step.axes]
    for size, stride, (source_stride, table) in zip(shape, strides_of(shape), step.axes):
        columns = [
            [index // stride % size for index in vector] if size > 1 and top >= stride else [0]
            for vector, top in zip(access.vectors, largest)
        ]
        shares = _looked_up(table, columns) if sum(map(max, columns)) < size else None
        if shares is None:
            return None
        for loop, share in enumerate(shares):
            if len(share) == 1:
                share = list(share) * len(vectors[loop])
            if None in share:
                holes[loop] |= {k for k, position in enumerate(share) if position is None}
            if any(share):
                pairs = zip(vectors[loop], share)
                vectors[loop] = [index + (each or 0) * source_stride for index, each in pairs]
    for vector, missing in zip(vectors, holes):
        real = next((index for k, index in enumerate(vector) if k not in missing), None)
        if real is None:
            return None
        for k in missing:
            vector[k] = real
    return Access(tuple(vectors), tuple(holes))


def into_input(move: Node, access: Access) -> Optional[Access]:
    found: Optional[Access] = access
    for step in move.details:
        found = found and through(step, found)
    return found


def into_operand(node: Node, operand: Node, access: Access) -> Optional[Access]:
    """For a node that is computed element by element."""
    if count(operand.shape) == count(node.shape):
        return access
    return through(broadcast(operand.shape, node.shape), access)


def sources(node: Node, access: Optional[Access]) -> Iterator[Tuple[Node, Access]]:
    """A tensor, and each that it was moved from, as far as the access can be followed."""
    while access is not None:
        yield node, access
        if node.kind != "move":
            return
        node, access = node.inputs[0], into_input(node, access)


def is_reshape(node: Node) -> bool:
    return node.kind == "move" and not node.details


def before_reshapes(node: Node) -> Node:
    while is_reshape(node):
        node = node.inputs[0]
    return node
