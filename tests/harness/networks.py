"""Small networks that use every operator, through the public API and through `compat`."""

import torch

from harness.calls import OPERATORS, Layer, noise
from stylegan_ops.compat import rosinality
from stylegan_ops.compat.nvlabs import bias_act, conv2d_resample, filtered_lrelu, fma, upfirdn2d


class Public(torch.nn.Sequential):
    def __init__(self):
        down = Layer("conv2d_resample", seed=2)
        down.options.update(up=1, down=2)
        curved = Layer("bias_act", seed=2)
        curved.options.update(act="swish")
        super().__init__(*map(Layer, OPERATORS), down, Layer("downsample2d"), curved)


class Compat(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.activate = rosinality.FusedLeakyReLU(3, negative_slope=0.1)
        self.activate.bias.data = noise(3, seed=1)
        self.w = torch.nn.Parameter(noise(3, 3, 3, 3, seed=2) / 5)
        self.b = torch.nn.Parameter(noise(3, seed=3) / 3)
        self.register_buffer("blur", upfirdn2d.setup_filter([1, 3, 3, 2]))
        self.register_buffer("taps", upfirdn2d.setup_filter(list(range(1, 13))))

    def forward(self, x):
        x = self.activate(rosinality.upfirdn2d(x, self.blur * 4, up=2, pad=(2, 1)))
        x = rosinality.conv2d_gradfix.conv2d(x, self.w, padding=1)
        x = conv2d_resample.conv2d_resample(x, self.w, self.blur, down=2, padding=1)
        x = bias_act.bias_act(fma.fma(x, x.tanh(), x), self.b, act="lrelu", clamp=2)
        x = filtered_lrelu.filtered_lrelu(x, self.taps, self.taps, self.b, 2, 2, 11, clamp=1)
        return bias_act.bias_act(upfirdn2d.upsample2d(x, self.taps), self.b, clamp=0.5)


NETWORKS = {"public": Public, "compat": Compat}
