"""The one gate: picks the route of every call, forward and backward.

Tracers, exporters, transforms and tensor subclasses can't see a call on raw pointers: an export
would hold a constant and a tangent would vanish, both silently. So only plain eager tensors go to
the kernels directly; torch.compile gets a registered op; everything else gets plain PyTorch.
"""

from typing import Any, Callable, Optional, Sequence, Tuple

import torch
from torch import Tensor

from ..native import devices
from . import torch_internals as internals

Tensors = Sequence[Optional[Tensor]]

_PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_SCHEMA_TYPES = {int: "SymInt", float: "float", bool: "bool"}
_LIBRARY = (
    torch.library.Library("stylegan_ops", "DEF")
    if hasattr(getattr(torch, "library", None), "register_autograd")
    else None
)


def has_kernels_for(x: Tensor) -> bool:
    """ROCm tensors also say `cuda`."""
    return not internals.IS_ROCM if x.is_cuda else x.device.type == "cpu"


def is_plain(tensors: Tensors) -> bool:
    """Whether these are ordinary tensors, in a call that nothing watches."""
    if internals.is_observed():
        return False
    for tensor in tensors:
        if tensor is not None and (
            type(tensor) not in _PLAIN_TYPES
            or not internals.has_storage(tensor)
            or internals.is_negated_view(tensor)
        ):
            return False
    return not (internals.is_forward_ad_on() and any(map(internals.has_tangent, tensors)))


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
        self._op = self._register(name, schema, spec, allocate, save, backward)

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

    def direct_device(self, tensors: Sequence[Any]) -> Optional[int]:
        """The device on which the kernels may be called for these tensors, if any."""
        x = tensors[0]
        if not (has_kernels_for(x) and is_plain(tensors)):
            return None
        device: int = x.get_device()
        return device if devices.is_ready(self.operator, device) else None

    def _differentiates_constant(self, tensors: Sequence[Any]) -> bool:
        for position in self.constants:
            if tensors[position] is not None and tensors[position].requires_grad:
                return True
        return False

    def _suits_registered_op(self, tensors: Sequence[Any]) -> bool:
        return (
            self._op is not None
            and has_kernels_for(tensors[0])
            and not internals.is_exporting_onnx()
            and not internals.is_transforming()
            and not (torch.is_grad_enabled() and self._differentiates_constant(tensors))
        )

    def _register(
        self,
        name: str,
        schema: str,
        spec: Any,
        allocate: Callable[..., Any],
        save: Callable[..., None],
        backward: Callable[..., Tuple[Optional[Tensor], ...]],
    ) -> Any:
        if _LIBRARY is None:
            return None
        fields = spec.__annotations__
        scalars = ", ".join(f"{_SCHEMA_TYPES[kind]} {field}" for field, kind in fields.items())

        def regroup(arguments: Sequence[Any]) -> Tuple[Any, ...]:
            return (spec(*arguments[-len(fields) :]), *arguments[: -len(fields)])

        def run(*arguments: Any) -> Any:
            device = arguments[0].get_device()
            if has_kernels_for(arguments[0]) and devices.is_ready(self.operator, device):
                return self.kernel(device, *regroup(arguments))
            # Compiled code relies on the strides that `allocate` promised.
            empty, result = allocate(*regroup(arguments)), self.reference(*regroup(arguments))
            if isinstance(empty, tuple):
                return tuple(into.copy_(part) for into, part in zip(empty, result))
            return empty.copy_(result)

        def setup_context(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
            ctx.spec, *tensors = regroup(inputs)
            save(ctx, output, ctx.spec, *tensors)

        qualified = "stylegan_ops::" + name
        _LIBRARY.define(name + schema.format(scalars))
        _LIBRARY.impl(name, run, "CompositeExplicitAutograd")
        torch.library.register_fake(
            qualified, lambda *arguments: allocate(*regroup(arguments)), lib=_LIBRARY
        )
        torch.library.register_autograd(
            qualified,
            lambda ctx, *gradients: (*backward(ctx, *gradients), *[None] * len(fields)),
            setup_context=setup_context,
            lib=_LIBRARY,
        )
        return getattr(torch.ops.stylegan_ops, name).default
