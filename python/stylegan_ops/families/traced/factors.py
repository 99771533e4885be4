"""A tensor as a product: a number, and tensors that each depend on some of a matcher's loops.

This is the normal form in which weights, styles, filters and noise are recognised. It is the same
in whatever order and shapes the program multiplies them.
"""

import math
from typing import FrozenSet, List, NamedTuple, Optional, Sequence, Tuple

import torch

from . import indices, movements, operations
from .graph import Node, count
from .indices import Access


class Factor(NamedTuple):
    """A whole tensor. Its stride along a loop is 0 if it is constant there, or < 0 if flipped."""

    node: Node
    strides: Tuple[int, ...]
    is_divisor: bool = False

    def loops(self) -> FrozenSet[int]:
        return frozenset(loop for loop, stride in enumerate(self.strides) if stride)


class Factors(NamedTuple):
    coefficient: float
    tensors: List[Factor]


def whole(node: Node, access: Access) -> Optional[Factor]:
    """The tensor as one factor, if the loops read each of its elements in a regular order."""
    found = indices.as_strides(access)
    if found is None:
        return None
    first, strides = found
    loops = [(s, len(vector)) for s, vector in zip(strides, access.vectors) if s]
    covered = 1
    for stride, size in sorted(loops, key=lambda loop: abs(loop[0])):
        if abs(stride) != covered:
            return None
        covered *= size
    starts_right = first == sum(-stride * (size - 1) for stride, size in loops if stride < 0)
    return Factor(node, strides) if starts_right and covered == count(node.shape) else None


def _taken_apart(node: Node, access: Access, dtype: torch.dtype) -> Optional[Factors]:
    if node.kind == "move":
        return of(node.inputs[0], indices.into_input(node, access), dtype)
    if node.kind == "cast" and node.dtype in (dtype, torch.promote_types(dtype, torch.float32)):
        return of(node.inputs[0], access, dtype)
    if node.kind != "product":
        return None
    coefficient, tensors = node.details.coefficient, []
    for operand, exponent in zip(node.inputs, node.details.exponents):
        part = of(operand, indices.into_operand(node, operand, access), dtype)
        if part is None:
            return None
        coefficient *= part.coefficient**exponent
        for factor in part.tensors * abs(exponent):
            tensors.append(factor._replace(is_divisor=factor.is_divisor != (exponent < 0)))
    return Factors(coefficient, tensors) if coefficient and math.isfinite(coefficient) else None


def of(node: Node, access: Optional[Access], dtype: torch.dtype) -> Optional[Factors]:
    """The finest factors of a tensor used in this dtype. A cast that rounds more is kept."""
    if access is None:
        return None
    found = _taken_apart(node, access, dtype)
    if found is None:
        factor = whole(node, access)
        return None if factor is None else Factors(1.0, [factor])
    return found


def unflipped(
    tensors: Sequence[Factor], loops: Sequence[int]
) -> Optional[Tuple[List[Factor], bool]]:
    """The factors with no negative stride, and whether all had these loops reversed, or none."""
    if all(stride >= 0 for factor in tensors for stride in factor.strides):
        return list(tensors), False
    turned = [
        factor._replace(
            strides=tuple(-s if k in loops else s for k, s in enumerate(factor.strides))
        )
        for factor in tensors
    ]
    return (turned, True) if all(s >= 0 for factor in turned for s in factor.strides) else None


def _laid_out(factor: Factor, loops: Sequence[int], sizes: Sequence[int]) -> Node:
    """With an axis for each of these loops, of size 1 where it is constant."""
    node, used = factor.node, [loop for loop in loops if factor.strides[loop]]
    stored = sorted(used, key=lambda loop: -factor.strides[loop])
    if stored != used:
        node = movements.reshaped(node, [sizes[loop] for loop in stored])
        node = movements.permute(node, [stored.index(loop) for loop in used])
    return movements.reshaped(node, [sizes[loop] if loop in used else 1 for loop in loops])


def multiplied(tensors: Sequence[Factor], loops: Sequence[int], sizes: Sequence[int]) -> Node:
    """The product of some factors without flips, with a full axis for each of these loops."""
    product: Optional[Node] = None
    for factor in sorted(tensors, key=lambda factor: factor.is_divisor):
        node = _laid_out(factor, loops, sizes)
        if factor.is_divisor:
            product = operations.div(product or 1, node)
        else:
            product = node if product is None else operations.mul(product, node)
    assert product is not None
    shape = tuple(sizes[loop] for loop in loops)
    return product if product.shape == shape else movements.expand(product, shape)
