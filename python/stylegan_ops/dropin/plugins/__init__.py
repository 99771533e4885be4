"""Our versions of the compiled extensions, entry point for entry point.

All arguments are positional, a tensor with no elements means "absent", nothing records autograd
history, and bad arguments raise RuntimeError, as they would from C++.
"""

import functools
from types import ModuleType
from typing import Any, Callable, Dict

EntryPoints = Dict[str, Callable[..., Any]]


def _entry_points(plugin: str) -> EntryPoints:
    from . import bias_act, filtered_lrelu, upfirdn2d

    table: Dict[str, EntryPoints] = {
        "fused": {"fused_bias_act": bias_act.fused_bias_act},
        "upfirdn2d": {"upfirdn2d": upfirdn2d.major_minor},
        "bias_act_plugin": {"bias_act": bias_act.bias_act},
        "upfirdn2d_plugin": {"upfirdn2d": upfirdn2d.upfirdn2d},
        "filtered_lrelu_plugin": {
            "filtered_lrelu": filtered_lrelu.filtered_lrelu,
            "filtered_lrelu_act_": filtered_lrelu.filtered_lrelu_act_,
        },
    }
    return table[plugin]


def _like_compiled(title: str, function: Callable[..., Any]) -> Callable[..., Any]:
    import torch

    @functools.wraps(function)
    def entry_point(*arguments: object) -> object:
        try:
            if not torch.is_grad_enabled():  # As it usually is, inside the wrapper's Function.
                return function(*arguments)
            with torch.no_grad():
                return function(*arguments)
        except (TypeError, ValueError) as error:
            raise RuntimeError(f"{title}: {error}") from None

    return entry_point


def build(plugin: str, name: str) -> ModuleType:
    """The module that compiling `plugin` under `name` would have given."""
    module = ModuleType(name, f"The plugin '{plugin}', served by stylegan-ops.")
    for title, function in _entry_points(plugin).items():
        if name == f"{title}_cuda":  # imaginaire's are named for their module.
            title = name
        setattr(module, title, _like_compiled(f"{name}.{title}", function))
    return module
