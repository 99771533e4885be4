"""What is remembered of a call that went to the kernels, so that the next like it costs little."""

from typing import Any, Callable, Dict, Hashable, Optional, Tuple

from ..native import replay

# The networks make a few hundred distinct calls. Augmentation, whose sizes vary, makes ever more.
MOST_PLANS = 4096

PLANS: Dict[Hashable, "Plan"] = {}


class Plan:
    """A primitive's kernel with checked scalars, for tensors of one description."""

    def __init__(
        self,
        kernel: Callable[..., Any],
        device: int,
        spec: Any,
        apply: Optional[Callable[..., Any]],
    ) -> None:
        """`apply` is the primitive's autograd function, if the result needs a history."""
        self.spec = spec
        self.apply = apply
        self.compute: Callable[[Tuple[Any, ...]], Any] = self._compute_or_record
        self._kernel = kernel
        self._device = device
        self._replay: Optional[replay.Replay] = None
        self._can_replay = True

    def _compute_or_record(self, tensors: Tuple[Any, ...]) -> Any:
        earlier = self._replay
        result = None if earlier is None else earlier.run(tensors)
        if result is not None:
            return result
        if not self._can_replay:
            return self._kernel(self._device, self.spec, *tensors)
        result, recorded = replay.record(
            lambda: self._kernel(self._device, self.spec, *tensors), self._device, tensors
        )
        self._replay, self._can_replay = recorded, recorded is not None
        if recorded is not None and not recorded.twins:  # then it serves every call
            self.compute = recorded.fastest_run()
        return result


def remember(key: Hashable, plan: Plan) -> None:
    if len(PLANS) >= MOST_PLANS:
        forget()
    PLANS[key] = plan


def forget() -> None:
    PLANS.clear()
