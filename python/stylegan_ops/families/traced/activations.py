"""Finds bias_act in a graph: a leaky ReLU, with a bias before it or a gain and a clamp after."""

from typing import Optional, Tuple

import torch

from ...ops import bias_act
from . import movements, operations, operators
from .graph import Graph, Node
from .meanings import Activation


def scale_of(node: Node) -> Optional[float]:
    """The number by which a node multiplies its one input, if that is all it does."""
    is_scaling = node.kind == "product" and node.details.exponents == (1,)
    return node.details.coefficient if is_scaling and node.dtype == node.inputs[0].dtype else None


def extended(graph: Graph, last: Node, details: Activation) -> Tuple[Node, Activation]:
    """Takes in the gains and the clamp that follow a tensor. Returns the last of their nodes."""
    while details.clamp is None:
        user = graph.sole_user(last)
        scale = None if user is None else scale_of(user)
        if user is not None and user.kind == "clamp" and not details.nvlabs_numerics:
            last, details = user, details._replace(clamp=user.details)
        elif user is not None and scale is not None and scale > 0:
            last, details = user, details._replace(gain=details.gain * scale)
        else:
            break
    return last, details


def is_ours(node: Node) -> bool:
    return node.function is bias_act.apply


def saves_result(node: Node) -> bool:
    """Whether the program's own backward pass needs this tensor, so that it can't change it."""
    return is_ours(node) and not node.is_newly_saved and node.details.act == "lrelu"


def _biased(node: Node) -> Optional[Tuple[Node, Node, int]]:
    """A tensor as another, and a bias along one of its axes."""
    if node.kind == "convolution" and len(node.inputs) == 3 and not node.details.is_transposed:
        x, weight, b = node.inputs
        _, stride, padding, groups = node.details
        options = x, weight, None, stride, padding, 1, groups
        assert node.function is not None
        return operations.conv2d(*options).made_by(node.function, *options), b, 1
    if node.kind != "add":
        return None
    for x, b in node.inputs, node.inputs[::-1]:
        sizes = (1,) * (len(x.shape) - len(b.shape)) + b.shape
        axes = [axis for axis, size in enumerate(sizes) if size > 1]
        if (x.shape, x.dtype) == (node.shape, node.dtype) and len(axes) == 1 and b.shape != x.shape:
            return x, movements.reshaped(b, [sizes[axes[0]]]), axes[0]
    return None


def rewrite(graph: Graph) -> bool:
    has_changed = False
    for node in graph.nodes:
        if node.kind != "activation" or node.details.act != "lrelu":
            continue
        x, b = (*node.inputs, None)[:2]
        assert x is not None
        last, details = extended(graph, node, node.details)
        biased = _biased(x) if b is None and graph.sole_user(x) is node else None
        if biased is None and last is node:
            continue
        if biased is not None:
            x, b, details = biased[0], biased[1], details._replace(dim=biased[2])
        ours = operators.activation(x, b, details)
        ours.is_newly_saved = not saves_result(last)
        last.become(ours)
        has_changed = True
    return has_changed


def fuse_products(graph: Graph) -> None:
    """`a * b + c` in one pass, as where GFPGAN scales and shifts its features."""
    for node in graph.nodes:
        is_sum = node.kind == "add" and node.dtype in (torch.float32, torch.float64)
        for product, addend in (node.inputs, node.inputs[::-1]) if is_sum else ():
            is_plain = product.kind == "product" and product.details == (1.0, (1, 1))
            operands = (addend, *product.inputs)
            is_alike = all(each.dtype == node.dtype and each.shape for each in operands)
            if is_plain and is_alike and graph.sole_user(product) is node:
                node.become(Node("other", node.shape, operands).made_by(torch.addcmul, *operands))
                break
