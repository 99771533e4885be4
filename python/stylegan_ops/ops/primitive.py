"""A primitive: one step of an operator, in the forms that the three routes need."""

from typing import Any, Callable, Optional, Sequence, Tuple

import torch

from ..native.descriptions import description_of
from . import arguments, autograd, plans, registration, routing
from .plans import PLANS, Plan


class Primitive:
    """A function of some tensors and a spec, which is a named tuple of checked scalars.

    Call it as `primitive(spec, *tensors)`. The first tensor decides the device.

    name       of its autograd node and its registered op
    operator   whose device image holds the kernels
    prepare    (kernels, spec, *descriptions) -> a function of the tensors. That is a launch's
               `run`, or ordinary Python over launches and torch calls. It is kept, and runs for
               every call with this spec and these descriptions, the first one too
    reference  (spec, *tensors) -> result, differentiable by torch itself
    save       (ctx, result, spec, *tensors) keeps what `backward` needs besides `ctx.spec`
    backward   (ctx, *gradients) -> a gradient or None for each tensor. Without it, a call that
               needs a history runs the reference
    constants  the positions of the tensors that only the reference can differentiate
    op         how torch.compile and torch.export see it. Without it they trace the reference
    """

    def __init__(
        self,
        name: str,
        operator: str,
        prepare: Callable[..., Callable[..., Any]],
        reference: Callable[..., Any],
        save: Callable[..., None] = lambda *_: None,
        backward: Optional[autograd.Backward] = None,
        constants: Tuple[int, ...] = (),
        op: Optional[registration.Op] = None,
    ) -> None:
        self.reference = reference
        self._operator = operator
        self._prepare = prepare
        self._constants = constants
        self._apply = self._registered = None
        if backward is not None:
            self._apply = autograd.make_apply(name, save, backward)
            if op is not None:
                self._allocate = op.allocate
                self._registered = registration.register(name, op, self._run_op, save, backward)

    def __call__(self, spec: Any, *tensors: Any, reference: Any = None) -> Any:
        # `plan_for`, whose own call would show in the time of a backward pass.
        facts = routing.signature(tensors)
        plan = (
            None
            if facts is None
            else PLANS.get((self, spec, facts)) or self.plan_for(spec, tensors)
        )
        if plan is not None:
            return plan.apply(*tensors, plan) if plan.apply else plan.run(*tensors)
        if (
            self._registered is not None
            and routing.suits_registered_op(tensors)
            and not self._differentiates_constant(tensors)
        ):
            return self._registered(*tensors, *spec)
        return (reference or self.reference)(spec, *tensors)

    def plan_for(self, spec: Any, tensors: Sequence[Any]) -> Optional[Plan]:
        """The plan for such a call, from the cache or new. None if the kernels can't serve it."""
        signature = routing.signature(tensors)
        if signature is None:
            return None
        key = self, spec, signature
        plan: Optional[Plan] = PLANS.get(key)
        if plan is None:
            plan = self._make_plan(spec, tensors)
            if plan is not None:
                plans.remember(key, plan)
        return plan

    def evaluate(self, spec: Any, *tensors: Any) -> Any:
        """The result without a history."""
        with torch.no_grad():
            return self(spec, *tensors)

    def evaluate_op(self, spec: Any, *tensors: Any) -> Any:
        """`evaluate`, for the `save` of a registered op: below autograd, a reference can't run."""
        assert self._registered is not None
        with torch.no_grad():
            return self._registered(*tensors, *spec)

    def _make_plan(self, spec: Any, tensors: Sequence[Any]) -> Optional[Plan]:
        needs_history = torch.is_grad_enabled() and any(
            tensor is not None and tensor.requires_grad for tensor in tensors
        )
        kernels = routing.kernels_for(self._operator, tensors[0])
        if kernels is None or self._differentiates_constant(tensors):
            return None
        if needs_history and self._apply is None:
            return None
        run = self._prepare(kernels, spec, *map(description_of, tensors))
        return Plan(spec, run, self._apply if needs_history else None)

    def _differentiates_constant(self, tensors: Sequence[Any]) -> bool:
        for position in self._constants:
            if tensors[position] is not None and tensors[position].requires_grad:
                return torch.is_grad_enabled()
        return False

    def _run_op(self, spec: Any, *tensors: Any) -> Any:
        x = tensors[0]
        # An exported program checks the shapes of its inputs, but neither dtypes nor devices.
        arguments.check_tensor("x", x)
        for tensor in tensors[1:]:
            if tensor is not None and tensor.device != x.device:
                raise ValueError(f"x is on {x.device}, but a bias or filter is on {tensor.device}")
        # Inside the op the tensors are real, even where something watches the call from outside.
        plan = self.plan_for(spec, tensors) or self._make_plan(spec, tensors)
        if plan is not None:
            return plan.run(*tensors)
        # Compiled code relies on the strides that `allocate` promised.
        empty, result = self._allocate(spec, *tensors), self.reference(spec, *tensors)
        if isinstance(empty, tuple):
            return tuple(into.copy_(part) for into, part in zip(empty, result))
        return empty.copy_(result)
