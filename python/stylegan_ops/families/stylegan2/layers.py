"""The layers of NVlabs' StyleGAN2.

NaN and the gradient of a clamp are as the repository has them: by its kernel on a GPU, and by plain
PyTorch on the CPU.
"""

from types import ModuleType
from typing import Optional, Tuple

import torch
from torch import Tensor

from ...ops import torch_internals as internals
from ...ops.arguments import Padding, shape_of
from ...ops.modulated_conv2d.spec import Operands, Options
from ..common.assumptions import is_unchanged
from ..common.checks import NUMBERS, are_ordinary, is_one_noise_plane, is_planar
from ..common.family import Function
from ..common.fusing import Resumed, affine, convolve
from ..nvlabs.operators import activation_defaults
from .attributes import Conv2dLayer, FullyConnectedLayer, SynthesisLayer, ToRGBLayer
from .network import styles_of


def _keeps_format(x: Tensor, weight: Tensor, is_grouped: bool) -> bool:
    """Whether the original's result has x's memory format, as ours has.

    `is_grouped` is its `fused_modconv`: one convolution for the batch, with a group for each image.
    """
    if not are_ordinary((x, weight)):
        return False
    if x.is_contiguous():
        return is_planar(weight)
    return (
        not is_grouped
        and x.is_cuda
        and x.dtype == torch.float16
        and x.is_contiguous(memory_format=torch.channels_last)
    )


def _normalization(x: Tensor) -> Optional[str]:
    return "max" if x.dtype == torch.float16 else None


def _defaults(module: ModuleType, act: str) -> Optional[Tuple[float, float]]:
    """The activation's alpha and gain. None if the program has changed its function.

    Also under torch.compile, which can't follow this look-up and fuses the original well.
    """
    defaults = None if internals.is_compiling() else activation_defaults(module.bias_act, act)
    return defaults if defaults and defaults[0] >= 0 else None


def modulated_conv2d(module: ModuleType, original: Function) -> Function:
    def function(
        x: Tensor,
        weight: Tensor,
        styles: Tensor,
        noise: Optional[Tensor],
        up: int,
        down: int,
        padding: Padding,
        f: Optional[Tensor],
        demodulate: bool,
        flip_weight: bool,
        is_grouped: bool,
    ) -> Tensor:
        if _keeps_format(x, weight, is_grouped) and (noise is None or is_one_noise_plane(noise, x)):
            normalize = _normalization(x) if demodulate else None
            options = Options(bool(demodulate), normalize, 1.0, up, down, padding, flip_weight)
            y = convolve(Operands(x, weight, styles, noise=noise, f=f), options)
            if y is not None:
                return y
        others = up, down, padding, f, demodulate, flip_weight, is_grouped
        return original(x, weight, styles, noise, *others)

    return function


def _layer_options(
    layer: Conv2dLayer,
    x: Tensor,
    demodulate: bool,
    weight_gain: float,
    down: int,
    alpha: float,
    gain: float,
) -> Options:
    up, clamp = layer.up, layer.conv_clamp
    convolution = weight_gain, up, down, layer.padding, up == 1
    activation = layer.activation, alpha, layer.act_gain * gain, clamp and clamp * gain
    normalize = _normalization(x) if demodulate else None
    return Options(demodulate, normalize, *convolution, *activation, "cuda", x.is_cuda)


def synthesis_layer(
    module: ModuleType, original: Function, may_be_portrait: bool = False
) -> Function:
    def forward(
        self: SynthesisLayer, x: Tensor, w: Tensor, noise_mode: str, is_grouped: bool, gain: float
    ) -> Tensor:
        height = self.resolution
        width = height // 2 if may_be_portrait and not self.square else height
        defaults = _defaults(module, self.activation)
        if not (
            defaults is not None
            and noise_mode in ("random", "const", "none")
            and are_ordinary((x,))
            and shape_of(x)[2:] == (height // self.up, width // self.up)
        ):
            return original(self, x, w, noise_mode, is_grouped, gain)
        styles, weight, noise, strength = styles_of(self.affine, w), self.weight, None, None
        if self.use_noise and noise_mode == "const":
            noise, strength = self.noise_const, self.noise_strength
        elif self.use_noise and noise_mode == "random":
            noise = torch.randn([x.shape[0], 1, height, width], device=x.device)
            noise_mode, strength = "const", self.noise_strength
        if _keeps_format(x, weight, is_grouped) and (
            noise is None
            or (
                is_one_noise_plane(noise, x) and isinstance(strength, Tensor) and not strength.dim()
            )
        ):
            f = self.resample_filter
            operands = Operands(x, weight, styles, self.bias, noise, None, strength, f)
            y = convolve(operands, _layer_options(self, x, True, 1.0, 1, defaults[0], gain))
            if y is not None:
                return y
        resumed = Resumed(self, affine=lambda w: styles, noise_const=noise)
        return original(resumed, x, w, noise_mode, is_grouped, gain)

    return forward


def portrait_synthesis_layer(module: ModuleType, original: Function) -> Function:
    """StyleGAN-Human's, whose images are half as wide as high unless `square` is set."""
    return synthesis_layer(module, original, may_be_portrait=True)


def to_rgb_layer(module: ModuleType, original: Function) -> Function:
    def forward(self: ToRGBLayer, x: Tensor, w: Tensor, is_grouped: bool) -> Tensor:
        if _defaults(module, "linear") != (0, 1):
            return original(self, x, w, is_grouped)
        styles, weight, gain = styles_of(self.affine, w), self.weight, self.weight_gain
        if isinstance(gain, NUMBERS) and _keeps_format(x, weight, is_grouped):
            options = Options(False, None, gain, clamp=self.conv_clamp, nvlabs_numerics=x.is_cuda)
            y = convolve(Operands(x, weight, styles, self.bias), options)
            if y is not None:
                return y
        return original(Resumed(self, affine=lambda w: styles), x, w, is_grouped)

    return forward


def conv2d_layer(module: ModuleType, original: Function) -> Function:
    def forward(self: Conv2dLayer, x: Tensor, gain: float) -> Tensor:
        weight, weight_gain = self.weight, self.weight_gain
        defaults = _defaults(module, self.activation)
        if (
            defaults
            and isinstance(weight_gain, NUMBERS)
            and _keeps_format(x, weight, False)
            and (x.is_cuda or not internals.is_autocast_on(x))  # There its bias widens the result.
        ):
            operands = Operands(x, weight, None, self.bias, f=self.resample_filter)
            options = _layer_options(self, x, False, weight_gain, self.down, defaults[0], gain)
            y = convolve(operands, options)
            if y is not None:
                return y
        return original(self, x, gain)

    return forward


def _can_activate_apart(module: ModuleType, x: Tensor) -> bool:
    """Not under autocast, where adding the float32 bias after the product widens the result."""
    return (
        are_ordinary((x,))
        and not internals.is_autocast_on(x)
        and is_unchanged(module.bias_act.bias_act)
    )


def fully_connected_layer(module: ModuleType, original: Function) -> Function:
    """StyleGAN3 has the same one."""

    def forward(self: FullyConnectedLayer, x: Tensor) -> Tensor:
        act = self.activation
        if act != "linear" and not _can_activate_apart(module, x):
            return original(self, x)
        y = affine(x, self.weight, self.bias, self.weight_gain, self.bias_gain)
        if y is None:
            return original(self, x)
        if act != "linear":
            y = module.bias_act.bias_act(y, None, act=act)
        return y

    return forward
