"""What a call of a `torch.nn.Module` runs besides its class's `forward`."""

import itertools
import operator
from typing import Sequence

import torch
from torch.nn import Module

# The registries of `register_module_forward_hook` and its kin, as far as this torch has them.
GLOBAL_HOOKS = [
    vars(torch.nn.modules.module).get(f"_global_{kind}_hooks", {})
    for kind in ("forward", "forward_pre", "backward", "backward_pre")
]

_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")

#: The methods through which torch calls a module, and finds its parameters.
MACHINERY = frozenset({"__call__", "_call_impl", "__getattr__", "__getattribute__"})


def has_hooks(layer: Module) -> bool:
    """Whether a call of this layer would run a hook, its own or a global one."""
    return bool(
        layer._forward_hooks
        or layer._forward_pre_hooks
        or layer._backward_hooks
        or getattr(layer, "_backward_pre_hooks", None)
        or any(GLOBAL_HOOKS)
    )


def only_runs_forward(layer: Module) -> bool:
    """Whether this instance adds nothing to a call of its class's `forward`."""
    return "forward" not in layer.__dict__ and not has_hooks(layer)


def all_only_run_forward(layers: Sequence[Module]) -> bool:
    """`only_runs_forward` of each, in loops that the interpreter runs by itself."""
    variables = list(map(vars, layers))
    hooks = (map(dict.get, variables, itertools.repeat(name)) for name in _HOOKS)
    has_own_forward = map(operator.contains, variables, itertools.repeat("forward"))
    return not any(itertools.chain(GLOBAL_HOOKS, has_own_forward, *hooks))
