"""What a function reads, and whether that has changed. Layers and graphs both ask this.

bytecode.py   the names that a code object loads
walk.py       the places and objects that they stand for, through the functions that it calls
snapshot.py   whether those places still hold those objects
libraries.py  whether an object is a library's own, or a patch
redirect.py   functions whose calls we take over, while they stay the program's
modules.py    what a call of a `torch.nn.Module` runs besides its `forward`
modes.py      torch's modes, which see every operation

Only the last two import torch.
"""

from .snapshot import MISSING, Read, Reads
from .walk import follow

__all__ = ["MISSING", "Read", "Reads", "follow"]
