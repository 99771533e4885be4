"""A primitive: one step of an operator, in the forms that the three routes need."""

from typing import Callable, Optional, Tuple

import torch
from torch import Tensor

from ..native.descriptions import description_of
from . import arguments, autograd, plans, registration, routing
from .plans import PLANS, Plan, Result, Run, Spec
from .routing import Operand, Tensors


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
    prepare_history  (kernels, spec, needs, *descriptions) -> a plan's `apply`, in place of the
               `with_history` that those two make. `needs` says which tensors require grad
    constants  the positions of the tensors that only the reference can differentiate
    op         how torch.compile and torch.export see it. Without it they trace the reference
    """

    def __init__(
        self,
        name: str,
        operator: str,
        prepare: Callable[..., Run],
        reference: Run,
        save: Callable[..., None] = lambda *_: None,
        backward: Optional[autograd.Backward] = None,
        prepare_history: Optional[Callable[..., Run]] = None,
        constants: Tuple[int, ...] = (),
        op: Optional[registration.Op] = None,
    ) -> None:
        self.reference = reference
        self._operator = operator
        self._prepare = prepare
        self._prepare_history = prepare_history
        self._constants = constants
        self.with_history = self._registered = None
        if backward is not None:
            self.with_history = autograd.make_apply(name, save, backward)
            if op is not None:
                self._allocate = op.allocate
                self._registered = registration.register(name, op, self._run_op, save, backward)

    def __call__(self, spec: Spec, *tensors: Operand, reference: Optional[Run] = None) -> Result:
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

    def plan_for(self, spec: Spec, tensors: Tensors) -> Optional[Plan]:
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

    def evaluate(self, spec: Spec, *tensors: Operand) -> Result:
        """The result without a history."""
        with torch.no_grad():
            return self(spec, *tensors)

    def evaluate_op(self, spec: Spec, *tensors: Operand) -> Result:
        """`evaluate`, for the `save` of a registered op: below autograd, a reference can't run."""
        assert self._registered is not None
        with torch.no_grad():
            return self._registered(*tensors, *spec)

    def _make_plan(self, spec: Spec, tensors: Tensors) -> Optional[Plan]:
        needs = [tensor is not None and tensor.requires_grad for tensor in tensors]
        needs_history = torch.is_grad_enabled() and any(needs)
        kernels = None if tensors[0] is None else routing.kernels_for(self._operator, tensors[0])
        if kernels is None or self._differentiates_constant(tensors):
            return None
        given, apply = [description_of(tensor) for tensor in tensors], None
        if needs_history:
            prepare = self._prepare_history
            apply = prepare(kernels, spec, needs, *given) if prepare else self.with_history
            if apply is None:
                return None
        return Plan(spec, self._prepare(kernels, spec, *given), apply)

    def _differentiates_constant(self, tensors: Tensors) -> bool:
        for position in self._constants:
            tensor = tensors[position]
            if tensor is not None and tensor.requires_grad:
                return torch.is_grad_enabled()
        return False

    def _run_op(self, spec: Spec, x: Tensor, *others: Operand) -> Result:
        tensors = (x, *others)
        # An exported program checks the shapes of its inputs, but neither dtypes nor devices.
        arguments.check_tensor("x", x)
        for tensor in others:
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
