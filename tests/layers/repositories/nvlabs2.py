"""A small network with the classes, attributes and meaning of NVlabs' StyleGAN2."""

import torch
from torch import nn
from torch_utils import misc
from torch_utils.ops import bias_act, conv2d_resample, upfirdn2d


@misc.profiled_function
def modulated_conv2d(
    x,
    weight,
    styles,
    noise=None,
    up=1,
    down=1,
    padding=0,
    resample_filter=None,
    demodulate=True,
    flip_weight=True,
    fused_modconv=True,
):
    kernels = weight[None] * styles[:, None, :, None, None]
    if demodulate:
        kernels = kernels / (kernels.pow(2).sum((2, 3, 4), keepdim=True) + 1e-8).sqrt()
    options = resample_filter, up, down, padding, len(x), flip_weight
    stacked = x.reshape(1, -1, x.shape[2], x.shape[3])
    y = conv2d_resample.conv2d_resample(stacked, kernels.flatten(0, 1).to(x.dtype), *options)
    y = y.reshape(len(x), len(weight), y.shape[2], y.shape[3])
    return y if noise is None else y + noise.to(y.dtype)


class FullyConnectedLayer(nn.Module):
    def __init__(self, inputs, outputs, activation="linear", rate=1, start=0.0):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, inputs) / rate)
        self.bias = nn.Parameter(torch.full([outputs], start))
        self.activation, self.weight_gain, self.bias_gain = activation, rate * inputs**-0.5, rate

    def forward(self, x):
        y = x @ (self.weight * self.weight_gain).to(x.dtype).t()
        b = self.bias.to(x.dtype) * self.bias_gain
        return (
            y + b.to(y.dtype)
            if self.activation == "linear"
            else bias_act.bias_act(y, b, act=self.activation)
        )


class Conv2dLayer(nn.Module):
    def __init__(self, inputs, outputs, size, activation="lrelu", up=1, down=1):
        super().__init__()
        is_linear = activation == "linear"
        self.weight = nn.Parameter(torch.randn(outputs, inputs, size, size))
        self.bias = None if is_linear else nn.Parameter(torch.zeros(outputs))
        self.register_buffer("resample_filter", upfirdn2d.setup_filter([1, 3, 3, 1]))
        self.activation, self.up, self.down, self.padding = activation, up, down, size // 2
        self.act_gain, self.conv_clamp = (1, None) if is_linear else (2**0.5, 2)
        self.weight_gain = inputs**-0.5 / size

    def forward(self, x, gain=1):
        options = self.resample_filter, self.up, self.down, self.padding, 1, self.up == 1
        weight = (self.weight * self.weight_gain).to(x.dtype)
        y = conv2d_resample.conv2d_resample(x, weight, *options)
        bias = None if self.bias is None else self.bias.to(x.dtype)
        limit = self.conv_clamp and self.conv_clamp * gain
        return bias_act.bias_act(y, bias, 1, self.activation, None, self.act_gain * gain, limit)


class SynthesisLayer(nn.Module):
    def __init__(self, inputs, outputs, resolution, up):
        super().__init__()
        self.affine = FullyConnectedLayer(8, inputs, start=1.0)
        self.weight = nn.Parameter(torch.randn(outputs, inputs, 3, 3))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.noise_strength = nn.Parameter(torch.zeros(()))
        self.register_buffer("noise_const", torch.randn(resolution, resolution))
        self.register_buffer("resample_filter", upfirdn2d.setup_filter([1, 3, 3, 1]))
        self.resolution, self.up, self.padding, self.use_noise = resolution, up, 1, True
        self.activation, self.act_gain, self.conv_clamp = "lrelu", 2**0.5, 2

    def forward(self, x, w, noise_mode="random", fused_modconv=True, gain=1):
        misc.assert_shape(x, [None, None, self.resolution // self.up])
        styles = self.affine(w)
        noise = {"random": None, "const": self.noise_const, "none": None}[noise_mode]
        if noise_mode == "random":
            noise = torch.randn(len(x), 1, self.resolution, self.resolution, device=x.device)
        noise = noise * self.noise_strength if self.use_noise and noise is not None else None
        options = self.up, 1, self.padding, self.resample_filter, True, self.up == 1
        y = modulated_conv2d(x, self.weight, styles, noise, *options)
        limit = self.conv_clamp and self.conv_clamp * gain
        return bias_act.bias_act(
            y, self.bias.to(y.dtype), 1, self.activation, None, self.act_gain * gain, limit
        )


class ToRGBLayer(nn.Module):
    def __init__(self, inputs):
        super().__init__()
        self.affine = FullyConnectedLayer(8, inputs, start=1.0)
        self.weight = nn.Parameter(torch.randn(3, inputs, 1, 1))
        self.bias = nn.Parameter(torch.zeros(3))
        self.weight_gain, self.conv_clamp = inputs**-0.5, 2

    def forward(self, x, w, fused_modconv=True):
        y = modulated_conv2d(x, self.weight * self.weight_gain, self.affine(w), demodulate=False)
        return bias_act.bias_act(y, self.bias.to(y.dtype), clamp=self.conv_clamp)


class SynthesisNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.const = nn.Parameter(torch.randn(1, 6, 4, 4))
        self.first, self.second = SynthesisLayer(6, 6, 4, 1), SynthesisLayer(6, 5, 8, 2)
        self.shortcut = Conv2dLayer(6, 5, 1, "linear", up=2)
        self.torgb = ToRGBLayer(5)

    def forward(self, ws, noise_mode="random"):
        x = self.first(self.const.repeat(ws.shape[0], 1, 1, 1), ws[:, 0], noise_mode)
        x = self.shortcut(x, 0.7).add_(self.second(x, ws[:, 1], noise_mode, gain=0.7))
        return self.torgb(x, ws[:, 2])


class Discriminator(nn.Module):
    def __init__(self):
        super().__init__()
        self.main = nn.Sequential(Conv2dLayer(3, 4, 1), Conv2dLayer(4, 4, 3, down=2))
        self.skip = Conv2dLayer(3, 4, 1, "linear", down=2)
        self.head = nn.Sequential(
            FullyConnectedLayer(64, 8, "lrelu", rate=0.5), FullyConnectedLayer(8, 1)
        )

    def forward(self, images):
        return self.head(self.skip(images, 0.7).add_(self.main(images)).flatten(1))
