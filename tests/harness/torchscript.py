"""TorchScript's functions, which torch 2.16 holds only in private modules."""

import torch

if hasattr(torch.jit, "trace"):
    from torch.jit import load, save, trace
else:
    from torch.jit._serialization import load, save
    from torch.jit._trace import trace

__all__ = ["load", "save", "trace"]

#: Finds `load` in a program that has no stylegan-ops.
LOAD = "getattr(torch.jit, '_serialization', torch.jit).load"
