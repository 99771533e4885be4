"""Replays one kind of call, forward and backward, so that it can't be told from an eager one.

A replay copies the arguments into tensors of its own, and hands out copies of the results, so no
later replay can change what a program holds. Only the activations stay in the graphs' memory, from
a forward pass until its backward pass. Meanwhile the recording is busy.
"""

import weakref
from typing import Any, Callable, List, Optional, Sequence, Tuple

import torch
from torch import Tensor

from ..ops import torch_internals as internals
from ..ops.routing import is_plain
from . import calls, capture, cuda
from .calls import Call
from .state import State
from .tensors import copies, fill, storage, unexpanded

Gradients = Sequence[Optional[Tensor]]

# Whether the running backward pass has `retain_graph`. If torch can't say, it may.
_retains_graph = internals.find("_C._autograd._get_current_graph_task_keep_graph") or (lambda: True)


def _nobody() -> None:
    return None


class Recording:
    def __init__(self, call: Call, state: State) -> None:
        self.state = state
        self.graphs = capture.capture(call, state)
        self.draws_numbers = self.graphs.draws_numbers
        self.autocast = calls.autocast_dtype(call.device)
        self.kernel_settings = calls.kernel_settings()
        self.replays = 0
        self.is_useless = False  # Set once a backward pass had to run eagerly.
        self.occupant: Callable[[], Any] = _nobody  # The pass whose activations are here, weakly.
        self._random_state: Optional[Tensor] = None
        # With these alive, a replay reads valid memory even if the module has changed.
        self._storages = list(map(storage, state.tensors))

    def is_busy(self) -> bool:
        return self.occupant() is not None

    def start(self, call: Call) -> None:
        """Launch the forward graph."""
        graphs = self.graphs
        if graphs.draws_numbers and graphs.backward:
            self._random_state = cuda.random_state(call.device)
        self.replays += 1
        fill(graphs.inputs, list(map(unexpanded, call.tensors)))
        graphs.replay()

    def finish(self, call: Call) -> Any:
        """What the call that `start` launched returns."""
        result, backward = self.graphs.result, self.graphs.backward
        tensors = call.tensors + self.state.tensors
        if backward is None:
            tensors += copies(result.made)
        else:
            pending = _Pass(self, backward, call, self._random_state)
            self.occupant = weakref.ref(pending)
            tensors += _apply(pending, *[tensors[position] for position in backward.sources])
        return calls.unflatten(result.form, [tensors[position] for position in result.positions])


class _Pass:
    """One replayed call that awaits its backward pass. Its autograd node owns it."""

    def __init__(
        self,
        recording: Recording,
        backward: capture.Backward,
        call: Call,
        random_state: Optional[Tensor],
    ) -> None:
        self.recording, self.backward = recording, backward
        self._call, self._random_state = call, random_state
        self._versions = recording.state.versions()
        self._argument_versions = self._read_argument_versions()

    def differentiate(self, gradients: Gradients) -> Gradients:
        backward = self.backward
        gradients = [each for each, flag in zip(gradients, backward.is_differentiable) if flag]
        changed = self.recording.state.changed_since(self._versions)
        if any(id(tensor) in backward.saved for tensor in changed):
            raise RuntimeError(
                "one of the variables needed for gradient computation has been modified by an "
                f"inplace operation: a weight or buffer of {type(self._call.module).__name__}"
            )
        if not self._can_replay(gradients):
            self._check_unchanged(changed)
            return self._differentiate_eagerly(gradients)
        fill(backward.inputs, gradients)
        backward.replay()
        return copies(backward.outputs)

    def _can_replay(self, gradients: Gradients) -> bool:
        device = self._call.device
        return (
            not torch.is_grad_enabled()  # It is enabled for a second derivative.
            and all(gradient is not None for gradient in gradients)
            and is_plain(gradients)
            and calls.kernel_settings() == self.recording.kernel_settings
            and calls.autocast_dtype(device) is None
            and cuda.place(device) is not None
        )

    def _read_argument_versions(self) -> List[int]:
        return [tensor._version for tensor in self._call.tensors if not tensor.is_inference()]

    def _check_unchanged(self, changed: List[Tensor]) -> None:
        module = self._call.module
        if (
            changed
            or self._argument_versions != self._read_argument_versions()
            or not self.recording.state.holds(module)
        ):
            raise RuntimeError(
                f"this backward pass has to repeat a call of {type(module).__name__} that was "
                "replayed as a CUDA graph, but the module or an argument has changed since. "
                "Change them after the backward pass, or run without graphs"
            )

    def _differentiate_eagerly(self, gradients: Gradients) -> Gradients:
        """Run the forward pass again, with the same random numbers, and differentiate that."""
        call, state = self._call, self.recording.state
        self.recording.is_useless = True
        keeps_history = torch.is_grad_enabled()
        with torch.enable_grad(), capture.random_state_kept(call.device):
            if self._random_state is not None:
                cuda.set_random_state(self._random_state, call.device)
            # Views keep the history, but each gets only its own part of the gradient, and no hook.
            given = [t.view_as(t) if t.requires_grad else t for t in call.tensors + state.tensors]
            with state.replacing(dict(zip(map(id, state.tensors), given[len(call.tensors) :]))):
                made = capture.run(call, given, self.recording.autocast).made
        outputs = [tensor for tensor in made if tensor.requires_grad]
        return torch.autograd.grad(
            [output for output, gradient in zip(outputs, gradients) if gradient is not None],
            [given[position] for position in self.backward.sources],
            [gradient for gradient in gradients if gradient is not None],
            create_graph=keeps_history,
            allow_unused=True,
        )


class Replay(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pending: _Pass, *sources: Tensor) -> Tuple[Tensor, ...]:
        ctx.pending = pending
        ctx.set_materialize_grads(False)
        results = copies(pending.recording.graphs.result.made)
        flags = pending.backward.is_differentiable
        ctx.mark_non_differentiable(*[result for result, flag in zip(results, flags) if not flag])
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *gradients: Optional[Tensor]) -> Any:
        ctx.saved_tensors  # noqa: B018 (raises torch's own error on a second pass)
        results = ctx.pending.differentiate(gradients)
        if not _retains_graph():
            ctx.pending = None  # Frees the recording for the next call.
        return (None, *results)


_apply = internals.direct_apply(Replay)
