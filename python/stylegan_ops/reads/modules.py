"""What a call of a `torch.nn.Module` runs besides its class's `forward`."""

import torch
from torch.nn import Module

# The registries of `register_module_forward_hook` and its kin, as far as this torch has them.
GLOBAL_HOOKS = [
    vars(torch.nn.modules.module).get(f"_global_{kind}_hooks", {})
    for kind in ("forward", "forward_pre", "backward", "backward_pre")
]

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
