"""Convolvers for `image_weights`, by torch's matrix products and convolutions."""

from typing import Optional, Tuple

import torch
from torch import Tensor

from ...native.descriptions import Description
from .. import convolution
from ..routing import Operand
from . import forms
from .forms import Epilogue, WeightLayout, round_up
from .image_weights import Convolver, planar_weights
from .launches import Run

# cuBLAS is several times slower unless each matrix's contiguous side is a multiple of this. Where
# no order of the operands gives that, one product takes the whole multiples, and one the last few.
_VECTOR = 8
# To read an image of this many values for that second product takes longer than a call.
_LARGE_IMAGE = 2**24
# A matrix product has about a block for each square of this side, and a GPU wants this many blocks.
_TILE, _BLOCKS = 128, 256


def _whole(count: int) -> int:
    """How many of these channels the first product takes."""
    return count // _VECTOR * _VECTOR or count


class Matrices(Convolver):
    """1x1 in 16 bits: a planar image is already a matrix of channels by pixels."""

    def forward(self, epilogue: Epilogue) -> Optional[Run]:
        return self.then(self._product(self.x, self.y, is_transposed=False), epilogue)

    def input_gradient(self) -> Optional[Run]:
        return self._product(self.y, self.x, is_transposed=True)

    def _product(self, x: Description, y: Description, is_transposed: bool) -> Run:
        images, read, made = x.shape[0], x.shape[1], y.shape[1]
        if read % _VECTOR == 0:
            padded, whole, strides = made, made, (read, 1)
        else:
            padded, whole = round_up(made, _VECTOR), _whole(made)
            strides = 1, padded
        packed = x.new((forms.modulated_images(self.operands), padded * read))
        image_stride = padded * read if self.operands.styles else 0
        made_stride, read_stride = strides
        if is_transposed:
            layout = WeightLayout(image_stride, read_stride, made_stride, 0, read, padded, False)
        else:
            layout = WeightLayout(image_stride, made_stride, read_stride, 0, padded, read, False)
        pack, pixels = self.pack(packed, layout), x.shape[2] * x.shape[3]

        def image_by_image(x: Tensor, weight: Tensor, styles: Operand, gain: Operand) -> Tensor:
            """Each product runs over into the next image, which then overwrites that."""
            weights = pack(weight, styles, gain)[0]
            weights = weights.as_strided((images, padded, read), (image_stride, *strides))
            result = x.new_empty((images * made + padded - made) * pixels)
            places = result.as_strided((images, padded, pixels), (made * pixels, pixels, 1))
            for one, other, into in zip(weights, x.view(images, read, -1), places):
                torch.mm(one, other, out=into)
            return result.resize_(y.shape)

        # One large image is where a network's memory peaks, so it gets no channels to spare.
        is_large = read * pixels >= _LARGE_IMAGE
        if whole != made and (is_large if images > 1 else not is_large):
            return image_by_image

        def run(x: Tensor, weight: Tensor, styles: Operand, gain: Operand) -> Tensor:
            weights = pack(weight, styles, gain)[0]
            weights = weights.as_strided((images, made, read), (image_stride, *strides))
            result = x.new_empty(y.shape)  # not a view, so that callers may change it in place
            x, into = x.view(images, read, -1), result.view(images, made, -1)
            if whole == made:
                torch.bmm(weights, x, out=into)
            else:
                torch.bmm(weights[:, :whole], x, out=into[:, :whole])
                last = weights.transpose(1, 2)[:, :, -_VECTOR:].contiguous().transpose(1, 2)
                torch.bmm(last, x, out=into[:, -_VECTOR:])
            return result

        return run

    def weight_gradient(self) -> Optional[Run]:
        inputs, outputs = self.x.shape[1], self.y.shape[1]
        # The last few columns cost a second reading of the rows' images, so those are the fewer.
        if inputs % _VECTOR == 0 or (outputs % _VECTOR != 0 and outputs <= inputs):
            by_outputs = self._outer_products(outputs, inputs)
            return lambda x, dy: by_outputs(dy, x)
        by_inputs = self._outer_products(inputs, outputs)
        return lambda x, dy: by_inputs(x, dy).transpose(2, 3)

    def _outer_products(self, rows: int, columns: int) -> Run:
        """Two images -> [images, parts, rows, columns]."""
        images, _, height, width = self.x.shape
        # With few channels, only splitting the pixels into parts gives the GPU enough to do.
        blocks = round_up(rows, _TILE) * round_up(columns, _TILE) // _TILE**2
        most = 1 if 4 * images * blocks >= _BLOCKS else _BLOCKS // blocks
        parts = max(n for n in range(1, most + 1) if height * width % (n * _VECTOR) == 0)
        whole = _whole(columns)

        def multiply(left: Tensor, right: Tensor) -> Tensor:
            if parts == 1:
                return torch.bmm(left[:, 0], right[:, 0])[:, None]
            result = left.new_empty((images, parts, rows, right.shape[3]))
            for one, other, into in zip(left, right, result):
                torch.bmm(one, other, out=into)
            return result

        def run(left: Tensor, right: Tensor) -> Tensor:
            left = left.view(images, rows, parts, -1).transpose(1, 2)
            right = right.view(images, columns, parts, -1).permute(0, 2, 3, 1)
            if whole == columns:
                return multiply(left, right)
            last = multiply(left, right[..., -_VECTOR:])[..., whole - columns :]
            return torch.cat([multiply(left, right[..., :whole]), last], 3)

        return run


class Grouped(Convolver):
    """Any size, as torch's convolution of one image with a group for each of ours."""

    def forward(self, epilogue: Epilogue) -> Optional[Run]:
        pack, geometry, x_shape, _ = self._arrangement()

        def convolve(x: Tensor, weight: Tensor, styles: Operand, gain: Operand) -> Tensor:
            y = convolution.forward(x.view(x_shape), pack(weight, styles, gain)[0], None, geometry)
            return y.contiguous().view(self.y.shape).data  # autograd must not take it for a view

        return self.then(convolve, epilogue)

    def input_gradient(self) -> Optional[Run]:
        pack, geometry, x_shape, y_shape = self._arrangement()

        def run(dy: Tensor, weight: Tensor, styles: Operand, gain: Operand) -> Tensor:
            packed = pack(weight, styles, gain)[0]
            dx = convolution.input_gradient(
                dy.view(y_shape), dy.new_empty(x_shape), packed, geometry
            )
            return dx.reshape(self.x.shape)

        return run

    def weight_gradient(self) -> Optional[Run]:
        _, geometry, x_shape, y_shape = self._arrangement()
        packed, _ = planar_weights(self.spec, self.operands, self.x)

        def run(x: Tensor, dy: Tensor) -> Tensor:
            model = x.new_empty(packed.shape)
            dw = convolution.weight_gradient(dy.view(y_shape), x.view(x_shape), model, geometry)
            return dw.reshape(self.x.shape[0], 1, -1)

        return run

    def _arrangement(self) -> Tuple[Run, convolution.Geometry, Tuple[int, ...], Tuple[int, ...]]:
        images, (x0, _, y0, _) = self.x.shape[0], self.spec.padding
        x_shape, y_shape = ((1, images * t.shape[1], *t.shape[2:]) for t in (self.x, self.y))
        pack = self.pack(*planar_weights(self.spec, self.operands, self.x))
        return pack, ((1, 1), (y0, x0), (1, 1), False, (0, 0), images), x_shape, y_shape
