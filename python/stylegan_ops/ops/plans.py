"""The cache of plans. A plan is an operator prepared for one kind of call: see `Primitive`."""

import numbers
from typing import Any, Callable, Dict, Hashable, NamedTuple, Optional, Sequence, Tuple

# The networks make a few hundred distinct calls. Augmentation, whose sizes vary, makes ever more.
MOST_PLANS = 4096

Spec = Tuple[object, ...]  # an operator's named tuple of checked scalars
Result = Any  # a tensor, or for some primitives a tuple of them
Run = Callable[..., Result]

_BUILT_IN = (int, float, bool, str, type(None))


class Plan(NamedTuple):
    spec: Spec
    run: Run  # (*tensors) -> result, without history
    apply: Optional[Run]  # (*tensors, plan) -> result, if it needs a history


# A primitive's keys lead to a plan, and a checker's to what `remember_call` stores.
PLANS: Dict[Hashable, Any] = {}


def remember(key: Hashable, plan: object) -> None:
    if len(PLANS) >= MOST_PLANS:
        forget()
    PLANS[key] = plan


def forget() -> None:
    PLANS.clear()


def remember_call(key: Hashable, options: Sequence[object], plan: Plan) -> None:
    """Remember a plan under a key that holds the options as `marshal` writes them.

    It writes NumPy's values as bare bytes, so that int8 -1 and uint8 255 look alike. So the plan
    is kept with the position and the type of each such scalar, which a later call must match.
    Calls with arrays, or with lists of such scalars, are not remembered.
    """
    others = [(i, type(option)) for i, option in enumerate(options) if not _is_built_in(option)]
    if all(issubclass(kind, numbers.Number) for _, kind in others):
        remember(key, (plan, plan.run, plan.apply, others))


def _is_built_in(value: object) -> bool:
    if isinstance(value, (list, tuple)) and type(value) in (list, tuple):
        return all(map(_is_built_in, value))
    return type(value) in _BUILT_IN
