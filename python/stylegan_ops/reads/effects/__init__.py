"""Whether a call has no effect that outlives it, and depends on nothing that can't be watched.

Python can affect, or depend on, only what it can reach: through its arguments, and through the
globals, cells and defaults of the lines that run. `Trace` finds those lines. `Reach` follows all
that they name, and accepts only constants, tensors, functions that are known to be pure, and
containers and objects whose contents it can compare. If those contents are the same after a call
as before it, the call had no effect on them. While they stay the same, another call with like
arguments would run the same lines and launch the same kernels.

tracing.py   the lines that a call runs
mentions.py  the names on those lines
purity.py    which of the libraries' objects are known to be pure
reach.py     follows the names to all that the call can reach
contents.py  compares that with what it was
"""

from .contents import Contents
from .reach import Unproven, reach
from .tracing import Line, Trace, running_line

__all__ = ["Contents", "Line", "Trace", "Unproven", "reach", "running_line"]
