"""A small StyleGAN2 generator: mapping, modulated convolutions, noise and skip connections."""

import torch
from op import FusedLeakyReLU, fused_leaky_relu, upfirdn2d
from torch import nn
from torch.nn import functional

WIDTH = 8


class Modulated(nn.Module):
    is_grouped = False  # One group for each image, as upstream does it; that fixes the batch size.

    def __init__(self, outputs, size):
        super().__init__()
        self.style = nn.Linear(WIDTH, WIDTH)
        self.weight = nn.Parameter(torch.randn(outputs, WIDTH, size, size))

    def forward(self, x, w, blur=None):
        style = self.style(w)[:, :, None, None] + 1
        if blur is None and self.is_grouped:
            batch, _, height, width = x.shape
            weight = (self.weight * style[:, None]).reshape(batch * 3, WIDTH, 1, 1)
            x = functional.conv2d(x.reshape(1, batch * WIDTH, height, width), weight, groups=batch)
            x = x.reshape(batch, 3, height, width)
        elif blur is None:
            x = functional.conv2d(x * style, self.weight)
        else:
            x = functional.conv_transpose2d(x * style, self.weight.transpose(0, 1), stride=2)
            x = upfirdn2d(x, blur, pad=(1, 1))
        return x * (self.weight * style[:, None]).pow(2).sum([2, 3, 4]).rsqrt()[:, :, None, None]


class Block(nn.Module):
    def __init__(self, resolution):
        super().__init__()
        taps = torch.tensor([1.0, 3.0, 3.0, 1.0]) / 4
        self.register_buffer("blur", taps[:, None] * taps)
        self.register_buffer("noise", torch.randn(resolution, resolution) / 10)
        self.convolve, self.to_rgb = Modulated(WIDTH, 3), Modulated(3, 1)
        self.activate = FusedLeakyReLU(WIDTH, 0.1)

    def forward(self, x, image, w):
        x = self.activate(self.convolve(x, w, self.blur) + self.noise)
        return x, upfirdn2d(image, self.blur, up=2, pad=(2, 1)) + self.to_rgb(x, w)


class Generator(nn.Module):
    def __init__(self):
        super().__init__()
        self.mapping = nn.Linear(WIDTH, WIDTH)
        self.activation = fused_leaky_relu  # A pickle of the model has to name this function.
        self.start = nn.Parameter(torch.randn(1, WIDTH, 4, 4))
        self.to_rgb = Modulated(3, 1)
        self.blocks = nn.ModuleList([Block(8), Block(16)])

    def forward(self, z):
        w = self.activation(z @ self.mapping.weight, self.mapping.bias)
        x = self.start.expand(w.shape[0], -1, -1, -1)
        image = self.to_rgb(x, w)
        for block in self.blocks:
            x, image = block(x, image, w)
        return image
