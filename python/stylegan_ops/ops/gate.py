"""The one gate: picks the route of every call, forward and backward.

Tracers, exporters, transforms and tensor subclasses can't see a call on raw pointers: an export
would hold a constant and a tangent would vanish, both silently. So only plain eager tensors go to
the kernels directly; torch.compile gets a registered op; everything else gets plain PyTorch.
"""

from typing import Any, Callable, Optional, Sequence, Tuple

import torch
from torch import Tensor

from ..native import devices
from . import registration
from . import torch_internals as internals

Tensors = Sequence[Optional[Tensor]]

_PLAIN_TYPES = (Tensor, torch.nn.Parameter)


def has_kernels_for(x: Tensor) -> bool:
    """ROCm tensors also say `cuda`."""
    return not internals.IS_ROCM if x.is_cuda else internals.is_cpu(x)


def is_plain(tensors: Tensors) -> bool:
    """Whether these are ordinary tensors in memory, in a call that nothing watches."""
    if internals.is_tracing() or internals.is_transforming() or internals.dispatch_modes():
        return False
    for tensor in tensors:
        if tensor is not None:
            if type(tensor) not in _PLAIN_TYPES or internals.is_negated_view(tensor):
                return False
            try:
                # Null for the lazy zeros that autograd passes on from `sgn`, for one.
                if not tensor.data_ptr() and tensor.numel():
                    return False
            except RuntimeError:  # no storage, as in a batch of gradients
                return False
    return not (internals.is_forward_ad_on() and any(map(internals.has_tangent, tensors)))


def is_readable(x: Tensor) -> bool:
    """Whether Python may look at x's values."""
    return not internals.is_compiling() and has_kernels_for(x) and is_plain([x])


class Primitive:
    """One function of some tensors and a named tuple of scalars, in all the forms that it takes.

    Call it for a result with autograd history; `evaluate` gives one without. The first tensor
    decides the device. Arguments have been checked by then.

    name       of the registered op
    operator   whose device image holds the kernels
    schema     the registered op's tensors and results, with `{}` for the scalars
    spec       the class of the named tuple
    kernel     (device, spec, *tensors) -> result, by the native library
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
        self._ready = devices.entries[operator]

        def forward(ctx: Any, *arguments: Any) -> Any:
            tensors, (device, ctx.spec) = arguments[:-1], arguments[-1]
            result = kernel(device, ctx.spec, *tensors)
            save(ctx, result, ctx.spec, *tensors)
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
        reference = reference or self.reference
        if internals.is_compiling():
            if self._suits_registered_op(tensors):
                return self._op(*tensors, *spec)
            return reference(spec, *tensors)
        device = self.direct_device(tensors)
        if device is None:
            return reference(spec, *tensors)
        if torch.is_grad_enabled():
            for tensor in tensors:
                if tensor is not None and tensor.requires_grad:
                    if self._differentiates_constant(tensors):
                        return reference(spec, *tensors)
                    return self._apply(*tensors, (device, spec))
        return self.kernel(device, spec, *tensors)

    def evaluate(self, spec: Any, *tensors: Any) -> Any:
        with torch.no_grad():
            return self(spec, *tensors)

    def registered(self, spec: Any, *tensors: Any) -> Any:
        """`evaluate`, for the `save` of a registered op: below autograd, a reference can't run."""
        with torch.no_grad():
            return self._op(*tensors, *spec)

    def direct_device(self, tensors: Sequence[Any]) -> Optional[int]:
        """The device on which the kernels may be called for these tensors, if any."""
        x = tensors[0]
        if not (has_kernels_for(x) and is_plain(tensors)):
            return None
        device: int = x.get_device()
        return device if device in self._ready or devices.is_ready(self.operator, device) else None

    def _differentiates_constant(self, tensors: Sequence[Any]) -> bool:
        for position in self.constants:
            if tensors[position] is not None and tensors[position].requires_grad:
                return True
        return False

    def _suits_registered_op(self, tensors: Sequence[Any]) -> bool:
        """The op has no rule for a tangent, a transform, ONNX or a subclass that wraps tensors."""
        if self._op is None or not has_kernels_for(tensors[0]):
            return False
        if internals.is_exporting_onnx() or internals.is_transforming():
            return False
        for tensor in tensors:
            if hasattr(type(tensor), "__tensor_flatten__"):
                return False
        return not internals.is_forward_ad_on() and not (
            torch.is_grad_enabled() and self._differentiates_constant(tensors)
        )

    def _compute_registered(self, spec: Any, *tensors: Any) -> Any:
        device = tensors[0].get_device()
        if has_kernels_for(tensors[0]) and devices.is_ready(self.operator, device):
            return self.kernel(device, spec, *tensors)
        # Compiled code relies on the strides that `allocate` promised.
        empty, result = self._allocate(spec, *tensors), self.reference(spec, *tensors)
        if isinstance(empty, tuple):
            return tuple(into.copy_(part) for into, part in zip(empty, result))
        return empty.copy_(result)
