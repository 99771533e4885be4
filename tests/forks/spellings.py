"""StyleGAN's operators and layers in plain PyTorch, each in several spellings."""

import math

import torch
from torch import nn
from torch.nn import functional as F


def fir_by_assignment(x, f, up, down, pads):
    n, c, h, w = x.shape
    wide = x.new_zeros(n * c, 1, h * up, w * up, dtype=x.dtype)
    wide[..., ::up, ::up] = x.flatten(0, 1)[:, None]
    y = F.conv2d(F.pad(wide, pads), f.flip(0, 1)[None, None], stride=down)
    return y.view(n, c, *y.shape[2:])


def _with_zeros(x, axis, up):
    amounts = [0, 0] * (x.dim() - axis - 1) + [0, up - 1]
    return F.pad(x.unsqueeze(axis + 1), amounts).flatten(axis, axis + 1)


def fir_by_groups(x, f, up, down, pads):
    """A correlation, with a gain."""
    x = F.pad(_with_zeros(_with_zeros(x, 3, up), 2, up), pads)
    weight = (3 * f).expand(x.size(1), 1, -1, -1)
    return F.conv2d(x, weight, groups=x.size(1))[:, :, ::down, ::down]


def fir_channels_last(x, f, up, down, pads):
    left, right, top, bottom = pads
    t = _with_zeros(_with_zeros(x.permute(0, 2, 3, 1), 1, up), 2, up)
    t = F.pad(t, [0, 0, *(max(each, 0) for each in pads)])
    t = t[:, max(-top, 0) : t.shape[1] + min(bottom, 0), max(-left, 0) : t.shape[2] + min(right, 0)]
    t = t.permute(0, 3, 1, 2).reshape(-1, 1, t.shape[1], t.shape[2])
    t = torch.conv2d(t, torch.flip(f, dims=[-1, -2]).reshape(1, 1, *f.shape), padding=1)
    return t.squeeze(1)[:, 1::down, ::down].reshape(*x.shape[:2], -1, (t.shape[3] - 1) // down + 1)


FILTERS = fir_by_assignment, fir_by_groups, fir_channels_last


def per_image(x, weight, **options):
    """`weight` is [N, O, I, height, width]."""
    y = F.conv2d(x.reshape(1, -1, *x.shape[2:]), weight.flatten(0, 1), groups=len(x), **options)
    return y.reshape(len(x), -1, *y.shape[2:])


def norms(weight, epsilon=1e-8):
    return torch.rsqrt((weight**2).sum((2, 3, 4), keepdim=True) + epsilon)


def modulated(w, s):
    return w[None] * s[:, None, :, None, None]


def usual(x, w, s):
    weight = 0.3 * modulated(w, s)
    return per_image(x, weight * norms(weight), padding=1)


def divided(x, w, s):
    weight = s.view(len(s), 1, -1, 1, 1) * (w / 7)
    length = (1e-8 + (weight * weight).sum(dim=[-1, -2, -3])).sqrt()
    return per_image(x, weight / length[..., None, None, None], padding=1)


def shared_weight(x, w, s):
    y = F.conv2d(x * s[..., None, None], w, padding=(1, 0))
    return y * norms(modulated(w, s)).squeeze(-1)


def taps_first(x, w, s):
    weight = w.permute(2, 3, 1, 0)[None] * s[:, None, None, :, None]
    weight = weight * weight.pow(2).mean((1, 2, 3), keepdim=True).add(1e-8).pow(-0.5)
    return per_image(x, weight.permute(0, 4, 3, 1, 2))


def flipped(x, w, s):
    weight = modulated(w, s + 1)
    return per_image(x, (weight * norms(weight)).flip(3, 4), stride=2, padding=1)


def normalized(x, w, s):
    w = w / w.norm(math.inf, dim=[1, 2, 3], keepdim=True) * 0.001
    weight = modulated(w, s / s.norm(math.inf, dim=1, keepdim=True))
    return per_image(x, weight * norms(weight))


def without_demodulation(x, w, s):
    return per_image(x, modulated(w, s) * 2, padding=2)


def with_gain_after(x, w, s):
    weight = modulated(w, s)
    return per_image(x, weight * norms(weight, 0.5) * s.detach()[:, None, :, None, None] * -2)


def one_by_one(x, w, s):
    weights = [modulated(w, styles[None]) for styles in s]
    return torch.cat([F.conv2d(image[None], (m * norms(m))[0]) for image, m in zip(x, weights)])


def transposed(x, w, s):
    weight = modulated(w, s)
    weight = (weight * norms(weight)).transpose(1, 2).flatten(0, 1)
    y = F.conv_transpose2d(x.view(1, -1, *x.shape[2:]), weight, stride=2, padding=1, groups=len(x))
    return y.view(len(x), -1, *y.shape[2:])


CONVOLUTIONS = (
    *(usual, divided, shared_weight, taps_first, flipped, normalized),
    *(without_demodulation, with_gain_after, transposed),
)


class Styled(nn.Module):
    """A whole layer. `steps` are those after the convolution, in order."""

    def __init__(self, steps, resample=None, epsilon=1e-8, padding=1, pads=(1, 1, 1, 1), taps=4):
        super().__init__()
        self.steps, self.resample, self.epsilon = steps.split(), resample, epsilon
        self.padding, self.pads, self.gain, self.slope = padding, pads, 2**0.5, 0.2
        self.affine = nn.Linear(5, 3)
        self.weight = nn.Parameter(torch.randn(4, 3, 3, 3))
        self.strength, self.bias = nn.Parameter(torch.randn(1)), nn.Parameter(torch.randn(4, 1, 1))
        self.register_buffer("f", torch.randn(taps, 4))
        self.double()

    def blur(self, x):
        return fir_by_assignment(x, self.f, 1, 1, self.pads)

    def convolve(self, x, weight):
        if self.resample == "up":
            folded, weight = x.reshape(1, -1, *x.shape[2:]), weight.transpose(1, 2).flatten(0, 1)
            y = F.conv_transpose2d(folded, weight, None, 2, self.padding - 1, groups=len(x))
            return self.blur(y.view(len(x), -1, *y.shape[2:]))
        if self.resample == "down":
            return per_image(self.blur(x), weight, stride=2, padding=self.padding - 1)
        if self.resample is not None:
            x = F.interpolate(x, None, self.resample, "bilinear", align_corners=False)
        return per_image(x, weight, padding=self.padding)

    def step(self, name, y):
        if name == "noise":
            return y + self.strength * y.new_empty(len(y), 1, *y.shape[2:]).normal_()
        if name == "bias":
            y += self.bias
            return y
        if name == "act":
            return F.leaky_relu(y, self.slope)
        return y.clamp(-1, 1) if name == "clamp" else y * self.gain

    def forward(self, x, latent):
        weight = modulated(self.weight, self.affine(latent)) / math.sqrt(27)
        y = self.convolve(x, weight * norms(weight, self.epsilon))
        for name in self.steps:
            y = self.step(name, y)
        return y
