"""The four convolvers of `image_weights`: two by our kernels, and two by torch's libraries."""

from typing import Any, Optional, Tuple

import torch
from torch import Tensor

from ...native.descriptions import Description
from ...native.launch import Launch
from .. import convolution
from . import forms
from .forms import NO_EPILOGUE, Epilogue, WeightLayout, round_up
from .image_weights import Convolver, planar_weights
from .launches import Run

_CHUNK_BYTES = 32  # of input channels, in one tensor-core product
_VECTOR = 8  # cuBLAS's fast kernels need rows that start on this many 16-bit elements
# A matrix product has about a block for each square of this side, and a GPU wants this many blocks.
_PRODUCT_TILE, _PRODUCT_BLOCKS = 128, 256


def _sizes(x: Description, outputs: int, padding: int) -> forms.Fields:
    images, inputs, height, width = x.shape
    return {
        "images": images,
        "inputs": inputs,
        "outputs": outputs,
        "height": height,
        "width": width,
        "padding": padding,
    }


def _without_epilogue(convolve: Optional[Run]) -> Optional[Run]:
    return convolve and (lambda *tensors: convolve(*tensors, None, None, None))


class _OwnKernels(Convolver):
    def weight_gradient(self) -> Optional[Run]:
        outputs, inputs, height, width = self.operands.weight.shape
        sizes = _sizes(self.x, outputs, self.spec.padding[0])

        def launch(count: int) -> Launch:
            parts = forms.wide(
                self.operands, self.x.shape[0], count, outputs, inputs, height, width
            )
            constants = {"sizes": sizes, "taps": height * width}
            return Launch(
                self.kernels,
                "image_weight_gradient",
                self.x.dtype,
                {"x": self.x, "dy": self.y},
                {"parts": parts},
                constants,
            )

        trial = launch(1)
        return launch(trial.ask("parts")).run if trial.is_accepted() else None


class Tiles(_OwnKernels):
    """3x3, on tensor cores."""

    def forward(self, epilogue: Epilogue) -> Optional[Run]:
        return self._convolution(self.x, self.y, epilogue, is_transposed=False)

    def input_gradient(self) -> Optional[Run]:
        return _without_epilogue(self._convolution(self.y, self.x, NO_EPILOGUE, is_transposed=True))

    def _convolution(
        self, x: Description, y: Description, epilogue: Epilogue, is_transposed: bool
    ) -> Optional[Run]:
        made, padding = y.shape[1], self.spec.padding[0]
        # The wider block reads x half as often, which is worth some more padding.
        block = 64 if round_up(made, 64) <= 1.15 * round_up(made, 32) else 32
        chunk = _CHUNK_BYTES // (4 if x.dtype is torch.float32 else 2)
        made, read = round_up(made, block), round_up(x.shape[1], chunk)
        fragments = x.new((forms.modulated_images(self.operands), made * read * 9))
        stride = fragments.shape[1] if self.operands.styles else 0
        launch = Launch(
            self.kernels,
            "tiled_convolution",
            x.dtype,
            inputs={"x": x, "fragments": fragments, **epilogue.inputs()},
            outputs={"y": y},
            constants={
                "epilogue": epilogue.fields(),
                "fragments_image_stride": stride,
                "sizes": _sizes(x, y.shape[1], 2 - padding if is_transposed else padding),
                "fragment_block": block,
            },
        )
        if not launch.is_accepted():
            return None
        channels = (read, made) if is_transposed else (made, read)
        reverses_taps = self.spec.flip_weight == is_transposed
        pack = self.pack(
            fragments, WeightLayout(stride, 0, 0, 0, *channels, reverses_taps, block, is_transposed)
        )
        convolve = launch.run
        return lambda x, weight, styles, gain, *rest: convolve(
            x, pack(weight, styles, gain)[0], *rest
        )


class Thin(_OwnKernels):
    """1x1, with few channels on one side and no demodulation."""

    def forward(self, epilogue: Epilogue) -> Optional[Run]:
        return self._convolution(self.x, self.y, epilogue, is_transposed=False)

    def input_gradient(self) -> Optional[Run]:
        return _without_epilogue(self._convolution(self.y, self.x, NO_EPILOGUE, is_transposed=True))

    def _convolution(
        self, x: Description, y: Description, epilogue: Epilogue, is_transposed: bool
    ) -> Run:
        return Launch(
            self.kernels,
            "thin_convolution",
            x.dtype,
            inputs={"x": x, **forms.modulation_inputs(self.operands), **epilogue.inputs()},
            outputs={"y": y},
            constants={
                "modulation": forms.modulation_fields(self.spec, self.operands),
                "epilogue": epilogue.fields(),
                "images": x.shape[0],
                "pixels": x.shape[2] * x.shape[3],
                "is_transposed": is_transposed,
            },
        ).run


class Matrices(Convolver):
    """1x1 in 16 bits: a planar image is already a matrix of channels by pixels."""

    def forward(self, epilogue: Epilogue) -> Optional[Run]:
        return self.then(self._product(self.x, self.y, is_transposed=False), epilogue)

    def input_gradient(self) -> Optional[Run]:
        return self._product(self.y, self.x, is_transposed=True)

    def _product(self, x: Description, y: Description, is_transposed: bool) -> Run:
        images, columns, rows = x.shape[0], x.shape[1], y.shape[1]
        pitch = round_up(columns, _VECTOR)
        packed = x.new((forms.modulated_images(self.operands), rows, pitch))
        image_stride = rows * pitch if self.operands.styles else 0
        layout = (1, pitch, pitch, rows) if is_transposed else (pitch, 1, rows, pitch)
        pack = self.pack(packed, WeightLayout(image_stride, *layout[:2], 0, *layout[2:], False))

        def run(x: Tensor, weight: Tensor, styles: Any, gain: Any) -> Tensor:
            matrices = pack(weight, styles, gain)[0].as_strided(
                (images, rows, columns), (image_stride, pitch, 1)
            )
            result = x.new_empty(y.shape)  # not a view, so that callers may change it in place
            torch.bmm(matrices, x.view(images, columns, -1), out=result.view(images, rows, -1))
            return result

        return run

    def weight_gradient(self) -> Optional[Run]:
        images, inputs, height, width = self.x.shape
        outputs, pixels = self.y.shape[1], height * width
        # With few channels, only splitting the pixels into parts gives the GPU enough to do.
        blocks = (
            round_up(inputs, _PRODUCT_TILE) * round_up(outputs, _PRODUCT_TILE) // _PRODUCT_TILE**2
        )
        most = 1 if 2 * images * blocks >= _PRODUCT_BLOCKS else _PRODUCT_BLOCKS // blocks
        parts = max(n for n in range(1, most + 1) if pixels % (n * _VECTOR) == 0)

        def run(x: Tensor, dy: Tensor) -> Tensor:
            left = dy.view(images, outputs, parts, -1).transpose(1, 2)
            right = x.view(images, inputs, parts, -1).permute(0, 2, 3, 1)
            if parts == 1:
                return torch.bmm(left[:, 0], right[:, 0])[:, None]
            result = x.new_empty((images, parts, outputs, inputs))
            for one, other, into in zip(left, right, result):
                torch.bmm(one, other, out=into)
            return result

        return run


class Grouped(Convolver):
    """Any size, as torch's convolution of one image with a group for each of ours."""

    def forward(self, epilogue: Epilogue) -> Optional[Run]:
        pack, geometry, x_shape, _ = self._arrangement()

        def convolve(x: Tensor, weight: Tensor, styles: Any, gain: Any) -> Tensor:
            y = convolution.forward(x.view(x_shape), pack(weight, styles, gain)[0], None, geometry)
            return y.contiguous().view(self.y.shape).data  # autograd must not take it for a view

        return self.then(convolve, epilogue)

    def input_gradient(self) -> Optional[Run]:
        pack, geometry, x_shape, y_shape = self._arrangement()

        def run(dy: Tensor, weight: Tensor, styles: Any, gain: Any) -> Tensor:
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
