import contextlib
import os

import torch

from .. import custom_ops

_inited, _plugin = False, None


def _init():
    """Tries once, and hides the cause of a failure."""
    global _inited, _plugin
    if not _inited:
        _inited = True
        with contextlib.suppress(RuntimeError):
            source = os.path.join(os.path.dirname(__file__), "bias_act.cu")
            _plugin = custom_ops.get_plugin("bias_act_plugin", sources=[source])
    return _plugin is not None


def bias_act(x, b=None, dim=1, act="linear", alpha=None, gain=None, clamp=None, impl="cuda"):
    """Linear only, and without a gradient."""
    if not _init():
        raise RuntimeError("no plugin")
    nothing = torch.empty(0)
    return _plugin.bias_act(x, b, nothing, nothing, nothing, 0, dim, 1, 0, gain or 1, clamp or -1)
