"""The discriminator's layers in rosinality's model.py."""

import functools
import math
from types import FunctionType, ModuleType
from typing import NamedTuple, Optional, Tuple, cast

from torch import Tensor
from torch.nn import Module, Sequential

from ...ops import autograd, convolution, filters
from ...ops import torch_internals as internals
from ...ops.arguments import shape_of
from ...ops.compiling import constant_when_compiled
from ...ops.modulated_conv2d.spec import Operands, Options
from ...reads import libraries
from ...reads.modules import only_runs_forward
from ...reads.redirect import copy_of
from ..common.checks import are_ordinary, can_skip
from ..common.family import Function
from ..common.fusing import Resumed, convolve
from . import parts, table
from .attributes import Blur, Discriminator, EqualConv2d, FusedLeakyReLU, ResBlock
from .parts import NO_EPILOGUE, Epilogue, Resampling


def equal_conv2d(module: ModuleType, original: Function) -> Function:
    """Copies from before conv2d_gradfix call torch's convolution, whose double backward is slow.

    From RGB there is too little arithmetic for cuDNN, and our kernel moves the images only once.
    """

    def forward(self: EqualConv2d, x: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        if not are_ordinary((x, weight, bias)):
            return original(self, x)
        is_from_rgb = (*shape_of(weight)[1:], self.stride, self.padding) == (3, 1, 1, 1, 0)
        if is_from_rgb and x.is_cuda and parts.suits(x, weight, self.scale):
            y = convolve(Operands(x, weight, b=bias), Options(False, None, self.scale))
            if y is not None:
                return y
        return convolution.conv2d(x, weight * self.scale, bias, self.stride, self.padding)

    return forward


class _ConvLayer(NamedTuple):
    """A sequence of a blur, if any, a convolution and an activation, if any."""

    weight: Tensor
    scale: float
    resampling: Resampling
    epilogue: Epilogue

    def convolve(self, x: Optional[Tensor], factor: float) -> Optional[Tensor]:
        (f, _, down, padding), (b, act, alpha, gain) = self.resampling, self.epilogue
        options = Options(
            False, None, self.scale, 1, down, padding, True, act, alpha, gain * factor
        )
        return None if x is None else convolve(Operands(x, self.weight, b=b, f=f), options)

    def on_branch(self, x: Tensor, factor: float) -> Tuple[Tensor, Optional[Tensor]]:
        """What the other branch is to read in x's place, and `convolve`'s result."""
        f, _, down, padding = self.resampling
        if f is None or not autograd.is_recorded((x,)) or self.weight.shape[2:] != (1, 1):
            return x, self.convolve(x, factor)
        try:
            x, shrunk = filters.downsample2d_on_branch(x, f.clone(), down, padding)
        except (TypeError, ValueError):
            return x, None
        return x, self._replace(resampling=Resampling(None, 1, 1, 0)).convolve(shrunk, factor)


@constant_when_compiled
def _runs_in_sequence(kind: type) -> bool:
    """Whether an instance of this class calls what it lists, by torch's own code."""
    methods = [getattr(kind, name, None) for name in ("forward", "__iter__")]
    is_torchs = all(libraries.home_of(each) == Sequential.__module__ for each in methods)
    return is_torchs and methods[0] is Sequential.forward and kind.__call__ is Module.__call__


def _is_plain(sequence: Sequential) -> bool:
    return _runs_in_sequence(type(sequence)) and only_runs_forward(sequence) and len(sequence) > 0


def _conv_layer(sequence: Sequential, x: Tensor) -> Optional[_ConvLayer]:
    """None if it has to run."""
    if not _is_plain(sequence):
        return None
    layers = list(sequence)
    epilogue = parts.activation(cast(FusedLeakyReLU, layers[-1]), x)
    if epilogue is not None:
        layers.pop()
    if len(layers) not in (1, 2) or not can_skip(layers[-1], table.EQUAL_CONV2D):
        return None
    conv, resampling = cast(EqualConv2d, layers[-1]), None
    weight = conv.weight
    if conv.bias is not None or not parts.suits(x, weight, conv.scale):
        return None
    if len(layers) == 1 and conv.stride == 1:
        resampling = parts.padded(conv.padding)
    elif len(layers) == 2 and conv.stride == 2 and conv.padding == 0:
        resampling = parts.blurred(cast(Blur, layers[0]), 1, 2, weight)
    return resampling and _ConvLayer(weight, conv.scale, resampling, epilogue or NO_EPILOGUE)


def res_block(module: ModuleType, original: Function) -> Function:
    """The division of its sum by sqrt(2) moves into both branches."""

    def forward(self: ResBlock, x: Tensor) -> Tensor:
        if not are_ordinary((x,)) or internals.is_autocast_on(x):
            return original(self, x)
        first, second, skip = (_conv_layer(each, x) for each in (self.conv1, self.conv2, self.skip))
        if not (first and second and skip):
            return original(self, x)
        trunk, shortcut = skip.on_branch(x, math.sqrt(0.5))
        main = second.convolve(first.convolve(trunk, 1.0), math.sqrt(0.5))
        return original(self, x) if main is None or shortcut is None else main + shortcut

    return forward


def discriminator(module: ModuleType, original: FunctionType) -> Function:
    """Its own code runs. The layer from RGB has no `forward` to replace, and is fused here."""
    own = copy_of(original)  # To call this one is no fallback, which `--verbose` would count.

    def forward(self: Discriminator, x: Tensor) -> Tensor:
        convs = self.convs
        if not are_ordinary((x,)) or internals.is_autocast_on(x) or not _is_plain(convs):
            return cast(Tensor, original(self, x))
        first, *blocks = convs
        from_rgb = _conv_layer(cast(Sequential, first), x)
        y = from_rgb.convolve(x, 1.0) if from_rgb else None
        if y is None:
            return cast(Tensor, original(self, x))
        features = functools.reduce(lambda y, block: block(y), blocks, y)
        return cast(Tensor, own(Resumed(self, convs=lambda x: features), x))

    return forward
