from pathlib import Path

import torch
from torch.utils import cpp_extension

extension = cpp_extension.load("upfirdn2d", [str(Path(__file__).with_name("upfirdn2d.cu"))])


class Resample(torch.autograd.Function):
    """For square images and kernels."""

    @staticmethod
    def forward(ctx, x, kernel, up, down, before, after):
        planes = x.flatten(0, 1)[..., None]
        y = extension.upfirdn2d(planes, kernel, up, up, down, down, before, after, before, after)
        after = (x.shape[2] - 1) * up - y.shape[1] * down + before + 1
        ctx.transposed = kernel.flip(0, 1), down, up, kernel.shape[0] - 1 - before, after
        return y.view(-1, x.shape[1], y.shape[1], y.shape[2])

    @staticmethod
    def backward(ctx, dy):
        return (Resample.apply(dy, *ctx.transposed), *[None] * 5)


def upfirdn2d(input, kernel, up=1, down=1, pad=(0, 0)):
    return Resample.apply(input, kernel, up, down, pad[0], pad[1])
