"""What we read of the repository's layers. These classes only serve the type checker."""

from typing import Optional

from torch import Tensor
from torch.nn import Module


class FullyConnectedLayer(Module):
    weight: Tensor
    bias: Optional[Tensor]
    weight_gain: float
    bias_gain: float
    activation: str


class Conv2dLayer(Module):
    weight: Tensor
    bias: Optional[Tensor]
    resample_filter: Tensor
    weight_gain: float
    up: int
    down: int
    padding: int
    activation: str
    act_gain: float
    conv_clamp: Optional[float]


class ToRGBLayer(Module):
    affine: FullyConnectedLayer
    weight: Tensor
    bias: Tensor
    weight_gain: float
    conv_clamp: Optional[float]


class SynthesisLayer(Conv2dLayer):
    affine: FullyConnectedLayer
    resolution: int
    square: bool  # Only StyleGAN-Human's has it.
    use_noise: bool
    noise_const: Tensor
    noise_strength: Tensor
