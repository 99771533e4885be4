"""The layers of NVlabs' StyleGAN3."""

import math
from types import ModuleType
from typing import Optional, Sequence, Union

import torch
from torch import Tensor

from ...ops import torch_internals as internals
from ...ops.arguments import shape_of
from ...ops.modulated_conv2d.spec import Operands, Options
from ..common.assumptions import is_unchanged
from ..common.checks import are_ordinary, is_in_dynamo, is_planar
from ..common.family import Function
from ..common.fusing import Resumed, convolve
from ..stylegan2.network import styles_of
from .attributes import SynthesisInput, SynthesisLayer


def _can_fuse(x: Tensor, weight: Tensor) -> bool:
    """Not under torch.compile: NumPy's sizes break its graph, and it then fails on our strides."""
    return not is_in_dynamo() and are_ordinary((x, weight)) and is_planar(weight)


def _convolve(
    x: Tensor,
    weight: Tensor,
    styles: Tensor,
    demodulate: bool,
    padding: int,
    input_gain: Optional[Tensor],
    weight_gain: float,
    may_pad_rows: bool,
) -> Optional[Tensor]:
    # The original's result is contiguous even for the channels-last x that the first layer gets.
    operands = Operands(x.contiguous(), weight, styles, input_gain=input_gain)
    normalize = "rms" if demodulate else None
    options = Options(
        demodulate, normalize, weight_gain, padding=padding, may_pad_rows=may_pad_rows
    )
    return convolve(operands, options)


def modulated_conv2d(module: ModuleType, original: Function) -> Function:
    def function(
        x: Tensor,
        w: Tensor,
        s: Tensor,
        demodulate: bool,
        padding: Union[int, Sequence[int]],
        input_gain: Optional[Tensor],
    ) -> Tensor:
        # A pair of paddings is (y, x) there, and (x, y) here.
        if type(padding) is int and _can_fuse(x, w):
            y = _convolve(x, w, s, bool(demodulate), padding, input_gain, 1.0, False)
            if y is not None:
                return y
        return original(x, w, s, demodulate, padding, input_gain)

    return function


def _mean_square(x: Tensor) -> Tensor:
    if x.is_cuda:  # One pass, and no float32 copy. The CPU's `norm` is too inexact on a long sum.
        norm: Tensor = x.norm(2, dtype=torch.float32)
        return norm.square() / x.numel()
    return x.float().square().mean()


def synthesis_layer(module: ModuleType, original: Function) -> Function:
    def forward(
        self: SynthesisLayer,
        x: Tensor,
        w: Tensor,
        noise_mode: str,
        force_fp32: bool,
        update_emas: bool,
    ) -> Tensor:
        magnitude = self.magnitude_ema
        if not (
            _can_fuse(x, self.weight)
            and noise_mode in ("random", "const", "none")
            and shape_of(x)[2:] == (int(self.in_size[1]), int(self.in_size[0]))
        ):
            return original(self, x, w, noise_mode, force_fp32, update_emas)
        if update_emas:
            magnitude.lerp_(_mean_square(x.detach()), 1 - self.magnitude_ema_beta)
        input_gain = magnitude.rsqrt()
        styles, weight = styles_of(self.affine, w), self.weight
        kernel = self.conv_kernel
        if self.is_torgb:
            weight_gain, gain, slope = 1 / (kernel * math.sqrt(self.in_channels)), 1.0, 1.0
        else:
            weight_gain, gain, slope = 1.0, math.sqrt(2), 0.2
        cast = x.half() if self.use_fp16 and not force_fp32 and x.is_cuda else x.float()
        filtered_lrelu: Function = module.filtered_lrelu.filtered_lrelu
        options = not self.is_torgb, kernel - 1, input_gain, weight_gain
        y = _convolve(cast, weight, styles, *options, may_pad_rows=is_unchanged(filtered_lrelu))
        if y is None:
            resumed = Resumed(self, affine=lambda w: styles)
            return original(resumed, x, w, noise_mode, force_fp32, False)
        return filtered_lrelu(
            x=y,
            fu=self.up_filter,
            fd=self.down_filter,
            b=self.bias.to(y.dtype),
            up=self.up_factor,
            down=self.down_factor,
            padding=self.padding,
            gain=gain,
            slope=slope,
            clamp=self.conv_clamp,
        )

    return forward


def _positions(count: int, sampling_rate: float, like: Tensor) -> Tensor:
    """Where the samples of one axis lie about its middle, times 2 pi."""
    end = math.pi * (count - 1) / sampling_rate
    return torch.linspace(-end, end, count, dtype=like.dtype, device=like.device)


def _fourier_features(layer: SynthesisInput, w: Tensor) -> Tensor:
    """Plane waves, turned and shifted as w says, and then by the user's `transform`.

    No number goes from the host into a tensor, so this neither waits for the GPU nor stops a graph.
    """
    motion = styles_of(layer.affine, w)
    motion = motion / motion[:, :2].norm(dim=1, keepdim=True)
    cos, sin = motion[:, 0], motion[:, 1]
    rotation = torch.stack([cos, -sin, sin, cos], 1).view(-1, 2, 2)
    user = layer.transform
    shifted = torch.addcmul(user[:2], motion[:, 2:, None], user[2], value=-1)
    waves = layer.freqs @ torch.bmm(rotation, shifted)  # [N, C, 3]: two frequencies and a phase.

    # A wave fades out between the bandwidth and the Nyquist frequency, which may be the same.
    nyquist = float(layer.sampling_rate) / 2
    headroom = nyquist - waves[:, :, :2].norm(dim=2)
    amplitudes = (headroom / (nyquist - float(layer.bandwidth))).clamp(0.0, 1.0)

    width, height = int(layer.size[0]), int(layer.size[1])
    columns = _positions(width, 2 * nyquist, waves)
    rows = columns if height == width else _positions(height, 2 * nyquist, waves)
    along_x, along_y, phases = waves[:, None, None].unbind(4)
    angles = torch.addcmul((phases + layer.phases) * (2 * math.pi), rows[:, None, None], along_y)
    angles = torch.addcmul(angles, columns[:, None], along_x)  # [N, H, W, C]
    features = angles.sin() * amplitudes[:, None, None]
    weight = layer.weight / math.sqrt(layer.channels)
    return torch.nn.functional.linear(features, weight).permute(0, 3, 1, 2)


def synthesis_input(module: ModuleType, original: Function) -> Function:
    def forward(self: SynthesisInput, w: Tensor) -> Tensor:
        transform, freqs, phases = self.transform, self.freqs, self.phases
        is_usual = (
            are_ordinary((w, transform, freqs, phases, self.weight))
            and not internals.is_autocast_on(w)
            and (shape_of(transform), freqs.dim(), phases.dim()) == ((3, 3), 2, 1)
            and not any(isinstance(each, Tensor) for each in (self.sampling_rate, self.bandwidth))
        )
        return _fourier_features(self, w) if is_usual else original(self, w)

    return forward


def contiguous_synthesis_input(module: ModuleType, original: Function) -> Function:
    """StyleGAN-XL's."""
    usual = synthesis_input(module, original)

    def forward(self: SynthesisInput, w: Tensor) -> Tensor:
        return usual(self, w).contiguous()

    return forward
