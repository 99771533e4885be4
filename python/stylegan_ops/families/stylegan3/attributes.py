"""What we read of the repository's layers. These classes only serve the type checker."""

from typing import Optional, Sequence

from torch import Tensor
from torch.nn import Module


class SynthesisInput(Module):
    affine: Module
    weight: Tensor
    transform: Tensor
    freqs: Tensor
    phases: Tensor
    channels: int
    size: Sequence[int]
    sampling_rate: float
    bandwidth: float


class SynthesisLayer(Module):
    affine: Module
    weight: Tensor
    bias: Tensor
    magnitude_ema: Tensor
    magnitude_ema_beta: float
    in_channels: int
    in_size: Sequence[int]
    conv_kernel: int
    is_torgb: bool
    use_fp16: bool
    up_filter: Optional[Tensor]
    down_filter: Optional[Tensor]
    up_factor: int
    down_factor: int
    padding: Sequence[int]
    conv_clamp: Optional[float]
