"""The history of a fused modulated_conv2d, and its first derivatives by the kernels.

Programs step an optimiser, refill the noise or freeze a layer between the two passes. So the
backward pass reads only x, the result, and `kept`: one array with copies of all other operands.
`kept` is a second result of the autograd node. A gradient with a history is a function of it, and
so leads back through this node to the operands as they were.
"""

from typing import Dict, Hashable, List, Optional, Sequence, Tuple

import torch
from torch import Tensor

from ...native.descriptions import Description, description_of
from ...native.devices import Kernels
from .. import convolution, layout, routing, torch_internals
from ..autograd import Context
from ..bias_act.spec import has_one_slope
from ..routing import Operand
from . import forms, launches, rules, second_order
from .forms import Descriptions
from .launches import Run, Wanted
from .spec import Operands, Spec

_WEIGHT, _STYLES, _NOISE = map(Operands._fields.index, ("weight", "styles", "noise"))


class History:
    """Both passes, for one kind of call. `needs` says which operands require grad."""

    def __init__(
        self, kernels: Kernels, spec: Spec, needs: Sequence[bool], given: Descriptions
    ) -> None:
        self._kernels, self._spec = kernels, spec
        self._operands = operands = forms.as_kernels_read(given)
        self._y = forms.result_of(spec, operands)
        # A linear result is never kept itself, so that callers may change it in place.
        self._keeps_result = not has_one_slope(spec.activation)
        convolve = rules.forward_for_backward(
            kernels, spec, operands, needs[_WEIGHT] or needs[_STYLES]
        )
        keep, self._kept, self._positions = launches.keep_operands(kernels, operands)
        self._shapes = [form.shape for form in map(operands.__getitem__, self._positions) if form]
        self._sizes = [torch.Size(shape).numel() for shape in self._shapes]
        self._run = layout.converting(lambda *t: (*convolve(*t), keep(*t[1:])), given, operands)
        self._plans: Dict[Hashable, Run] = {}

    def apply(self, *tensors_and_plan: object) -> Tensor:
        y: Tensor = _apply(self, *tensors_and_plan[:-1])[0]
        return y

    def forward(self, ctx: Context, tensors: Sequence[Operand]) -> Tuple[Tensor, Tensor]:
        y, convolved, kept = self._run(*tensors)
        ctx.save_for_backward(y if self._keeps_result else None, convolved, tensors[0], kept)
        return y, kept

    def backward(self, ctx: Context, dy: Operand, by_kept: Operand) -> List[Operand]:
        y, convolved, x, kept = saved = ctx.saved_tensors
        asked = list(convolution.asked_for(ctx)[1:])
        if asked[_WEIGHT] and convolution.weight_gradients_disabled():
            asked[_WEIGHT] = not convolution.skips_weight_gradient(_was_weight_leaf(ctx))
        if dy is None:
            dy = x.new_zeros(self._y.shape)
        elif dy.is_sparse:
            dy = dy.to_dense()
        facts = None if torch.is_grad_enabled() else routing.signature((dy, *saved))
        if facts is None:
            with torch.enable_grad():
                operands = Operands._make((x, *self._tensors_in(kept, ctx.needs_input_grad[1:])))
            gradients = second_order.gradients(self._spec, asked, dy, y, operands)
        else:
            key = facts, *asked
            if key not in self._plans:
                self._plans[key] = self._prepare(asked, *map(description_of, (dy, *saved)))
            gradients = self._plans[key](dy, y, convolved, x, kept)
        if by_kept is not None:
            for position, part in enumerate(self._tensors_in(by_kept, asked), 1):
                if part is not None and asked[position]:
                    found = gradients[position]
                    gradients[position] = part if found is None else found + part
        return gradients

    def _tensors_in(self, kept: Tensor, have_history: Sequence[bool]) -> List[Operand]:
        """The operands from the weight on, or their gradients."""
        tensors: List[Operand] = [None] * len(self._operands)
        for position, shape, part in zip(
            self._positions, self._shapes, kept.split_with_sizes(self._sizes)
        ):
            tensors[position] = (part if have_history[position] else part.detach()).view(shape)
        return tensors[1:]

    def _prepare(self, asked: Sequence[bool], *given: Optional[Description]) -> Run:
        """(dy, y, convolved, x, kept) -> a gradient or None for each operand."""
        spec, operands, sizes, positions = self._spec, self._operands, self._sizes, self._positions
        y, convolved = given[1] and self._y, given[2] and self._y
        needed = self._y, y, convolved, operands.x, self._kept
        for have, need in zip(given, needed):
            if have and need and (have.shape, have.device) != (need.shape, need.device):
                raise RuntimeError(
                    "a tensor of modulated_conv2d changed its shape or its device before the "
                    "backward pass"
                )
        weight_shape = operands.weight.shape
        named = dict(zip(Operands._fields, asked))
        wanted = Wanted(*map(named.__getitem__, Wanted._fields))
        differentiate: Run = (
            rules.backward(self._kernels, spec, operands, wanted, y, convolved)
            if any(wanted)
            else lambda *_: [None] * len(wanted)
        )

        def run(dy: Tensor, y: Operand, convolved: Operand, x: Tensor, kept: Tensor) -> object:
            if torch_internals.is_autocast_on(dy):
                with torch_internals.no_autocast(dy):
                    return run(dy, y, convolved, x, kept)
            tensors: List[Operand] = [x, None, None, None, None, None, None, None]
            for position, part in zip(positions, kept.data.split_with_sizes(sizes)):
                # Launches take only their addresses, but may allocate a result like the weight.
                tensors[position] = part.view(weight_shape) if position == _WEIGHT else part
            dx, dw, ds, db, by_noise_gain = differentiate(dy, y, convolved, *tensors)
            by_noise = None
            if operands.noise and asked[_NOISE]:
                g = second_order.through_activation(spec, dy, y)
                by_noise = second_order.noise_gradient(g, operands.noise.shape, tensors[6])
            return [dx, dw, ds, db, by_noise, None, by_noise_gain, None]

        return layout.converting(run, given, needed)


def _was_weight_leaf(ctx: Context) -> bool:
    """Whether the weight, the node's second tensor, was a leaf at the forward pass."""
    return hasattr(ctx.next_functions[_WEIGHT][0], "variable")


class ModulatedConv2d(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Context, history: History, *tensors: Operand) -> Tuple[Tensor, Tensor]:
        ctx.history = history
        if _CAN_SKIP_ZEROS:
            ctx.set_materialize_grads(False)
        return history.forward(ctx, tensors)

    @staticmethod
    def backward(ctx: Context, dy: Operand, by_kept: Operand) -> Tuple[Operand, ...]:
        return (None, *ctx.history.backward(ctx, dy, by_kept))


_CAN_SKIP_ZEROS = hasattr(ModulatedConv2d._backward_cls, "set_materialize_grads")  # from torch 1.7
_apply = torch_internals.direct_apply(ModulatedConv2d)
