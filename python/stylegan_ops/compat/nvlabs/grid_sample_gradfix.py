"""`grid_sample` with derivatives of every order, whether or not `enabled` is set."""

from ..sampling import grid_sample

__all__ = ["grid_sample"]

enabled = False
