"""torch's own has no second derivative."""

from stylegan_ops.compat.nvlabs.grid_sample_gradfix import grid_sample

__all__ = ["grid_sample"]
