"""The torch calls that a trace may hold: what each means, and the shape of its result.

Each function has the signature of its namesake. None of these calls has an effect, besides drawing
random numbers, and no shape depends on a tensor's values.
"""

import functools
import math
import operator
from typing import Callable, Dict, Optional, Sequence

import torch
from torch import Tensor

from ...ops import torch_internals as internals
from . import movements
from .graph import Graph, Node, Shape, Value, count, require
from .meanings import Activation, Convolution, Pair, Product
from .movements import axis_of, sizes_in

_MISFIT = "its tensors don't fit each other"


def _number(value: Value) -> float:
    require(type(value) in (int, float) and math.isfinite(value), "it has an unusual operand")
    return float(value)


def _broadcast(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    axes = list(zip(*((1,) * (rank - len(shape)) + shape for shape in shapes)))
    require(all(len(set(sizes) - {1}) <= 1 for sizes in axes), _MISFIT)
    return tuple(map(max, axes))


def _elementwise(kind: str, inputs: Sequence[Node], details: Value = None) -> Node:
    return Node(kind, _broadcast(*(each.shape for each in inputs)), inputs, details)


def _product(first: Value, second: Value, exponent: int) -> Node:
    pairs = (first, 1), (second, exponent)
    numbers = [_number(each) ** power for each, power in pairs if not isinstance(each, Node)]
    inputs, exponents = zip(*(pair for pair in pairs if isinstance(pair[0], Node)))
    return _elementwise("product", inputs, Product(numbers[0] if numbers else 1.0, exponents))


def mul(input: Value, other: Value) -> Node:
    return _product(input, other, 1).made_by(operator.mul, input, other)


def div(input: Value, other: Value) -> Node:
    return _product(input, other, -1).made_by(operator.truediv, input, other)


def power(input: Node, exponent: float) -> Node:
    if _number(exponent) in (-2, -1, 1, 2):
        return _elementwise("product", [input], Product(1.0, (int(exponent),)))
    return _elementwise("root" if exponent % 1 else "other", [input], exponent)


def add(input: Value, other: Value) -> Node:
    if isinstance(input, Node) and isinstance(other, Node):
        node = _elementwise("add", [input, other])
    else:
        tensor, number = (input, other) if isinstance(input, Node) else (other, input)
        node = _elementwise("shift", [tensor], _number(number))
    return node.made_by(operator.add, input, other)


def addcmul(input: Node, tensor1: Node, tensor2: Node) -> Node:
    return add(mul(tensor1, tensor2), input)


def _pointwise(*operands: Value) -> Node:
    for each in operands:
        if not isinstance(each, Node):
            _number(each)
    return _elementwise("other", [each for each in operands if isinstance(each, Node)])


def clamp(input: Node, min: Optional[float] = None, max: Optional[float] = None) -> Node:
    limits = [_number(each) for each in (min, max) if each is not None]
    is_even = len(limits) == 2 and -limits[0] == limits[1] > 0
    return _elementwise("clamp" if is_even else "other", [input], limits[-1])


def leaky_relu(input: Node, negative_slope: float = 0.01) -> Node:
    details = Activation(act="lrelu", alpha=_number(negative_slope))
    return _elementwise("activation" if negative_slope >= 0 else "other", [input], details)


def _reduced(kind: str, x: Node, dim: Value, keepdim: bool, is_mean: bool = False) -> Node:
    dims = range(len(x.shape)) if dim is None else sizes_in([dim])
    axes = sorted({axis_of(each, len(x.shape)) for each in dims})
    require(axes, _MISFIT)
    shape = [1 if k in axes else n for k, n in enumerate(x.shape) if keepdim or k not in axes]
    return Node(kind, shape, [x], (axes, count(shape) / count(x.shape) if is_mean else 1.0))


def total(input: Node, dim: Value = None, keepdim: bool = False) -> Node:
    return _reduced("sum", input, dim, keepdim)


def mean(input: Node, dim: Value = None, keepdim: bool = False) -> Node:
    return _reduced("sum", input, dim, keepdim, is_mean=True)


def norm(input: Node, p: Value = "fro", dim: Value = None, keepdim: bool = False) -> Node:
    return _reduced("largest" if p == math.inf else "other", input, dim, keepdim)


def cat(tensors: Sequence[Node], dim: int = 0) -> Node:
    shape = list(tensors[0].shape)
    axis = axis_of(dim, len(shape))
    others = {each.shape[:axis] + each.shape[axis + 1 :] for each in tensors}
    require(len(others) == len({each.dtype for each in tensors}) == 1, _MISFIT)
    shape[axis] = sum(each.shape[axis] for each in tensors)
    return Node("other", shape, tensors)


def detach(input: Node) -> Node:
    node = _pointwise(input).made_by(Tensor.detach, input)
    node.is_view, node.requires_grad = True, False
    return node


def cloned(input: Node) -> Node:
    return _pointwise(input).made_by(Tensor.clone, input)


def safe_to_save(graph: Graph, x: Node) -> Node:
    """For a rewrite whose backward pass keeps a tensor that the program's own did not."""
    return cloned(x) if graph.is_shared(x) else x


def converted(x: Node, dtype: torch.dtype, device: torch.device) -> Node:
    if (dtype, device) == (x.dtype, x.device):
        return x
    node = Node("cast" if device == x.device else "other", x.shape, [x], None, dtype, device)
    return node.made_by(Tensor.to, x, device, dtype)


def _alike(*operands: Optional[Node]) -> Sequence[Node]:
    inputs = [each for each in operands if each is not None]
    require(len({each.dtype for each in inputs}) == 1, _MISFIT)
    return inputs


def linear(input: Node, weight: Node, bias: Optional[Node] = None) -> Node:
    return _matrices(input, movements.t(weight), bias)


def _matrices(left: Node, right: Node, bias: Optional[Node] = None) -> Node:
    """Its inputs are the two factors, and perhaps what is added."""
    require(len(right.shape) == 2 and left.shape[-1:] == right.shape[:1], _MISFIT)
    shape = (*left.shape[:-1], right.shape[1])
    require(bias is None or _broadcast(bias.shape, shape) == shape, _MISFIT)
    return Node("matrices", shape, _alike(left, right, bias))


def _pair(value: Value) -> Pair:
    both = sizes_in([value])
    require(len(both) in (1, 2), _MISFIT)
    return both[0], both[-1]


def _convolution(x: Node, weight: Node, bias: Optional[Node], details: Convolution) -> Node:
    is_transposed, stride, padding, groups = details
    require(len(x.shape) == len(weight.shape) == 4 and min(padding) >= 0, _MISFIT)
    first, second = weight.shape[0], weight.shape[1] * groups
    inputs, outputs = (first, second) if is_transposed else (second, first)
    require(x.shape[1] == inputs and first % groups == 0, _MISFIT)
    require(bias is None or bias.shape == (outputs,), _MISFIT)
    sizes = [
        (n - 1) * step - 2 * pad + taps if is_transposed else (n + 2 * pad - taps) // step + 1
        for n, taps, step, pad in zip(x.shape[2:], weight.shape[2:], stride, padding)
    ]
    return Node("convolution", (x.shape[0], outputs, *sizes), _alike(x, weight, bias), details)


def conv2d(
    input: Node,
    weight: Node,
    bias: Optional[Node] = None,
    stride: Value = 1,
    padding: Value = 0,
    dilation: Value = 1,
    groups: int = 1,
) -> Node:
    require(_pair(dilation) == (1, 1), "it dilates a convolution")
    details = Convolution(False, _pair(stride), _pair(padding), groups)
    return _convolution(input, weight, bias, details)


def conv_transpose2d(
    input: Node,
    weight: Node,
    bias: Optional[Node] = None,
    stride: Value = 1,
    padding: Value = 0,
    output_padding: Value = 0,
    groups: int = 1,
    dilation: Value = 1,
) -> Node:
    require(_pair(dilation) == (1, 1), "it dilates a convolution")
    require(_pair(output_padding) == (0, 0), "it pads a transposed convolution's result")
    details = Convolution(True, _pair(stride), _pair(padding), groups)
    return _convolution(input, weight, bias, details)


def interpolate(
    input: Node,
    size: Value = None,
    scale_factor: Value = None,
    mode: str = "nearest",
    align_corners: Optional[bool] = None,
    recompute_scale_factor: Optional[bool] = None,
    antialias: bool = False,
) -> Node:
    """The details of "bilinear" are its factor, which is 2 or 0.5."""
    require(len(input.shape) == 4 and (size is None) != (scale_factor is None), _MISFIT)
    old = input.shape[2:]
    if size is None:
        given = scale_factor if isinstance(scale_factor, (tuple, list)) else [scale_factor] * 2
        factors = [_number(each) for each in given]
        size = [math.floor(n * factor) for n, factor in zip(old, factors)]
    else:
        factors = []
    new = _pair(size)
    ratios = {*factors, *(after / before for before, after in zip(old, new))}
    is_usual = mode == "bilinear" and not (align_corners or antialias) and ratios in ({2}, {0.5})
    return Node("bilinear" if is_usual else "other", input.shape[:2] + new, [input], max(ratios))


def randn_like(input: Node) -> Node:
    """The numbers are drawn in the order of the tensor's memory, which a rewrite may change."""
    is_one_plane = len(input.shape) == 4 and input.shape[1] == 1
    require(is_one_plane or input.base().kind == "input", "it draws in a computed tensor's layout")
    return _elementwise("random", [detach(input)])


def normal_(input: Node, mean: float = 0, std: float = 1) -> Node:
    require(input.kind == "empty", "it refills a tensor")
    node = _elementwise("random", [input])
    if (mean, std) == (0, 1):  # The same numbers in one call.
        return node.made_by(
            internals.find("_C._VariableFunctions.randn"), *input.args, **input.kwargs
        )
    return node.made_by(Tensor.normal_, input, _number(mean), _number(std))


_MOVEMENTS = """
    chunk contiguous expand flatten flip getitem narrow pad permute repeat reshape split squeeze t
    transpose unsqueeze
"""
_POINTWISE = "abs cos exp gelu log relu sigmoid silu sin sub tanh"

#: By the name of a function of torch or `torch.nn.functional`, or of a tensor's method.
RULES: Dict[str, Callable[..., Value]] = {
    **{name: getattr(movements, name) for name in _MOVEMENTS.split()},
    **{
        rule.__name__: rule
        for rule in (mul, div, add, addcmul, clamp, leaky_relu, mean, norm, cat, detach, linear)
    },
    **{rule.__name__: rule for rule in (conv2d, conv_transpose2d, interpolate)},
    **dict.fromkeys(_POINTWISE.split(), _pointwise),
    **{
        name: functools.partial(power, exponent=exponent)
        for name, exponent in {"square": 2, "reciprocal": -1, "sqrt": 0.5, "rsqrt": -0.5}.items()
    },
    "view": movements.reshape,
    "view_as": lambda input, other: movements.reshape(input, other.shape),
    "expand_as": lambda input, other: movements.expand(input, other.shape),
    "truediv": div,
    "neg": lambda input: mul(input, -1),
    "pow": power,
    "sum": total,
    "clone": cloned,
    "normalize": lambda input, p=2, dim=1, eps=1e-12: _pointwise(input),
    "matmul": lambda input, other: _matrices(input, other),
    "mm": lambda input, mat2: _matrices(input, mat2),
    "addmm": lambda input, mat1, mat2: _matrices(mat1, mat2, input),
    "randn_like": randn_like,
}
