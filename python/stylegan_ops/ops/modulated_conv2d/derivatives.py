"""The history of a fused modulated_conv2d, and its first derivatives by the kernels.

Programs step an optimiser, refill the noise or freeze a layer between the two passes. So the
backward pass reads only images, and `kept`: one array with copies of all other operands.
The copies of those that require grad are further results of the autograd node. A gradient with a
history is a function of them, and so leads back through this node to the operands as they were.
"""

from typing import Dict, Hashable, List, Optional, Sequence, Tuple

import torch
from torch import Tensor

from ...native.descriptions import Description, description_of
from ...native.devices import Kernels
from .. import convolution, layout, routing, torch_internals
from ..activations import LINEAR
from ..autograd import Context
from ..bias_act.spec import has_one_slope
from ..routing import Operand
from . import forms, launches, rules, second_order
from .forms import Descriptions
from .launches import Run, Wanted
from .spec import Operands, Spec

_, _WEIGHT, _STYLES, _BIAS, _NOISE, _, _NOISE_GAIN, _ = range(len(Operands._fields))


class Address:
    """All that a launch asks of a tensor. It is much quicker to make than a view."""

    __slots__ = ("data_ptr",)

    def __init__(self, address: int) -> None:
        self.data_ptr = address.__int__


class History:
    """Both passes, for one kind of call. `needs` says which operands require grad."""

    def __init__(
        self,
        fused: second_order.Fused,
        kernels: Kernels,
        spec: Spec,
        needs: Sequence[bool],
        given: Descriptions,
    ) -> None:
        self._fused, self._kernels, self._spec = fused, kernels, spec._replace(may_pad_rows=False)
        self._operands = operands = forms.as_kernels_read(given)
        self._y = forms.result_of(spec, operands)
        # A linear result is never kept itself, so that callers may change it in place.
        self._keeps_result = not has_one_slope(spec.activation)
        convolve, self._intermediate = rules.forward_for_backward(
            kernels, spec, operands, needs[_WEIGHT], needs[_STYLES]
        )
        keep, self._kept, self._parts = launches.keep_operands(kernels, operands)
        # No gradient depends on the bias, but through the result.
        self._trained = [each for each in self._parts if needs[each] and each != _BIAS]
        self._trained_parts = [self._parts[position] for position in self._trained]
        self._run = layout.converting(lambda *t: (*convolve(*t), keep(*t[1:])), given, operands)
        self._plans: Dict[Hashable, Run] = {}

    def apply(self, *tensors_and_plan: object) -> Tensor:
        y: Tensor = _apply(self, *tensors_and_plan[:-1])[0]
        return y

    def forward(self, ctx: Context, tensors: Sequence[Operand]) -> Tuple[Tensor, ...]:
        y, intermediate, kept = self._run(*tensors)
        copies = [_part_of(kept, part) for part in self._trained_parts]
        saved = y if self._keeps_result else None, intermediate, tensors[0], kept
        ctx.save_for_backward(*saved, *copies)
        return (y, *copies)

    def backward(self, ctx: Context, dy: Operand, by_copies: Sequence[Operand]) -> List[Operand]:
        # Asking takes time, and with a frozen weight there is little to save but for a history.
        is_worth_asking = ctx.needs_input_grad[1 + _WEIGHT] or torch.is_grad_enabled()
        asked = list((convolution.asked_for(ctx) if is_worth_asking else ctx.needs_input_grad)[1:])
        if asked[_WEIGHT] and convolution.weight_gradients_disabled():
            asked[_WEIGHT] = not convolution.skips_weight_gradient(_was_weight_leaf(ctx))
        # As in plain PyTorch, a second derivative sends zeros into a kink, and nothing into a line.
        is_linear = self._spec.activation.act == LINEAR
        if not _CAN_SKIP_ZEROS and is_linear and self._operands.b and torch.is_grad_enabled():
            ctx.register_hook(self._without_bias_of_zeros)
        if dy is None and is_linear:
            gradients: List[Operand] = [None] * len(asked)
        else:
            gradients = self._gradients(asked, dy, *ctx.saved_tensors)
        for position, by_copy in zip(self._trained, by_copies):
            if by_copy is not None and asked[position]:
                found = gradients[position]
                gradients[position] = by_copy if found is None else found + by_copy
        return gradients

    def _without_bias_of_zeros(
        self, gradients: Tuple[Operand, ...], given: Tuple[Operand, ...]
    ) -> Tuple[Operand, ...]:
        """Before torch 1.7 `backward` is given zeros for None, and only a hook can tell."""
        index = sum(operand is not None for operand in self._operands[:_BIAS])
        return (
            (*gradients[:index], None, *gradients[index + 1 :]) if given[0] is None else gradients
        )

    def _gradients(
        self,
        asked: Sequence[bool],
        dy: Operand,
        y: Operand,
        intermediate: Operand,
        x: Tensor,
        kept: Tensor,
        *copies: Tensor,
    ) -> List[Operand]:
        if dy is None:
            dy = x.new_zeros(self._y.shape)
        elif dy.is_sparse:
            dy = dy.to_dense()
        tensors = dy, y, intermediate, x, kept
        facts = None if torch.is_grad_enabled() else routing.signature(tensors)
        if facts is None:
            operands: List[Operand] = [x, *[None] * len(self._operands[1:])]
            for position, part in self._parts.items():
                operands[position] = _part_of(kept.contiguous(), part)
            for position, copy in zip(self._trained, copies):
                operands[position] = copy
            return second_order.gradients(
                self._fused, self._spec, asked, dy, y, Operands._make(operands)
            )
        key = (facts, *asked)
        if key not in self._plans:
            self._plans[key] = self._prepare(asked, *map(description_of, tensors))
        gradients: List[Operand] = self._plans[key](*tensors)
        return gradients

    def _prepare(self, asked: Sequence[bool], *given: Optional[Description]) -> Run:
        """(dy, y, intermediate, x, kept) -> a gradient or None for each operand."""
        spec, operands, parts = self._spec, self._operands, self._parts
        size = torch.finfo(self._kept.dtype).bits // 8
        offsets = [
            (position, part[2] * size) for position, part in parts.items() if position != _WEIGHT
        ]
        y, intermediate = given[1] and self._y, self._intermediate
        needed = self._y, y, intermediate, operands.x, self._kept
        for have, need in zip(given, needed):
            if have and need and (have.shape, have.device) != (need.shape, need.device):
                raise RuntimeError(
                    "a tensor of modulated_conv2d changed its shape or its device before the "
                    "backward pass"
                )
        named = dict(zip(Operands._fields, asked))
        wanted = Wanted(*map(named.__getitem__, Wanted._fields))
        differentiate: Run = (
            rules.backward(self._kernels, spec, operands, wanted, y, intermediate)
            if any(wanted)
            else lambda *_: [None] * len(wanted)
        )

        def run(dy: Tensor, y: Operand, intermediate: Operand, x: Tensor, kept: Tensor) -> object:
            if torch_internals.is_autocast_on(dy):
                with torch_internals.no_autocast(dy):
                    return run(dy, y, intermediate, x, kept)
            tensors: List[object] = [x, None, None, None, None, None, None, None]
            start = kept.data_ptr()
            for position, offset in offsets:
                tensors[position] = Address(start + offset)
            tensors[_WEIGHT] = _part_of(kept, parts[_WEIGHT])  # Launches allocate results like it.
            dx, dw, ds, db, by_noise_gain = differentiate(dy, y, intermediate, *tensors)
            by_noise = None
            if operands.noise and asked[_NOISE]:
                g = second_order.through_activation(spec, dy, y)
                gain = operands.noise_gain and _part_of(kept, parts[_NOISE_GAIN])
                by_noise = second_order.noise_gradient(g, operands.noise.shape, gain)
            return [dx, dw, ds, db, by_noise, None, by_noise_gain, None]

        return layout.converting(run, given, needed)


def _part_of(kept: Tensor, part: launches.Part) -> Tensor:
    shape, strides, offset = part
    return kept.as_strided(shape, strides, kept.storage_offset() + offset)


def _was_weight_leaf(ctx: Context) -> bool:
    """Whether the weight, the node's second tensor, was a leaf at the forward pass."""
    return hasattr(ctx.next_functions[_WEIGHT][0], "variable")


class ModulatedConv2d(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Context, history: History, *tensors: Operand) -> Tuple[Tensor, ...]:
        ctx.history = history
        if _CAN_SKIP_ZEROS:
            ctx.set_materialize_grads(False)
        return history.forward(ctx, tensors)

    @staticmethod
    def backward(ctx: Context, dy: Operand, *by_copies: Operand) -> Tuple[Operand, ...]:
        return (None, *ctx.history.backward(ctx, dy, by_copies))


_CAN_SKIP_ZEROS = hasattr(ModulatedConv2d._backward_cls, "set_materialize_grads")  # from torch 1.7
_apply = torch_internals.direct_apply(ModulatedConv2d)
