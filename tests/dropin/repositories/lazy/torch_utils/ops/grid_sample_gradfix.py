"""A grid_sample that has turned itself off, since it knows its private operator too little."""

import warnings

from torch.nn import functional

OPERATOR = "aten::grid_sampler_2d_backward"
enabled = False


def grid_sample(input, grid):
    if enabled:
        warnings.warn(f"{OPERATOR} has changed; there is no second derivative", stacklevel=1)
    return functional.grid_sample(input, grid, align_corners=False)
