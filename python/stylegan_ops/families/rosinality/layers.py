"""The generator's layers in rosinality's model.py and its many copies."""

from types import FunctionType, ModuleType
from typing import Optional, Tuple, cast

from torch import Tensor

from ...ops import torch_internals as internals
from ...ops.arguments import shape_of
from ...ops.modulated_conv2d.spec import Operands, Options
from ...reads.redirect import original_of
from ..common import counts
from ..common.checks import are_ordinary, can_skip, is_one_noise_plane
from ..common.constants import constant
from ..common.family import Function
from ..common.fusing import Resumed, affine, convolve
from . import parts, table
from .attributes import (
    EqualLinear,
    ModulatedConv2d,
    NoiseInjection,
    StyledConv,
    ToRGB,
)
from .parts import NO_EPILOGUE, Epilogue, Resampling


def equal_linear(module: ModuleType, original: Function) -> Function:
    def forward(self: EqualLinear, x: Tensor) -> Tensor:
        # Under autocast, adding the float32 bias after the product makes the result float32.
        is_wider = self.activation and isinstance(x, Tensor) and internals.is_autocast_on(x)
        y = None if is_wider else affine(x, self.weight, self.bias, self.scale, self.lr_mul)
        if y is None:
            return original(self, x)
        if self.activation:
            y = module.fused_leaky_relu(y, None)
        return y

    return forward


def _resampling(conv: ModulatedConv2d, x: Tensor, weight: Tensor) -> Optional[Resampling]:
    """None if the convolution has to run its own code."""
    if not parts.suits(x, weight, conv.scale):
        return None
    if conv.upsample:
        return parts.blurred(conv.blur, 2, 1, weight)
    return parts.blurred(conv.blur, 1, 2, weight) if conv.downsample else parts.padded(conv.padding)


def _modulate(
    conv: ModulatedConv2d,
    x: Tensor,
    weight: Tensor,
    styles: Tensor,
    resampling: Resampling,
    epilogue: Epilogue = NO_EPILOGUE,
    noise: Optional[Tensor] = None,
    noise_gain: Optional[Tensor] = None,
) -> Optional[Tensor]:
    f, up, down, padding = resampling
    b, act, alpha, gain = epilogue
    quarter = None
    if up == 2 and f is not None:
        # This filter holds the gain of 4 that the operator applies itself. Undo one of the two.
        quarter = constant("quarter", lambda: 0.25, x)
        f = f * 0.25 if quarter is None else f
    if styles.dim() != 2:
        styles = styles.reshape(x.shape[0], -1)
    operands = Operands(x, weight.squeeze(0), styles, b, noise, quarter, noise_gain, f)
    convolution = bool(conv.demodulate), None, conv.scale, up, down, padding, up == 1
    return convolve(operands, Options(*convolution, act, alpha, gain))


def _resumed(conv: ModulatedConv2d, styles: Tensor) -> Resumed:
    return Resumed(conv, modulation=lambda style: styles)


def modulated_conv2d(module: ModuleType, original: Function) -> Function:
    def forward(self: ModulatedConv2d, x: Tensor, style: Tensor) -> Tensor:
        styles, weight = self.modulation(style), self.weight
        resampling = _resampling(self, x, weight)
        # Under autocast, the unfused way multiplies by float32 factors at the end.
        if resampling and not (internals.is_autocast_on(x) and not getattr(self, "fused", True)):
            y = _modulate(self, x, weight, styles, resampling)
            if y is not None:
                return y
        return original(_resumed(self, styles), x, style)

    return forward


def can_skip_conv(conv: ModulatedConv2d, x: Tensor) -> bool:
    """Not under autocast, where adding float32 noise or a bias makes the result float32."""
    return (
        are_ordinary((x,))
        and not internals.is_autocast_on(x)
        and can_skip(conv, table.MODULATED_CONV2D)
    )


def _convolve_alone(conv: ModulatedConv2d, x: Tensor, styles: Tensor) -> Tensor:
    """The result of a ModulatedConv2d that can be skipped, and that has its styles."""
    weight = conv.weight
    resampling = _resampling(conv, x, weight)
    y = None if resampling is None else _modulate(conv, x, weight, styles, resampling)
    if y is not None:
        return y
    if not internals.is_compiling():
        counts.fall_back("its blur must run, or our operator does not serve its operands")
    original: Function = original_of(cast(FunctionType, type(conv).forward))
    return original(_resumed(conv, styles), x, None)


def _output_size(x: Tensor, weight: Tensor, resampling: Resampling) -> Tuple[int, ...]:
    _, up, down, padding = resampling
    added = 2 * padding if isinstance(padding, int) else padding[0] + padding[1]
    sizes = zip(shape_of(x)[2:], shape_of(weight)[-2:])
    return tuple((size * up + added - taps + 1) // down for size, taps in sizes)


def _can_add_noise(injection: NoiseInjection, x: Tensor, noise: Optional[Tensor]) -> bool:
    if not can_skip(injection, table.NOISE_INJECTION):
        return False
    strength = injection.weight
    is_plane = noise is None or (is_one_noise_plane(noise, x) and noise.dtype == x.dtype)
    is_number = isinstance(strength, Tensor) and shape_of(strength) == (1,)
    return is_plane and is_number and strength.dtype == x.dtype


def finish_styled_conv(
    layer: StyledConv, conv: ModulatedConv2d, x: Tensor, styles: Tensor, noise: Optional[Tensor]
) -> Tensor:
    """All that a StyledConv does once its convolution, which can be skipped, has its styles."""
    weight, injection = conv.weight, layer.noise
    epilogue, resampling = parts.activation(layer.activate, x), _resampling(conv, x, weight)
    if epilogue and resampling and x.dim() == 4 and _can_add_noise(injection, x, noise):
        if noise is None:
            noise = x.new_empty(x.shape[0], 1, *_output_size(x, weight, resampling)).normal_()
        y = _modulate(conv, x, weight, styles, resampling, epilogue, noise, injection.weight)
        if y is not None:
            return y
    y = layer.activate(injection(_convolve_alone(conv, x, styles), noise=noise))
    return cast(Tensor, y)


def finish_to_rgb(
    layer: ToRGB, conv: ModulatedConv2d, x: Tensor, styles: Tensor, skip: Optional[Tensor]
) -> Tensor:
    """Like `finish_styled_conv`, for a ToRGB."""
    weight, bias, image = conv.weight, layer.bias, None
    resampling = _resampling(conv, x, weight)
    is_usual = isinstance(bias, Tensor) and bias.dtype == x.dtype
    if resampling and is_usual and shape_of(bias) == (1, *shape_of(weight)[1:2], 1, 1):
        image = _modulate(conv, x, weight, styles, resampling, Epilogue(bias.view(-1)))
    if image is None:
        image = _convolve_alone(conv, x, styles) + bias
    if skip is None:
        return image
    upsample = layer.upsample
    enlarged: Tensor = (upsample.forward if can_skip(upsample, table.UPSAMPLE) else upsample)(skip)
    return image + enlarged


def styled_conv(module: ModuleType, original: Function) -> Function:
    def forward(self: StyledConv, x: Tensor, style: Tensor, noise: Optional[Tensor]) -> Tensor:
        conv = self.conv
        if not can_skip_conv(conv, x):
            return original(self, x, style, noise)
        return finish_styled_conv(self, conv, x, conv.modulation(style), noise)

    return forward


def to_rgb(module: ModuleType, original: Function) -> Function:
    def forward(self: ToRGB, x: Tensor, style: Tensor, skip: Optional[Tensor]) -> Tensor:
        conv = self.conv
        if not can_skip_conv(conv, x):
            return original(self, x, style, skip)
        return finish_to_rgb(self, conv, x, conv.modulation(style), skip)

    return forward
