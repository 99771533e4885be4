"""What we read of the repository's layers. These classes only serve the type checker."""

from typing import Optional, Sequence

from torch import Tensor
from torch.nn import Module, ModuleList, Sequential


class Blur(Module):
    kernel: Tensor
    pad: Sequence[int]


class FusedLeakyReLU(Module):
    bias: Optional[Tensor]
    negative_slope: float
    scale: float


class NoiseInjection(Module):
    weight: Tensor


class Equalised(Module):
    weight: Tensor
    scale: float


class EqualLinear(Equalised):
    bias: Tensor
    lr_mul: float
    activation: Optional[str]


class EqualConv2d(Equalised):
    bias: Optional[Tensor]
    stride: int
    padding: int


class ModulatedConv2d(Equalised):
    modulation: EqualLinear
    demodulate: bool
    upsample: bool
    downsample: bool
    blur: Blur
    padding: int


class StyledConv(Module):
    conv: ModulatedConv2d
    noise: NoiseInjection
    activate: FusedLeakyReLU


class ToRGB(Module):
    conv: ModulatedConv2d
    bias: Tensor
    upsample: Module


class Generator(Module):
    style: Module
    input: Module
    conv1: StyledConv
    to_rgb1: ToRGB
    convs: ModuleList
    to_rgbs: ModuleList
    noises: Module
    num_layers: int
    n_latent: int


class ResBlock(Module):
    conv1: Sequential
    conv2: Sequential
    skip: Sequential


class Discriminator(Module):
    convs: Sequential
