"""Follows NVlabs' `activation_funcs`, a table that programs edit to change or add an activation."""

from typing import Any, Callable, Dict, Optional, Tuple

from ..ops.activations import ACTIVATIONS
from ..ops.compiling import constant_when_compiled

#: Our name for an activation, and its default alpha and gain.
Usual = Tuple[str, float, float]
#: Gives None for an activation that is none of ours.
LookUp = Callable[[str], Optional[Usual]]

_OTHER_NAMES = {"leakyrelu": "lrelu"}


def _fields(row: object) -> Dict[str, Any]:
    return row if isinstance(row, dict) else vars(row)


def watch(variables: Dict[str, Any]) -> LookUp:
    """Look activations up in the table among a module's variables, as it is at each call."""
    usual = {}
    for act, row in variables["activation_funcs"].items():
        name, function = _OTHER_NAMES.get(act, act), _fields(row).get("func")
        if name in ACTIVATIONS and getattr(function, "__globals__", None) is variables:
            usual[act] = name, function, ACTIVATIONS[name].id

    @constant_when_compiled
    def look_up(act: str) -> Optional[Usual]:
        fields = _fields(variables["activation_funcs"][act])
        name, function, number = usual.get(act, ("", None, None))
        if not name or fields["func"] is not function or fields["cuda_idx"] != number:
            return None
        return name, float(fields["def_alpha"]), float(fields["def_gain"])

    return look_up
