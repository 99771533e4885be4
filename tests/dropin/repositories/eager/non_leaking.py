"""A grid_sample that leans on a private operator, as it was before torch 1.11."""

import torch


class Sample(torch.autograd.Function):
    @staticmethod
    def forward(ctx, image, grid):
        ctx.save_for_backward(image, grid)
        return torch.nn.functional.grid_sample(image, grid, align_corners=False)

    @staticmethod
    def backward(ctx, dy):
        operator = torch._C._jit_get_operation("aten::grid_sampler_2d_backward")
        return operator(dy, *ctx.saved_tensors, 0, 0, False)


grid_sample = Sample.apply
