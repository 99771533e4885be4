"""Finds the modulated convolution in a graph, with its blur and its epilogue.

From a convolution, the weight and the images are taken apart into factors. Then the calls that
follow are taken in one by one, for as long as each is something that the operator can do and
nothing else needs the tensor before it.
"""

from typing import List, Optional, Tuple

import torch
from torch import Tensor

from ...ops import filters, modulated_conv2d
from ...ops.modulated_conv2d.spec import Operands, Options
from . import activations, factors, indices, modulation, movements, operations, operators
from .factors import Factor, Factors
from .graph import Graph, Node, count
from .indices import Access
from .meanings import Activation
from .modulation import (
    IMAGE,
    INPUT,
    OF_STYLES,
    OUTPUT,
    Demodulation,
    X,
    Y,
    access_in,
    demodulation_by,
)

# A convolution without styles gains only where our own kernels serve it: with few channels.
_FEW_CHANNELS, _THIN_CHANNELS = 64, 4


class _Layer:
    """What has been taken in so far: `activation(coefficient * convolution + noise + b)`."""

    def __init__(self, graph: Graph, conv: Node) -> None:
        self._graph, self._conv = graph, conv
        x, weight = conv.inputs[:2]
        self._is_up, (self._stride, _), _, groups = conv.details
        self._images, self._outputs = x.shape[0] * groups, conv.shape[1] // groups
        self._sizes = (self._images, self._outputs, x.shape[1] // groups, *weight.shape[2:])
        self._x = movements.reshaped(x, (self._images, self._sizes[INPUT], *x.shape[2:]))
        self._saves_x = True  # Whether the program's own backward pass keeps `_x`.
        self._coefficient = 1.0
        self._factors: List[Factor] = []
        self._is_flipped = False
        self._demodulation: Optional[Demodulation] = None
        self._blur: Optional[Node] = None
        self._b: Optional[Node] = None
        self._noise: Optional[Node] = None
        self._noise_gain: Optional[Node] = None
        self._activation = Activation()
        self._result_size = conv.shape[2:]
        self.last = conv

    def take_weight(self) -> bool:
        conv = self._conv
        channels = (INPUT, OUTPUT) if self._is_up else (OUTPUT, INPUT)
        order = [IMAGE] * (conv.details.groups > 1) + [*channels, Y, X]
        found = factors.of(conv.inputs[1], access_in(self._sizes, order), conv.dtype)
        upright = found and factors.unflipped(found.tensors, (Y, X))
        if found and upright:
            self._coefficient, (self._factors, self._is_flipped) = found.coefficient, upright
        return bool(upright)

    def _is_blur(self, node: Node) -> bool:
        is_plain = node.kind == "resampling" and node.details.up == node.details.down == (1, 1)
        return is_plain and len(node.inputs) == 2 and node.details.gain != 0

    def take_images(self) -> None:
        """A blur before a strided convolution, and styles that scale the images."""
        x = indices.before_reshapes(self._x)
        is_down = self._stride > 1 and not self._is_up and self._conv.details.padding == (0, 0)
        if is_down and self._is_blur(x) and x.shape[2:] == self._x.shape[2:]:
            self._blur, self._saves_x = x, False
            self._coefficient *= x.details.gain
            self._x = movements.reshaped(x.inputs[0], self._x.shape[:2] + x.inputs[0].shape[2:])
            x = indices.before_reshapes(self._x)
        if x.kind != "product" or x.details != (1.0, (1, 1)):
            return
        access = access_in((self._images, 1, *self._x.shape[1:]), (IMAGE, INPUT, Y, X))
        for images, styles in x.inputs, x.inputs[::-1]:
            if (images.shape, images.dtype) != (x.shape, x.dtype) or styles.shape == x.shape:
                continue
            found = factors.of(styles, indices.into_operand(x, styles, access), x.dtype)
            if found and all(
                f.loops() <= {*OF_STYLES} and min(f.strides) >= 0 for f in found.tensors
            ):
                self._x = movements.reshaped(images, self._x.shape)
                self._saves_x = styles.requires_grad
                self._coefficient *= found.coefficient
                self._factors += found.tensors
                return

    def take_demodulation(self) -> None:
        for factor in sorted(self._factors, key=lambda each: -each.node.number):
            others = list(self._factors)
            others.remove(factor)
            self._demodulation = demodulation_by(factor, others, self._sizes)
            if self._demodulation is not None:
                self._factors = others
                return

    def _sizes_of_result(self) -> Tuple[int, ...]:
        return (self._images, self._outputs, 1, *self._result_size)

    def _access_to(self, node: Node, operand: Node) -> Optional[Access]:
        return indices.into_operand(node, operand, access_in(self._sizes_of_result(), range(5)))

    def _take_addend(self, addend: Node, access: Optional[Access]) -> bool:
        sizes = self._sizes_of_result()
        found = [factors.whole(*each) for each in indices.sources(addend, access)]
        factor = next(filter(None, reversed(found)), None)
        if factor is None or min(factor.strides) < 0:
            return False
        if self._b is None and factor.loops() <= {OUTPUT}:
            self._b = factors.multiplied([factor], [OUTPUT], sizes)
            return True
        if self._noise is not None or OUTPUT in factor.loops():
            return False
        parts = factors.of(addend, access, self._conv.dtype)
        if parts and parts.coefficient == 1 and len(parts.tensors) == 2:
            gain, plane = sorted(parts.tensors, key=lambda each: len(each.loops()))
            if not (gain.loops() or gain.is_divisor or min(plane.strides) < 0):
                self._noise_gain, factor = gain.node, plane
        planes = self._images if IMAGE in factor.loops() else 1
        self._noise = factors.multiplied([factor], (IMAGE, INPUT, Y, X), (planes, *sizes[1:]))
        return True

    def take_bias(self) -> bool:
        """The convolution's own."""
        if len(self._conv.inputs) == 2:
            return True
        order = [IMAGE] * (self._conv.details.groups > 1) + [OUTPUT]
        return self._take_addend(self._conv.inputs[2], access_in(self._sizes_of_result(), order))

    def _take_product(self, node: Node) -> bool:
        scale = activations.scale_of(node)
        if scale:
            self._coefficient *= scale
            return True
        exponents = dict(zip(node.inputs, node.details.exponents))
        if exponents.pop(self.last) != 1 or len(exponents) != 1 or self._demodulation:
            return False
        ((other, exponent),) = exponents.items()
        found = factors.of(other, self._access_to(node, other), node.dtype)
        if not found or len(found.tensors) != 1:
            return False
        factor = found.tensors[0]
        factor = factor._replace(is_divisor=factor.is_divisor != (exponent < 0))
        self._demodulation = demodulation_by(factor, self._factors, self._sizes)
        if self._demodulation is not None:
            self._coefficient *= found.coefficient**exponent
        return self._demodulation is not None

    def _take_blur(self, node: Node) -> bool:
        if not self._is_up or self._blur or self.last.shape[2:] != self._result_size:
            return False
        x0, x1, y0, y1 = node.details.padding
        # What the convolution has cropped must not come back in the place of the blur's zeros.
        crop_y, crop_x = self._conv.details.padding
        if (crop_x and max(x0, x1) > 0) or (crop_y and max(y0, y1) > 0):
            return False
        self._blur, self._result_size = node, node.shape[2:]
        self._coefficient *= node.details.gain
        return True

    def _take_linear(self, node: Node) -> bool:
        """One call between the convolution and the activation."""
        if node.dtype != self._conv.dtype:
            return False
        is_bare = self._b is None and self._noise is None
        if self._is_blur(node):
            return is_bare and node.inputs[0] is self.last and self._take_blur(node)
        if self.last not in node.inputs or count(node.shape) != count(self.last.shape):
            return False
        if node.kind == "add":
            other = node.inputs[node.inputs[0] is self.last]
            return self._take_addend(other, self._access_to(node, other))
        if node.kind == "product":
            return is_bare and self._take_product(node)
        return indices.is_reshape(node)

    def _take_activation(self, node: Node) -> bool:
        if node.kind != "activation" or node.inputs[0] is not self.last:
            return False
        if len(node.inputs) == 2:
            dim = node.details.dim
            b = movements.reshaped(node.inputs[1], (-1, *[1] * (len(node.shape) - dim - 1)))
            if not self._take_addend(b, self._access_to(node, b)):
                return False
        self._activation = node.details
        return True

    def take_epilogue(self) -> None:
        node = self._graph.sole_user(self.last)
        while node is not None and self._take_linear(node):
            self.last, node = node, self._graph.sole_user(node)
        if node is not None and self._take_activation(node):
            self.last = node
        self.last, self._activation = activations.extended(self._graph, self.last, self._activation)

    def _padding(self) -> Tuple[int, int, int, int]:
        """In the terms of `conv2d_resample`, which centres the filter by itself."""
        f = self._blur and self._blur.inputs[1]
        x0, x1, y0, y1 = self._blur.details.padding if self._blur else (0, 0, 0, 0)
        sides = []
        axes = zip(
            ((y0, y1), (x0, x1)), self._conv.details.padding, self._sizes[Y:], operators.taps_of(f)
        )
        for (before, after), pad, kernel, taps in axes:
            if self._is_up:
                centring = filters.upsampling_padding(taps, self._stride)
                before, after = before - pad + kernel - 1, after - pad + kernel - self._stride
            else:
                centring = filters.downsampling_padding(taps, self._stride)
                before, after = before + pad, after + pad
            sides.append((before - centring[0], after - centring[1]))
        return sides[1] + sides[0]

    def _images_operand(self) -> Node:
        x = self._x
        if self.last.requires_grad and not self._saves_x:
            x = operations.safe_to_save(self._graph, x)
        # A result has its images' memory format, unless they were folded into groups or planes.
        return movements.contiguous(x) if self._blur or self._conv.details.groups > 1 else x

    def _filter(self) -> Optional[Node]:
        if self._blur is None:
            return None
        f = self._blur.inputs[1]
        if f.function is Tensor.clone:  # The operator keeps a copy of its own.
            (f,) = f.inputs
        return movements.flip(f, list(range(len(f.shape)))) if self._blur.details.flip_filter else f

    def as_operator(self, needs_styles: bool) -> Optional[Node]:
        up, down = (self._stride, 1) if self._is_up else (1, self._stride)
        # The operator makes up for the zeros that it inserts.
        product = Factors(self._coefficient / up**2, self._factors)
        found = modulation.of(product, self._demodulation, self._sizes, self._conv)
        if found is None or (needs_styles and found.styles is None):
            return None
        operands = (
            *(self._images_operand(), found.weight, found.styles, self._b),
            *(self._noise, found.input_gain, self._noise_gain, self._filter()),
        )
        _, act, alpha, gain, clamp, _, nvlabs_numerics = self._activation
        options = Options(
            demodulate=self._demodulation is not None,
            normalize=found.normalize,
            weight_gain=found.weight_gain,
            up=up,
            down=down,
            padding=self._padding(),
            flip_weight=self._is_flipped == self._is_up,
            act=act,
            alpha=alpha,
            gain=gain,
            clamp=clamp,
            nvlabs_numerics=nvlabs_numerics,
        )

        def modulate(*tensors: Tensor) -> Tensor:
            return modulated_conv2d.apply(Operands(*tensors), options)

        shape = (self._images, self._outputs, *self._result_size)
        inputs = list(filter(None, operands))
        kind = "modulated" if found.styles else "fused"
        node = Node(kind, shape, inputs, options, self._x.dtype).made_by(modulate, *operands)
        is_linear = act == "linear" and clamp is None
        node.is_newly_saved = not (is_linear or activations.saves_result(self.last))
        return node if shape == self.last.shape else movements.reshape(node, self.last.shape)


def _suits(conv: Node) -> bool:
    is_transposed, (stride, other_stride), _, groups = conv.details
    is_batched = groups == 1 or conv.shape[0] == 1
    return is_batched and stride == other_stride and stride in ((2,) if is_transposed else (1, 2))


def _gains_without_styles(conv: Node) -> bool:
    outputs, inputs, *taps = conv.inputs[1].shape
    is_narrow = taps == [3, 3] and max(outputs, inputs) <= _FEW_CHANNELS
    is_thin = taps == [1, 1] and min(outputs, inputs) <= _THIN_CHANNELS
    is_plain = conv.details.stride == (1, 1) and conv.details.groups == 1
    return (is_narrow or is_thin) and is_plain and not torch.is_grad_enabled()


def rewrite(graph: Graph) -> bool:
    has_changed = False
    for conv in graph.nodes:
        layer = _Layer(graph, conv) if conv.kind == "convolution" and _suits(conv) else None
        if layer is None or not (layer.take_weight() and layer.take_bias()):
            continue
        layer.take_images()
        layer.take_demodulation()
        layer.take_epilogue()
        ours = layer.as_operator(needs_styles=not _gains_without_styles(conv))
        if ours is not None:
            layer.last.become(ours)
            has_changed = True
    return has_changed
