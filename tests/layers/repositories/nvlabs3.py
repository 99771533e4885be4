"""A small generator with the classes, attributes and meaning of NVlabs' StyleGAN3."""

import math

import torch
from torch import nn
from torch_utils.ops import conv2d_gradfix, filtered_lrelu


def modulated_conv2d(x, w, s, demodulate=True, padding=0, input_gain=None):
    images = []
    for image, styles in zip(x, s / s.pow(2).mean().sqrt() if demodulate else s):
        kernel = w * styles[:, None, None]
        if demodulate:
            kernel = kernel / w.pow(2).mean((1, 2, 3), keepdim=True).sqrt()
            kernel = kernel / (kernel.pow(2).sum((1, 2, 3), keepdim=True) + 1e-8).sqrt()
        kernel = (kernel if input_gain is None else kernel * input_gain).to(x.dtype)
        images.append(conv2d_gradfix.conv2d(image.contiguous()[None], kernel, padding=padding))
    return torch.cat(images)


class FullyConnectedLayer(nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, 8))
        self.bias = nn.Parameter(torch.ones(outputs))
        self.activation, self.weight_gain, self.bias_gain = "linear", 0.05, 1

    def forward(self, x):
        return nn.functional.linear(x, self.weight * self.weight_gain, self.bias * self.bias_gain)


class SynthesisInput(nn.Module):
    def __init__(self):
        super().__init__()
        self.channels, self.size, self.sampling_rate, self.bandwidth = 6, (9, 8), 6, 1.5
        self.affine = FullyConnectedLayer(4)
        self.weight = nn.Parameter(torch.randn(6, 6))
        self.register_buffer("freqs", torch.randn(6, 2) * 1.5)  # Some fade, and some vanish.
        self.register_buffer("phases", torch.rand(6))
        self.register_buffer("transform", torch.eye(3) + torch.randn(3, 3) / 10)

    def forward(self, w):
        def axis(count):
            return (torch.arange(count).to(w) - (count - 1) / 2) / self.sampling_rate

        images = []
        for motion in self.affine(w):
            c, s, x, y = motion / motion[:2].norm()
            one, zero = torch.ones_like(c), torch.zeros_like(c)
            turn = torch.stack([c, -s, zero, s, c, zero, zero, zero, one]).view(3, 3)
            shift = torch.stack([one, zero, -x, zero, one, -y, zero, zero, one]).view(3, 3)
            fx, fy, delay = (self.freqs @ (turn @ shift @ self.transform)[:2]).t()
            excess = (fx * fx + fy * fy).sqrt() - self.bandwidth
            strength = (1 - excess / (self.sampling_rate / 2 - self.bandwidth)).clamp(0, 1)
            turns = axis(self.size[0])[:, None] * fx + axis(self.size[1])[:, None, None] * fy
            waves = torch.sin(2 * math.pi * (turns + delay + self.phases)) * strength
            images.append(waves @ self.weight.t() / self.channels**0.5)
        return torch.stack(images).permute(0, 3, 1, 2)


class SynthesisLayer(nn.Module):
    def __init__(self, inputs, outputs, in_size, is_torgb):
        super().__init__()
        self.in_channels, self.in_size, self.is_torgb = inputs, in_size, is_torgb
        self.conv_kernel, self.up_factor = (1, 1) if is_torgb else (3, 2)
        self.down_factor, self.padding = self.up_factor, 0 if is_torgb else [0, -1, 1, 0]
        self.use_fp16, self.conv_clamp, self.magnitude_ema_beta = False, 2, 0.75
        self.affine = FullyConnectedLayer(inputs)
        self.weight = nn.Parameter(torch.randn(outputs, inputs, self.conv_kernel, self.conv_kernel))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.register_buffer("magnitude_ema", torch.tensor(0.7))
        for name in "up_filter", "down_filter":
            self.register_buffer(name, None if is_torgb else torch.tensor([1.0, 3, 3, 1]) / 8)

    def forward(self, x, w, noise_mode="random", force_fp32=False, update_emas=False):
        if update_emas:
            change = x.detach().float().pow(2).mean() - self.magnitude_ema
            self.magnitude_ema += (1 - self.magnitude_ema_beta) * change
        styles = self.affine(w) * (self.in_channels**-0.5 if self.is_torgb else 1)
        x = x.half() if self.use_fp16 and x.is_cuda and not force_fp32 else x.float()
        options = not self.is_torgb, self.conv_kernel - 1, self.magnitude_ema**-0.5
        y = modulated_conv2d(x, self.weight, styles, *options)
        tensors = y, self.up_filter, self.down_filter, self.bias.to(y.dtype)
        activation = (1, 1) if self.is_torgb else (2**0.5, 0.2)
        return filtered_lrelu.filtered_lrelu(
            *tensors, self.up_factor, self.down_factor, self.padding, *activation, self.conv_clamp
        )


class SynthesisNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.input = SynthesisInput()
        self.first = SynthesisLayer(6, 5, (9, 8), False)
        self.last = SynthesisLayer(5, 3, (8, 8), True)

    def forward(self, ws, noise_mode="random", update_emas=False):
        x = self.first(self.input(ws[:, 0]), ws[:, 1], noise_mode, update_emas=update_emas)
        return self.last(x, ws[:, 2], noise_mode, update_emas=update_emas)
