"""A small network with the classes, attributes and meaning of rosinality's StyleGAN2."""

import random

import torch
from op import fused_leaky_relu, upfirdn2d
from torch import nn
from torch.nn import functional


class FusedLeakyReLU(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.bias, self.negative_slope, self.scale = nn.Parameter(torch.zeros(channels)), 0.2, 1.2

    def forward(self, input):
        return fused_leaky_relu(
            input, self.bias, negative_slope=self.negative_slope, scale=self.scale
        )


class Blur(nn.Module):
    def __init__(self, pad, total=1):
        super().__init__()
        self.register_buffer("kernel", torch.rand(4, 4) * total / 8)  # A flip would show.
        self.pad = pad

    def forward(self, input):
        return upfirdn2d(input, self.kernel, 1, 1, self.pad)


class Upsample(Blur):
    def forward(self, input):
        return upfirdn2d(input, self.kernel, 2, 1, self.pad)


class EqualLinear(nn.Module):
    def __init__(self, inputs, outputs, activation=None):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs))
        self.bias = nn.Parameter(torch.full([outputs], 0.0 if activation else 2.0))
        self.activation, self.scale, self.lr_mul = activation, inputs**-0.5, 0.5

    def forward(self, input):
        y = functional.linear(input, self.scale * self.weight, self.lr_mul * self.bias)
        return fused_leaky_relu(y) if self.activation else y


class EqualConv2d(nn.Module):
    def __init__(self, inputs, outputs, size, stride):
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.randn(outputs, inputs, size, size)), None
        self.scale, self.stride = inputs**-0.5 / size, stride
        self.padding = size // 2 if stride == 1 else 0

    def forward(self, input):
        return torch.conv2d(input, self.scale * self.weight, self.bias, self.stride, self.padding)


class ModulatedConv2d(nn.Module):
    def __init__(self, inputs, outputs, size, upsample=False, downsample=False):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(1, outputs, inputs, size, size))
        self.modulation = EqualLinear(8, inputs)
        self.kernel_size, self.padding, self.scale = size, size // 2, inputs**-0.5 / size
        self.upsample, self.downsample, self.demodulate = upsample, downsample, size > 1
        if upsample or downsample:
            self.blur = Blur((1, 1), 4) if upsample else Blur((2, 2))

    def forward(self, input, style):
        styles = self.modulation(style).view(len(input), 1, -1, 1, 1)
        kernels = self.scale * self.weight * styles
        if self.demodulate:
            kernels = kernels / (kernels.pow(2).sum((2, 3, 4), keepdim=True) + 1e-8).sqrt()
        pairs = zip((self.blur(input) if self.downsample else input).split(1), kernels)
        if self.upsample:
            parts = [torch.conv_transpose2d(x, w.transpose(0, 1), stride=2) for x, w in pairs]
            return self.blur(torch.cat(parts))
        stride, padding = (2, 0) if self.downsample else (1, self.padding)
        return torch.cat([torch.conv2d(x, w, None, stride, padding) for x, w in pairs])


class NoiseInjection(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(1))

    def forward(self, image, noise=None):
        drawn = torch.randn_like(image[:, :1].contiguous()) if noise is None else noise
        return drawn * self.weight + image


class StyledConv(nn.Module):
    def __init__(self, inputs, outputs, **resampling):
        super().__init__()
        self.conv = ModulatedConv2d(inputs, outputs, 3, **resampling)
        self.noise, self.activate = NoiseInjection(), FusedLeakyReLU(outputs)

    def forward(self, input, style, noise=None):
        return self.activate(self.noise(self.conv(input, style), noise))


class ToRGB(nn.Module):
    def __init__(self, inputs):
        super().__init__()
        self.conv, self.upsample = ModulatedConv2d(inputs, 3, 1), Upsample((2, 1), 4)
        self.bias = nn.Parameter(torch.zeros(1, 3, 1, 1))

    def forward(self, input, style, skip=None):
        return self.conv(input, style) + self.bias + (0 if skip is None else self.upsample(skip))


class ConstantInput(nn.Module):
    def __init__(self):
        super().__init__()
        self.input = nn.Parameter(torch.randn(1, 6, 8, 8))

    def forward(self, input):
        return self.input.repeat(input.shape[0], 1, 1, 1)


class Generator(nn.Module):
    def __init__(self):
        super().__init__()
        self.style, self.input = nn.Sequential(EqualLinear(8, 8, "fused_lrelu")), ConstantInput()
        self.conv1, self.to_rgb1 = StyledConv(6, 6, downsample=True), ToRGB(6)
        self.convs = nn.ModuleList([StyledConv(6, 5, upsample=True), StyledConv(5, 4)])
        self.to_rgbs, self.noises = nn.ModuleList([ToRGB(4)]), nn.Module()
        self.num_layers, self.n_latent = 3, 4
        for i, size in enumerate([4, 8, 8]):
            self.noises.register_buffer(f"noise_{i}", torch.randn(1, 1, size, size))

    def forward(
        self,
        styles,
        return_latents=False,
        inject_index=None,
        truncation=1,
        input_is_latent=False,
        noise=None,
        randomize_noise=True,
    ):
        ws = styles[0] if input_is_latent else self.style(styles[0])
        ws = ws * truncation if truncation < 1 else ws
        ws = ws if ws.dim() == 3 else torch.stack([ws] * 4, 1)
        if len(styles) == 2:
            start = inject_index or random.randint(1, 3)
            other = styles[1] if input_is_latent else self.style(styles[1])
            ws = torch.cat([ws[:, :start], torch.stack([other] * (4 - start), 1)], 1)
        noise = noise or [None if randomize_noise else each for each in self.noises.buffers()]
        x = self.conv1(self.input(ws), ws[:, 0], noise[0])
        image = self.to_rgb1(x, ws[:, 1])
        x = self.convs[1](self.convs[0](x, ws[:, 1], noise[1]), ws[:, 2], noise[2])
        return self.to_rgbs[0](x, ws[:, 3], image), ws if return_latents else None


class Synthesis(Generator):
    """With the arguments of the other families."""

    def forward(self, ws, noise_mode="random"):
        options = {"input_is_latent": True, "randomize_noise": noise_mode == "random"}
        return super().forward([ws], **options)[0]


class ResBlock(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.conv1 = nn.Sequential(EqualConv2d(inputs, inputs, 3, 1), FusedLeakyReLU(inputs))
        self.conv2 = nn.Sequential(
            Blur((2, 2)), EqualConv2d(inputs, outputs, 3, 2), FusedLeakyReLU(outputs)
        )
        self.skip = nn.Sequential(Blur((1, 1)), EqualConv2d(inputs, outputs, 1, 2))

    def forward(self, input):
        return 0.5**0.5 * (self.conv2(self.conv1(input)) + self.skip(input))


class Discriminator(nn.Module):
    def __init__(self):
        super().__init__()
        from_rgb = nn.Sequential(EqualConv2d(3, 4, 1, 1), FusedLeakyReLU(4))
        self.convs = nn.Sequential(from_rgb, ResBlock(4, 4))
        self.head = nn.Sequential(EqualLinear(64, 8, "fused_lrelu"), EqualLinear(8, 1))

    def forward(self, images):
        return self.head(self.convs(images).flatten(1))
