"""The one gate: picks the route of every call, forward and backward.

Tracers, exporters, transforms and tensor subclasses can't see a call on raw pointers: an export
would hold a constant and a tangent would vanish, both silently. So only plain eager tensors go to
the kernels directly; torch.compile gets a registered op; everything else gets plain PyTorch.
"""

import marshal
from typing import Any, Callable, Hashable, Optional, Sequence, Tuple

import torch
from torch import Tensor

from ..native import calls, devices
from . import arguments, plans, registration
from . import torch_internals as internals
from .plans import PLANS, Plan

Tensors = Sequence[Optional[Tensor]]

_PLAIN_TYPES = (Tensor, torch.nn.Parameter)


def has_kernels_for(x: Tensor) -> bool:
    """ROCm tensors also say `cuda`."""
    return not internals.IS_ROCM if x.is_cuda else internals.is_cpu(x)


def describe(tensors: Tensors) -> Optional[Tuple[Any, ...]]:
    """All that a direct call depends on besides its scalars, values and stream.

    None unless these are ordinary tensors in memory, in a call that nothing watches.
    """
    if (
        internals.is_compiling()
        or internals.is_tracing()
        or internals.is_transforming()
        or internals.dispatch_modes()
    ):
        return None
    is_recording = torch.is_grad_enabled()
    facts: Tuple[Any, ...] = (torch.get_num_threads(), calls.precise)
    for t in tensors:
        if t is None:
            facts += (None,)
            continue
        if type(t) not in _PLAIN_TYPES or internals.is_negated_view(t):
            return None
        try:
            # Null for meta tensors, and for the lazy zeros that autograd passes on from `sgn`.
            if not t.data_ptr() and t.numel():
                return None
            facts += (t.shape, t.stride(), t.dtype, t.device, is_recording and t.requires_grad)
        except RuntimeError:  # sparse, nested, or a batch of gradients
            return None
    if internals.is_forward_ad_on() and any(map(internals.has_tangent, tensors)):
        return None
    return facts


def is_plain(tensors: Tensors) -> bool:
    return describe(tensors) is not None


def direct_device(operator: str, tensors: Sequence[Any]) -> Optional[int]:
    """The device on which the operator's kernels may be called for these tensors, if any."""
    x = tensors[0]
    if not (has_kernels_for(x) and is_plain(tensors)):
        return None
    device: int = x.get_device()
    return device if devices.is_ready(operator, device) else None


class Primitive:
    """One function of some tensors and a named tuple of scalars, in all the forms that it takes.

    Call it for a result with autograd history; `evaluate` gives one without. The first tensor
    decides the device. Arguments have been checked by then.

    name       of the registered op
    operator   whose device image holds the kernels
    schema     the registered op's tensors and results, with `{}` for the scalars
    spec       the class of the named tuple
    kernel     (device, spec, *tensors) -> result, by the native library. If that takes one call on
               these very tensors, the call is replayed in its place, so it may not touch results
    reference  (spec, *tensors) -> result, differentiable by torch itself
    allocate   (spec, *tensors) -> an empty result, with the strides that `kernel` gives
    save       (ctx, result, spec, *tensors) keeps what `backward` needs besides `ctx.spec`
    backward   (ctx, *gradients) -> a gradient or None for each tensor
    constants  the positions of the tensors that only the reference can differentiate
    """

    def __init__(
        self,
        name: str,
        operator: str,
        schema: str,
        spec: Any,
        kernel: Callable[..., Any],
        reference: Callable[..., Any],
        allocate: Callable[..., Any],
        save: Callable[..., None],
        backward: Callable[..., Tuple[Optional[Tensor], ...]],
        constants: Tuple[int, ...] = (),
    ) -> None:
        self.operator = operator
        self.kernel = kernel
        self.reference = reference
        self.constants = constants
        self._allocate = allocate

        def forward(ctx: Any, *operands: Any) -> Any:
            tensors, plan = operands[:-1], operands[-1]
            ctx.spec = plan.spec
            result = plan.compute(tensors)
            save(ctx, result, plan.spec, *tensors)
            return result

        methods = {
            "forward": staticmethod(forward),
            "backward": staticmethod(lambda ctx, *gradients: (*backward(ctx, *gradients), None)),
        }
        title = name.title().replace("_", "")
        self._apply = internals.direct_apply(type(title, (torch.autograd.Function,), methods))
        self._op = registration.register(
            name, schema, spec, self._compute_registered, allocate, save, backward
        )

    def __call__(self, spec: Any, *tensors: Any, reference: Any = None) -> Any:
        plan = self._plan_for(spec, tensors)
        if plan is not None:
            return plan.apply(*tensors, plan) if plan.apply else plan.compute(tensors)
        is_for_graph = internals.is_compiling() or registration.THREAD.is_in_backward
        if is_for_graph and self._suits_registered_op(tensors):
            return self._op(*tensors, *spec)
        return (reference or self.reference)(spec, *tensors)

    def plan(self, key: Hashable, spec: Any, tensors: Sequence[Any]) -> Optional[Plan]:
        """Make and remember the plan of a direct call, if the kernels can serve it."""
        device = direct_device(self.operator, tensors)
        if device is None or self._differentiates_constant(tensors):
            return None
        needs_history = torch.is_grad_enabled() and any(
            tensor is not None and tensor.requires_grad for tensor in tensors
        )
        plan = Plan(self.kernel, device, spec, self._apply if needs_history else None)
        plans.remember(key, plan)
        return plan

    def evaluate(self, spec: Any, *tensors: Any) -> Any:
        with torch.no_grad():
            return self(spec, *tensors)

    def registered(self, spec: Any, *tensors: Any) -> Any:
        """`evaluate`, for the `save` of a registered op: below autograd, a reference can't run."""
        with torch.no_grad():
            return self._op(*tensors, *spec)

    def _plan_for(self, spec: Any, tensors: Sequence[Any]) -> Optional[Plan]:
        facts = describe(tensors)
        if facts is None:
            return None
        key = self, spec, facts
        return PLANS.get(key) or self.plan(key, spec, tensors)

    def _differentiates_constant(self, tensors: Sequence[Any]) -> bool:
        for position in self.constants:
            if tensors[position] is not None and tensors[position].requires_grad:
                return torch.is_grad_enabled()
        return False

    def _suits_registered_op(self, tensors: Sequence[Any]) -> bool:
        """The op has no rule for a tangent, a transform, ONNX or a subclass that wraps tensors."""
        if self._op is None or not has_kernels_for(tensors[0]):
            return False
        if internals.is_transforming_or_exporting_onnx():
            return False
        for tensor in tensors:
            is_special = tensor is not None and type(tensor) not in _PLAIN_TYPES
            if is_special and hasattr(type(tensor), "__tensor_flatten__"):
                return False
        return not (internals.is_forward_ad_on() or self._differentiates_constant(tensors))

    def _compute_registered(self, spec: Any, *tensors: Any) -> Any:
        x = tensors[0]
        # An exported program checks the shapes of its inputs, but neither dtypes nor devices.
        arguments.check_tensor("x", x)
        for tensor in tensors[1:]:
            if tensor is not None and tensor.device != x.device:
                raise ValueError(f"x is on {x.device}, but a bias or filter is on {tensor.device}")
        device = x.get_device()
        if has_kernels_for(x) and devices.is_ready(self.operator, device):
            plan = self._plan_for(spec, tensors)
            return plan.compute(tensors) if plan else self.kernel(device, spec, *tensors)
        # Compiled code relies on the strides that `allocate` promised.
        empty, result = self._allocate(spec, *tensors), self.reference(spec, *tensors)
        if isinstance(empty, tuple):
            return tuple(into.copy_(part) for into, part in zip(empty, result))
        return empty.copy_(result)


class Shortcut:
    """A kernel that saves launches where no history is needed; otherwise `compose` runs.

    Both take what a primitive's `kernel` and `reference` take.
    """

    def __init__(self, operator: str, kernel: Callable[..., Any], compose: Callable[..., Any]):
        self._operator = operator
        self._kernel = kernel
        self._compose = compose

    def __call__(self, spec: Any, *tensors: Any) -> Any:
        key = self, spec, describe(tensors)
        plan = PLANS.get(key)
        if plan is None:
            device = direct_device(self._operator, tensors)
            if device is None:
                return self._compose(spec, *tensors)
            plan = Plan(self._kernel, device, spec, None)
            plans.remember(key, plan)
        return plan.compute(tensors)


class Operator:
    """A public function's way in. Its arguments are checked once for each kind of call.

    parse      (*tensors, *options) -> a primitive and its spec. It checks the arguments, and may
               depend on no more of the tensors than `describe` tells. No primitive means:
    reference  (spec, *tensors) -> result, in plain PyTorch
    """

    def __init__(
        self, parse: Callable[..., Tuple[Optional[Primitive], Any]], reference: Callable[..., Any]
    ) -> None:
        self._parse = parse
        self._reference = reference

    def call(self, tensors: Tuple[Any, ...], options: Tuple[Any, ...]) -> Any:
        facts, key = describe(tensors), None
        if facts is not None:
            try:
                # Unlike a tuple, this takes lists, and tells 2 from 2.0, which is no factor.
                key = self, marshal.dumps(options, 2), facts
            except ValueError:
                key = None
        plan = None if key is None else PLANS.get(key)
        if plan is not None:
            return plan.apply(*tensors, plan) if plan.apply else plan.compute(tensors)
        if not registration.IS_POSSIBLE and internals.is_compiling():
            return internals.uncompiled(self._call_checked)(None, tensors, options)
        return self._call_checked(key, tensors, options)

    def _call_checked(self, key: Any, tensors: Tuple[Any, ...], options: Tuple[Any, ...]) -> Any:
        primitive, spec = self._parse(*tensors, *options)
        if primitive is None:
            return self._reference(spec, *tensors)
        plan = None if key is None else primitive.plan(key, spec, tensors)
        if plan is None:
            return primitive(spec, *tensors, reference=self._reference)
        return plan.apply(*tensors, plan) if plan.apply else plan.compute(tensors)
