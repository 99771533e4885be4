"""Bilinear `grid_sample` with derivatives of every order, from torch's public functions alone."""

from typing import Any, Optional, Tuple

import torch
from torch import Tensor
from torch.nn import functional

from ..ops import layout, routing, symbolic, torch_internals


def grid_sample(input: Tensor, grid: Tensor) -> Tensor:
    """Sample [N, C, H, W] bilinearly at [N, H', W', 2]: zeros outside, `align_corners=False`."""
    node: Optional[Tensor] = symbolic.node_for(grid_sample, input, grid)
    if node is not None:
        return node
    if input.dim() != 4 or grid.dim() != 4:
        raise ValueError(
            f"input and grid must have rank 4, got {list(input.shape)} and {list(grid.shape)}"
        )
    if needs_own_backward(input, grid):
        output: Tensor = _Sample.apply(input, grid)  # type: ignore[no-untyped-call]
        return output
    if torch_internals.is_transforming() or torch_internals.is_forward_ad_on():
        return _by_gathering(input, grid)
    return _by_torch(input, grid)


def needs_own_backward(input: Tensor, grid: Tensor) -> bool:
    """Whether this is an ordinary eager call whose gradient may be differentiated."""
    return (
        not torch_internals.is_compiling()
        and torch.is_grad_enabled()
        and (input.requires_grad or grid.requires_grad)
        and routing.is_plain((input, grid))
    )


def _by_torch(input: Tensor, grid: Tensor) -> Tensor:
    return functional.grid_sample(input, grid, "bilinear", "zeros", align_corners=False)


def _by_gathering(input: Tensor, grid: Tensor) -> Tensor:
    """The same values from four gathers: slower, but torch can differentiate them in any way."""
    batch, channels, height, width = input.shape
    points = grid.to(layout.COMPUTE_DTYPES[grid.dtype]).flatten(1, 2)[:, None]
    x = ((points[..., 0] + 1) * width - 1) / 2
    y = ((points[..., 1] + 1) * height - 1) / 2
    left, top = x.detach().floor(), y.detach().floor()
    terms = []
    for row, row_weight in ((top, 1 - (y - top)), (top + 1, y - top)):
        for column, weight in ((left, 1 - (x - left)), (left + 1, x - left)):
            inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
            index = (row.long() * width + column.long()) * inside.long()
            values = input.flatten(2).gather(2, index.expand(batch, channels, -1))
            term = values * row_weight * weight
            terms.append(torch.where(inside, term, torch.zeros_like(term)))
    total = terms[0] + terms[1] + terms[2] + terms[3]
    return total.reshape(batch, channels, grid.shape[1], grid.shape[2]).to(input.dtype)


class _Sample(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, input: Tensor, grid: Tensor) -> Tensor:
        ctx.input_shape = input.shape
        ctx.save_for_backward(input if grid.requires_grad else None, grid)
        return _by_torch(input, grid)

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> Tuple[Optional[Tensor], ...]:
        input, grid = ctx.saved_tensors
        if input is None:
            return _Spread.apply(dy, grid, ctx.input_shape), None  # type: ignore[no-untyped-call]
        again = torch.is_grad_enabled()
        with torch.enable_grad():
            # Aliases, so that a grid computed from the input is not differentiated twice.
            operands = [input.to(dy.dtype).view_as(input), grid.to(dy.dtype).view_as(grid)]
            output = (_by_gathering if again else _by_torch)(*operands)
            wanted = [operand for operand in operands if operand.requires_grad]
            gradients = torch.autograd.grad(output, wanted, dy, create_graph=again)
        return gradients[0] if input.requires_grad else None, gradients[-1]


class _Spread(torch.autograd.Function):
    """Sampling on a fixed grid is linear. This is its transpose: each is the other's gradient."""

    @staticmethod
    def forward(ctx: Any, dy: Tensor, grid: Tensor, shape: torch.Size) -> Tensor:
        ctx.save_for_backward(grid)
        with torch.enable_grad():
            zeros = dy.new_zeros(shape).requires_grad_()
            return torch.autograd.grad(_by_torch(zeros, grid.to(dy.dtype)), zeros, dy)[0]

    @staticmethod
    def backward(ctx: Any, ddx: Tensor) -> Tuple[Optional[Tensor], ...]:
        (grid,) = ctx.saved_tensors
        return grid_sample(ddx, grid.to(ddx.dtype)), None, None
