"""The roles of a convolution's factors. Each follows from the loops that the factor depends on."""

import math
from collections import Counter
from typing import List, NamedTuple, Optional, Sequence

from ...ops.modulated_conv2d.spec import EPSILON
from . import factors, indices, movements, operations
from .constants import constant
from .factors import Factor, Factors
from .graph import Node, count
from .indices import Access

# The loops. In a tensor of images, the last two run over rows and columns rather than taps.
IMAGE, OUTPUT, INPUT, Y, X = range(5)
OF_WEIGHT, OF_STYLES = (OUTPUT, INPUT, Y, X), (IMAGE, INPUT)


def access_in(sizes: Sequence[int], order: Sequence[int]) -> Access:
    """Five loops, of which these run over a tensor in this order."""
    strides = dict(zip(order, indices.strides_of([sizes[loop] for loop in order])))
    return indices.strided(sizes, [strides.get(loop, 0) for loop in range(len(sizes))])


class Demodulation(NamedTuple):
    """`rsqrt(coefficient * sum(product of the factors ** 2) + epsilon)`"""

    covered: List[Factor]
    coefficient: float
    epsilon: float


def _summands(
    total: Node, access: Access, sizes: Sequence[int], order: Sequence[int]
) -> Optional[Factors]:
    """What a sum adds up, if it runs over the input channels and the taps in this order."""
    (x,), (axes, coefficient) = total.inputs, total.details
    terms = count(sizes[loop] for loop in order)
    if count(x.shape) != count(total.shape) * terms:
        return None
    inner = access_in(sizes, order).vectors
    vectors = [[k * terms + j for k, j in zip(*pair)] for pair in zip(access.vectors, inner)]
    to_last = [axis for axis in range(len(x.shape)) if axis not in axes] + axes
    summands = movements.permute(x, to_last)
    found = factors.of(summands, access._replace(vectors=tuple(vectors)), total.dtype)
    return found and found._replace(coefficient=found.coefficient * coefficient)


def demodulation_by(
    factor: Factor, others: List[Factor], sizes: Sequence[int]
) -> Optional[Demodulation]:
    """Whether a factor is the inverse norm of the product of some of the others."""
    root = factor.node
    if root.kind != "root" or root.details != (0.5 if factor.is_divisor else -0.5):
        return None
    if not factor.loops() <= {IMAGE, OUTPUT} or min(factor.strides) < 0:
        return None
    *_, (shift, access) = indices.sources(root.inputs[0], indices.strided(sizes, factor.strides))
    if shift.kind != "shift" or shift.details <= 0:
        return None
    *_, (total, access) = indices.sources(shift.inputs[0], access)
    if total.kind != "sum" or any(access.holes):
        return None
    for order in (INPUT, Y, X), (Y, X, INPUT):
        found = _summands(total, access, sizes, order)
        squares = Counter(found.tensors if found else ())
        covered = Counter({each: times // 2 for each, times in squares.items()})
        is_norm = found and found.coefficient > 0 and covered + covered == squares
        has_styles = any(each.loops() <= {*OF_STYLES} for each in covered)
        if found and is_norm and has_styles and not covered - Counter(others):
            return Demodulation(list(covered.elements()), found.coefficient, shift.details)
    return None


def _before_normalizing(
    tensors: List[Factor], sizes: Sequence[int], order: Sequence[int]
) -> Optional[List[Factor]]:
    """The other factors, if one divides by their largest magnitude along these loops."""
    for divisor in tensors:
        if (
            divisor.is_divisor
            and divisor.node.kind == "largest"
            and divisor.loops().isdisjoint(order)
        ):
            others = [each for each in tensors if each != divisor]
            found = _summands(divisor.node, indices.strided(sizes, divisor.strides), sizes, order)
            if found == Factors(1.0, others) and len(tensors) == 2:
                return others
    return None


class Modulation(NamedTuple):
    """The operands and options of `modulated_conv2d` that make each image's weight."""

    weight: Node
    styles: Optional[Node]
    weight_gain: float
    input_gain: Optional[Node] = None
    normalize: Optional[str] = None


def _input_gain(
    tensors: List[Factor], gain: float, sizes: Sequence[int], like: Node
) -> Optional[Node]:
    is_one = math.isclose(gain, 1, rel_tol=1e-15)
    if not tensors:
        return None if is_one else constant(gain, like)
    product = factors.multiplied(tensors, OF_STYLES, sizes)
    return product if is_one else operations.mul(product, gain)


def of(
    product: Factors, demodulation: Optional[Demodulation], sizes: Sequence[int], conv: Node
) -> Optional[Modulation]:
    """None if a factor has no place in the operator."""
    inside = product.tensors if demodulation is None else demodulation.covered
    outside = list((Counter(product.tensors) - Counter(inside)).elements())
    styles = [each for each in inside if each.loops() <= {*OF_STYLES}]
    weights = [each for each in inside if each not in styles]
    if styles and not weights:  # A 1x1 convolution to one channel.
        weights = [min(styles, key=lambda each: (IMAGE in each.loops(), each.node.number))]
        styles.remove(weights[0])
    if not weights or any(IMAGE in each.loops() for each in weights):
        return None
    for each in outside:  # The operator gives its input gain no gradient.
        if not each.loops() <= {*OF_STYLES} or (each.node.requires_grad and conv.requires_grad):
            return None
    weight_gain, input_gain, normalize = product.coefficient, None, None
    if demodulation is not None:
        if not styles:
            return None
        gain = product.coefficient / math.sqrt(demodulation.coefficient)
        input_gain = _input_gain(outside, gain, sizes, conv)
        # Another epsilon comes to the same as another gain of the weight.
        weight_gain = math.sqrt(demodulation.coefficient * EPSILON / demodulation.epsilon)
        raw_weights = _before_normalizing(weights, sizes, (INPUT, Y, X))
        raw_styles = _before_normalizing(styles, sizes, (INPUT,))
        if raw_weights and raw_styles:  # As StyleGAN2 does in float16.
            weights, styles, normalize = raw_weights, raw_styles, "max"
            weight_gain *= math.sqrt(count(sizes[INPUT:]))
    weight = factors.multiplied(weights, OF_WEIGHT, sizes)
    scales = factors.multiplied(styles, OF_STYLES, sizes) if styles else None
    return Modulation(weight, scales, weight_gain, input_gain, normalize)
