"""rosinality's stylegan2-pytorch: model.py, its many copies, and BasicSR's form of it.

Here the blur, the noise and the activation are submodules. They are fused into the convolution
only while they are recognised and have no hook; otherwise each is called as before.
"""

import math
from types import ModuleType
from typing import Any, Callable, NamedTuple, Optional, Tuple

import torch
from torch import Tensor

from ..dropin.rebinding import RECOGNISED
from ..ops import convolution
from ..ops import torch_internals as internals
from ..ops.arguments import shape_of
from ..ops.modulated_conv2d import apply
from ..ops.modulated_conv2d.spec import Operands, Options
from .checks import NUMBERS, can_skip, is_one_noise_plane, is_planar, runs_only, suits_addmm
from .constants import constant

Function = Callable[..., Any]


class _Resampling(NamedTuple):
    """A layer's blur, stride and padding, in the terms of `conv2d_resample`."""

    f: Optional[Tensor]
    up: int
    down: int
    padding: Any


class _Epilogue(NamedTuple):
    b: Optional[Tensor] = None
    act: str = "linear"
    alpha: Optional[float] = None
    gain: float = 1.0


def _blurred(
    blur: Any, up: int, down: int, kernel_size: int, entry: str = "rosinality.Blur"
) -> Optional[_Resampling]:
    """For a blur after a transposed convolution or before a strided one. None if it must run."""
    if not can_skip(blur, entry, "upfirdn2d"):
        return None
    f = blur.kernel
    shape = shape_of(f)
    if len(shape) != 2 or shape[0] != shape[1] or len(blur.pad) != 2:
        return None
    before, after = blur.pad[0] - (shape[0] - 1) // 2, blur.pad[1] - (shape[0] - 2) // 2
    if up == 2:
        before, after = before + kernel_size - 2, after + kernel_size - 2
    return _Resampling(f, up, down, before if before == after else (before, after) * 2)


def _has_usual_convolutions(module: ModuleType) -> bool:
    gradfix = vars(module).get("conv2d_gradfix")
    return gradfix is None or (
        gradfix.conv2d in RECOGNISED and gradfix.conv_transpose2d in RECOGNISED
    )


def _suits(conv: Any, x: Tensor) -> bool:
    weight = conv.weight
    return (
        isinstance(conv.scale, NUMBERS)
        and x.is_contiguous()
        and is_planar(weight)
        and (x.dtype == weight.dtype or internals.is_autocast_on(x))
    )


def _resampling(conv: Any, x: Tensor) -> Optional[_Resampling]:
    """That of a ModulatedConv2d. None if it has to run its own code."""
    if not _suits(conv, x):
        return None
    if conv.upsample:
        return _blurred(conv.blur, 2, 1, conv.kernel_size)
    if conv.downsample:
        return _blurred(conv.blur, 1, 2, conv.kernel_size)
    return _Resampling(None, 1, 1, conv.padding) if type(conv.padding) is int else None


def _inner_resampling(module: ModuleType, conv: Any, x: Tensor) -> Optional[_Resampling]:
    """That of a ModulatedConv2d whose call can be skipped.

    Not under autocast, where adding float32 noise or a bias makes the result float32.
    """
    if can_skip(conv, "rosinality.ModulatedConv2d") and not internals.is_autocast_on(x):
        return _resampling(conv, x) if _has_usual_convolutions(module) else None
    return None


def _activation(layer: Any) -> Optional[_Epilogue]:
    if not can_skip(layer, "rosinality.FusedLeakyReLU", "fused_leaky_relu"):
        return None
    return _Epilogue(layer.bias, "lrelu", layer.negative_slope, layer.scale)


def _styles(conv: Any, x: Tensor, style: Tensor) -> Tensor:
    styles: Tensor = conv.modulation(style)
    return styles if styles.dim() == 2 else styles.reshape(x.shape[0], -1)


def _modulate(
    conv: Any,
    x: Tensor,
    styles: Tensor,
    resampling: _Resampling,
    epilogue: _Epilogue = _Epilogue(),  # noqa: B008
    noise: Optional[Tensor] = None,
    noise_gain: Optional[Tensor] = None,
) -> Any:
    f, up, down, padding = resampling
    b, act, alpha, gain = epilogue
    quarter = None
    if up == 2 and f is not None:
        # This filter holds the gain of 4 that the operator applies itself. Undo one of the two.
        quarter = constant("quarter", lambda: 0.25, x)
        f = f * 0.25 if quarter is None else f
    return apply(
        Operands(x, conv.weight.squeeze(0), styles, b, noise, quarter, noise_gain, f),
        Options(
            bool(conv.demodulate),
            None,
            conv.scale,
            up,
            down,
            padding,
            up == 1,
            act,
            alpha,
            gain,
            None,
            "cuda",
            False,
        ),
    )


def modulated_conv2d(module: ModuleType, original: Function) -> Function:
    def forward(self: Any, input: Tensor, style: Tensor) -> Any:
        resampling = _resampling(self, input) if _has_usual_convolutions(module) else None
        # Under autocast, the unfused way multiplies by float32 factors at the end.
        if resampling is None or (
            internals.is_autocast_on(input) and not getattr(self, "fused", True)
        ):
            return original(self, input, style)
        return _modulate(self, input, _styles(self, input, style), resampling)

    return forward


def extended_modulated_conv2d(module: ModuleType, original: Function) -> Function:
    """For forks that add options, and have the usual meaning while these are None or False."""
    usual = modulated_conv2d(module, original)

    def forward(self: Any, input: Tensor, style: Tensor, *more: Any, **options: Any) -> Any:
        if all(value is None or value is False for value in (*more, *options.values())):
            return usual(self, input, style)
        return original(self, input, style, *more, **options)

    return forward


def basicsr_modulated_conv2d(module: ModuleType, original: Function) -> Function:
    def forward(self: Any, x: Tensor, style: Tensor) -> Any:
        if self.eps != 1e-8 or type(self.padding) is not int or not _suits(self, x):
            resampling = None
        elif self.sample_mode == "upsample":
            resampling = _blurred(self.smooth, 2, 1, self.kernel_size, "basicsr.UpFirDnSmooth")
        elif self.sample_mode == "downsample":
            resampling = _blurred(self.smooth, 1, 2, self.kernel_size, "basicsr.UpFirDnSmooth")
        else:
            resampling = _Resampling(None, 1, 1, self.padding)
        if resampling is None:
            return original(self, x, style)
        return _modulate(self, x, _styles(self, x, style), resampling)

    return forward


def _output_size(x: Tensor, kernel_size: int, resampling: _Resampling) -> Tuple[int, ...]:
    _, up, down, padding = resampling
    added = 2 * padding if type(padding) is int else padding[0] + padding[1]
    return tuple((size * up + added - kernel_size + 1) // down for size in shape_of(x)[2:])


def fuse_styled_conv(
    module: ModuleType, layer: Any, x: Tensor, noise: Any, style: Any = None, styles: Any = None
) -> Any:
    """A StyledConv's result, from its `style` or from ready `styles`. None if it has to run."""
    conv, injection, epilogue = layer.conv, layer.noise, _activation(layer.activate)
    if epilogue is None or not can_skip(injection, "rosinality.NoiseInjection"):
        return None
    strength = injection.weight
    if not (
        shape_of(strength) == (1,)
        and strength.dtype == x.dtype
        and (noise is None or (is_one_noise_plane(noise, x) and noise.dtype == x.dtype))
    ):
        return None
    resampling = _inner_resampling(module, conv, x)
    if resampling is None:
        return None
    styles = _styles(conv, x, style) if styles is None else styles
    if noise is None:
        height, width = _output_size(x, conv.kernel_size, resampling)
        noise = x.new_empty(x.shape[0], 1, height, width).normal_()
    return _modulate(conv, x, styles, resampling, epilogue, noise, strength)


def styled_conv(module: ModuleType, original: Function) -> Function:
    def forward(self: Any, input: Tensor, style: Tensor, noise: Any = None) -> Any:
        y = fuse_styled_conv(module, self, input, noise, style)
        return original(self, input, style, noise) if y is None else y

    return forward


def fuse_to_rgb(
    module: ModuleType, layer: Any, x: Tensor, skip: Any, style: Any = None, styles: Any = None
) -> Any:
    """Like `fuse_styled_conv`, for a ToRGB."""
    conv, bias = layer.conv, layer.bias
    resampling = _inner_resampling(module, conv, x)
    if (
        resampling is None
        or bias.dtype != x.dtype
        or shape_of(bias) != (1, shape_of(conv.weight)[1], 1, 1)
    ):
        return None
    styles = _styles(conv, x, style) if styles is None else styles
    image = _modulate(conv, x, styles, resampling, _Epilogue(bias.view(-1)))
    return image if skip is None else image + layer.upsample(skip)


def to_rgb(module: ModuleType, original: Function) -> Function:
    def forward(self: Any, input: Tensor, style: Tensor, skip: Optional[Tensor] = None) -> Any:
        image = fuse_to_rgb(module, self, input, skip, style)
        return original(self, input, style, skip) if image is None else image

    return forward


def equal_linear(module: ModuleType, original: Function) -> Function:
    def forward(self: Any, input: Tensor) -> Any:
        weight, bias = self.weight, self.bias
        if not suits_addmm(input, weight, bias, self.scale, self.lr_mul) or (
            self.activation and module.fused_leaky_relu not in RECOGNISED
        ):
            return original(self, input)
        y = torch.addmm(bias, input, weight.t(), beta=self.lr_mul, alpha=self.scale)
        return module.fused_leaky_relu(y, None) if self.activation else y

    return forward


def equal_conv2d(module: ModuleType, original: Function) -> Function:
    """Copies from before conv2d_gradfix call torch's convolution, whose double backward is slow."""

    def forward(self: Any, input: Tensor) -> Any:
        convolve = vars(module).get("conv2d_gradfix", convolution).conv2d
        weight = self.weight * self.scale
        return convolve(input, weight, bias=self.bias, stride=self.stride, padding=self.padding)

    return forward


def _conv_layer(layers: Any, x: Tensor) -> Optional[Tuple[Any, _Resampling, _Epilogue]]:
    """The parts of a ConvLayer: a sequence of a blur, if any, a convolution and an activation."""
    if not runs_only(layers, torch.nn.Sequential.forward):
        return None
    parts = list(layers)
    activation = _activation(parts[-1]) if parts else None
    if activation is not None:
        parts.pop()
    if len(parts) not in (1, 2) or not can_skip(parts[-1], "rosinality.EqualConv2d"):
        return None
    conv, resampling = parts[-1], None
    if conv.bias is not None or type(conv.padding) is not int or not _suits(conv, x):
        return None
    if len(parts) == 1 and conv.stride == 1:
        resampling = _Resampling(None, 1, 1, conv.padding)
    elif len(parts) == 2 and conv.stride == 2 and conv.padding == 0:
        resampling = _blurred(parts[0], 1, 2, shape_of(conv.weight)[-1])
    return None if resampling is None else (conv, resampling, activation or _Epilogue())


def _convolve(x: Tensor, layer: Tuple[Any, _Resampling, _Epilogue], scale: float) -> Any:
    conv, (f, _, down, padding), (b, act, alpha, gain) = layer
    return apply(
        Operands(x, conv.weight, None, b, None, None, None, f),
        Options(
            False,
            None,
            conv.scale,
            1,
            down,
            padding,
            True,
            act,
            alpha,
            gain * scale,
            None,
            "cuda",
            False,
        ),
    )


def res_block(module: ModuleType, original: Function) -> Function:
    """The discriminator's block. The division of its sum by sqrt(2) moves into both branches."""

    def forward(self: Any, input: Tensor) -> Any:
        first, second, skip = (
            _conv_layer(layers, input) for layers in (self.conv1, self.conv2, self.skip)
        )
        if (
            not (first and second and skip)
            or internals.is_autocast_on(input)
            or not _has_usual_convolutions(module)
        ):
            return original(self, input)
        main = _convolve(_convolve(input, first, 1.0), second, math.sqrt(0.5))
        return main + _convolve(input, skip, math.sqrt(0.5))

    return forward
