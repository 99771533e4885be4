from pathlib import Path

import torch
from torch.utils.cpp_extension import load

HERE = Path(__file__).parent
extension = load("fused", sources=[str(HERE / "fused.cpp"), str(HERE / "fused.cu")])


class Activate(torch.autograd.Function):
    """With `signs`, the linear map that is the activation's derivative."""

    @staticmethod
    def forward(ctx, x, bias, signs, *scalars):
        order = int(signs.numel() > 0)
        y = extension.fused_bias_act(x, bias, signs, 3, order, *scalars)
        ctx.scalars, ctx.has_bias = scalars, bias.numel() > 0
        ctx.save_for_backward(signs if order else y)
        return y

    @staticmethod
    def backward(ctx, dy):
        dx = Activate.apply(dy, torch.empty(0), ctx.saved_tensors[0].detach(), *ctx.scalars)
        db = dx.transpose(0, 1).flatten(1).sum(1) if ctx.has_bias else None
        return dx, db, None, None, None


def fused_leaky_relu(input, bias, negative_slope=0.25, scale=1.5):
    return Activate.apply(input, bias, torch.empty(0), negative_slope, scale)


class FusedLeakyReLU(torch.nn.Module):
    def __init__(self, channel, negative_slope=0.25):
        super().__init__()
        self.bias = torch.nn.Parameter(torch.randn(channel))
        self.negative_slope = negative_slope

    def forward(self, input):
        return fused_leaky_relu(input, self.bias, self.negative_slope)
