"""StyleGAN's operators for PyTorch, with prebuilt CUDA and CPU kernels.

Importing this package does not import torch, so the command line works beside a broken one. The
operators load as soon as torch has been imported, or at their first use.
"""

import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any, Dict

from . import _after_torch

if TYPE_CHECKING:
    from .dropin import install as install
    from .dropin.networks import load_network as load_network
    from .graphs import graphed as graphed
    from .ops.bias_act import bias_act as bias_act
    from .ops.conv2d_resample import conv2d_resample as conv2d_resample
    from .ops.filtered_lrelu import filtered_lrelu as filtered_lrelu
    from .ops.filters import downsample2d as downsample2d
    from .ops.filters import filter2d as filter2d
    from .ops.filters import setup_filter as setup_filter
    from .ops.filters import upsample2d as upsample2d
    from .ops.modulated_conv2d import modulated_conv2d as modulated_conv2d
    from .ops.upfirdn2d import upfirdn2d as upfirdn2d

# The public functions that have no kernels of their own, and their modules.
_COMPOSED = {
    "conv2d_resample": "ops.conv2d_resample",
    "downsample2d": "ops.filters",
    "filter2d": "ops.filters",
    "setup_filter": "ops.filters",
    "upsample2d": "ops.filters",
}
# The same for those that are no operators. These load only when they are asked for.
_ON_DEMAND = {"graphed": "graphs", "install": "dropin", "load_network": "dropin.networks"}
# `from .. import settings` asks this package first, and must work where the operators are damaged.
_NEED_NO_OPERATORS = ("files", "settings")


def _operators() -> Dict[str, str]:
    from .ops.registry import OPERATORS

    return {**{name: "ops." + name for name in OPERATORS}, **_COMPOSED}


def _load(modules: Dict[str, str]) -> None:
    for name, module in modules.items():
        globals()[name] = getattr(importlib.import_module("." + module, __name__), name)


def _find(name: str) -> Any:
    if name == "__version__":
        from .native import build_info

        return build_info.version()
    if name == "__all__":
        return sorted(["__version__", *_operators(), *_ON_DEMAND])
    if name in _ON_DEMAND:
        _load({name: _ON_DEMAND[name]})
    elif name not in _NEED_NO_OPERATORS and name in _operators():
        _load(_operators())
    else:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return globals()[name]


if sys.version_info < (3, 7):  # a module's own `__getattr__` is newer
    _methods = {"__getattr__": staticmethod(_find)}
    sys.modules[__name__].__class__ = type("module", (ModuleType,), _methods)
else:
    __getattr__ = _find

# Loading registers the operators with torch, which a program saved by `torch.export` needs.
_after_torch.call(lambda: _load(_operators()))
