"""Convolvers for `image_weights`, by our own kernels."""

from typing import Callable, Optional, Tuple

import torch
from torch import Tensor

from ...native.descriptions import Description, as_filter
from ...native.launch import Launch, Slots
from . import forms
from .forms import NO_EPILOGUE, Epilogue, WeightLayout, aligned, round_up
from .image_weights import Convolver
from .launches import Run

_CHUNK_BYTES = 32  # of input channels, in one tensor-core product
# With rows that start within a sector of the cache, a narrow layer takes 1.5 times as long.
_SECTOR_COLUMNS = 16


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


class _OwnKernels(Convolver):
    """The input's gradient is the same kernel as the convolution, with transposed weights."""

    def forward(self, epilogue: Epilogue) -> Optional[Run]:
        return self._convolution(self.x, self.y, epilogue, is_transposed=False)

    def input_gradient(self) -> Optional[Run]:
        convolve = self._convolution(self.y, self.x, NO_EPILOGUE, is_transposed=True)
        return convolve and (lambda *tensors: convolve(*tensors, None, None, None))

    def _convolution(
        self, x: Description, y: Description, epilogue: Epilogue, is_transposed: bool
    ) -> Optional[Run]:
        raise NotImplementedError

    def weight_gradient(self) -> Optional[Run]:
        return self._weight_gradient("image_weight_gradient", are_taps_first=False)

    def _weight_gradient(self, call: str, are_taps_first: bool) -> Optional[Run]:
        outputs, inputs, height, width = self.operands.weight.shape
        constants = {"sizes": _sizes(self.x, outputs, self.spec.padding[0]), "taps": height * width}

        def launch(count: int) -> Launch:
            shape = self.x.shape[0], count, outputs, inputs, height * width
            parts = forms.wide(self.operands, *shape)
            if are_taps_first:
                parts = parts._replace(strides=(*parts.strides[:2], inputs, 1, outputs * inputs))
            given: Slots = {"x": self.x, "dy": self.y}
            return Launch(self.kernels, call, self.x.dtype, given, {"parts": parts}, constants)

        trial = launch(1)
        return launch(trial.ask("parts")).run if trial.is_accepted() else None


class Tiles(_OwnKernels):
    """3x3, on tensor cores."""

    _CALL = "tiled_convolution"

    def _block(self, made: int, launch_with: Callable[[int], Launch]) -> int:
        """The wider one reads x half as often, which is worth some more padding."""
        return 64 if round_up(made, 64) <= 1.15 * round_up(made, 32) else 32

    def _convolution(
        self, x: Description, y: Description, epilogue: Epilogue, is_transposed: bool
    ) -> Optional[Run]:
        made, padding = y.shape[1], self.spec.padding[0]
        reverses_taps = self.spec.flip_weight == is_transposed
        if self.spec.may_pad_rows and padding != 1:
            pitch = round_up(y.shape[3], _SECTOR_COLUMNS)
            y = y._replace(strides=y.new((*y.shape[:3], pitch)).strides)

        def launch_with(block: int) -> Launch:
            fragments, layout = self._fragments(block, reverses_taps, is_transposed)
            return Launch(
                self.kernels,
                self._CALL,
                x.dtype,
                inputs={"x": x, "fragments": fragments, **epilogue.inputs()},
                outputs={"y": y},
                constants={
                    "epilogue": epilogue.fields(),
                    "fragments_image_stride": layout.image_stride,
                    "sizes": _sizes(x, made, 2 - padding if is_transposed else padding),
                    "fragment_block": block,
                    "result_pitch": y.stride(2),
                },
            )

        block = self._block(made, launch_with)
        launch = launch_with(block)
        if not launch.is_accepted():
            return None
        fragments, layout = self._fragments(block, reverses_taps, is_transposed)
        pack, convolve = self.pack(fragments, layout), launch.run
        return lambda x, weight, styles, gain, *rest: convolve(
            x, pack(weight, styles, gain)[0], *rest
        )

    def upsampling(self, call: str) -> Optional[Run]:
        """A function of all operands, for up=2 and padding=1. It has no gradients of this kind."""
        epilogue, f = forms.epilogue_of(self.spec, self.operands), self.operands.f
        # A transposed convolution is a true convolution, and the other kind a correlation.
        fragments, layout = self._fragments(32, self.spec.flip_weight, is_transposed=False)
        launch = Launch(
            self.kernels,
            call,
            self.x.dtype,
            inputs={"x": self.x, "fragments": fragments, "filter.data": f, **epilogue.inputs()},
            outputs={"y": self.y},
            constants={
                "filter": as_filter(f, flip=False),
                "epilogue": epilogue.fields(),
                "fragments_image_stride": layout.image_stride,
                "sizes": _sizes(self.x, self.y.shape[1], 1),
            },
        )
        if not launch.is_accepted():
            return None
        pack, convolve = self.pack(fragments, layout), launch.run

        def run(x: Tensor, weight: Tensor, *others: Optional[Tensor]) -> Tensor:
            styles, b, noise, input_gain, noise_gain, f = others
            packed = pack(weight, styles, input_gain)[0]
            y: Tensor = convolve(aligned(x), packed, f, b, aligned(noise), noise_gain)
            return y

        return run

    def _fragments(
        self, block: int, reverses_taps: bool, is_transposed: bool
    ) -> Tuple[Description, WeightLayout]:
        """The weights as tiles.h lays them out, for blocks of this many of the channels made."""
        chunk = _CHUNK_BYTES // (4 if self.x.dtype is torch.float32 else 2)
        outputs = round_up(self.y.shape[1], chunk if is_transposed else block)
        inputs = round_up(self.x.shape[1], block if is_transposed else chunk)
        fragments = self.x.new((forms.modulated_images(self.operands), outputs * inputs * 9))
        stride = fragments.shape[1] if self.operands.styles else 0
        return fragments, WeightLayout(
            stride, 0, 0, 0, outputs, inputs, reverses_taps, block, is_transposed
        )


class WarpgroupTiles(Tiles):
    """The same by sm_90a's faster products, for float16 and TF32."""

    _CALL = "warpgroup_convolution"

    def _block(self, made: int, launch_with: Callable[[int], Launch]) -> int:
        return launch_with(made).ask("block") or made  # With none, the call is declined.

    def _fragments(
        self, block: int, reverses_taps: bool, is_transposed: bool
    ) -> Tuple[Description, WeightLayout]:
        fragments, layout = super()._fragments(block, reverses_taps, is_transposed)
        return fragments, layout._replace(is_for_warpgroups=True)


class WarpgroupTilesAndGradient(WarpgroupTiles):
    """With the weight's gradient by those products too, for float16 with padding 1."""

    def weight_gradient(self) -> Optional[Run]:
        return self._weight_gradient("warpgroup_weight_gradient", are_taps_first=True)


class Thin(_OwnKernels):
    """1x1, with few channels on one side and no demodulation."""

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
