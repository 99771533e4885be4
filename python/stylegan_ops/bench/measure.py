"""Checks and times one case for each contender."""

import contextlib
import functools
import statistics
import time
from typing import Any, Callable, Dict, List, Optional, Sequence, Tuple, Union

import torch
from torch import Tensor

from ..ops.registry import FILTERS
from . import contenders
from .cases import BACKWARD, FORWARD, Case

ROUNDS = 7
ROUND_SECONDS = 0.002
MOST_SECONDS = {"cuda": 0.06, "cpu": 1.5}  # a slow contender gets fewer rounds
COPY_BYTES = {"cuda": 2**29, "cpu": 2**27}  # far beyond the caches
SHARED_BACKWARD_CALLS = 16

# Relative L2 errors of a value, and of a gradient, which rounding can move across a kink.
TOLERANCES = {"float32": (1e-5, 3e-3), "float16": (3e-3, 8e-2), "bfloat16": (2e-2, 2.5e-1)}

# These treat each channel of each image alone, and take their bias in x's dtype.
CHANNELWISE = ("bias_act", "upfirdn2d", "filtered_lrelu")

Action = Callable[[], Union[Tensor, Sequence[Tensor]]]


class WrongResultError(Exception):
    """A contender's result is not worth timing."""


def _seconds(action: Callable[[], Any], count: int, device: torch.device) -> float:
    """For one of `count` calls in a row.

    An untimed call comes first. It fills a GPU's queue, if the host can keep up, and on the CPU it
    outlasts the previous contender's idle OpenMP threads, which spin for some milliseconds.
    """
    action()
    if device.type != "cuda":
        began = time.perf_counter()
        for _ in range(count):
            action()
        return (time.perf_counter() - began) / count
    event: Any = torch.cuda.Event
    start, end = event(enable_timing=True), event(enable_timing=True)
    start.record()
    for _ in range(count):
        action()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / count


def microseconds(actions: Dict[str, Callable[[], Any]], device: torch.device) -> Dict[str, float]:
    """Medians of rounds in which the actions take turns, so that drift meets them all alike."""
    times = {name: [_seconds(action, 1, device)] for name, action in actions.items()}
    counts = {name: int(ROUND_SECONDS / first) + 1 for name, (first,) in times.items()}
    rounds = {
        name: min(int(MOST_SECONDS[device.type] / first), ROUNDS)
        for name, (first,) in times.items()
    }
    for turn in range(ROUNDS):
        for name, action in actions.items():
            if turn < rounds[name]:
                times[name].append(_seconds(action, counts[name], device))
    return {name: statistics.median(values[1:] or values) * 1e6 for name, values in times.items()}


def copy_bandwidth(device: torch.device) -> float:
    """Bytes read and written in a microsecond."""
    source = torch.rand(COPY_BYTES[device.type] // 4, device=device)
    target = torch.zeros_like(source)
    times = microseconds({"copy": lambda: target.copy_(source)}, device)
    return 2 * COPY_BYTES[device.type] / times["copy"]


def _lowpass(shape: Tuple[int, ...], device: torch.device) -> Tensor:
    """A windowed sinc, slightly lopsided so that a wrong flip shows; radial at rank 2."""
    taps = shape[0]
    axis = (torch.arange(taps, device=device) - taps / 2 + 0.6) / taps
    radius = axis.abs() if len(shape) == 1 else (axis[:, None] ** 2 + axis**2).sqrt()
    angle = radius * 12.0
    f = angle.sin() / angle * (-8 * radius**2).exp()
    return f / f.sum()


class Trial:
    """A case with its tensors."""

    def __init__(self, case: Case, device: torch.device) -> None:
        self.case, self.device = case, device
        torch.manual_seed(0)
        self.is_channelwise = case.call.op in CHANNELWISE
        dtype = case.dtype if self.is_channelwise else "float32"
        self.operands = {
            name: _lowpass(shape, device) if name in FILTERS else self._noise(shape, dtype)
            for name, shape in case.call.operands.items()
        }
        self.x = self._noise(case.call.shape, case.dtype)
        y = self._bind(contenders.ours(case.call.op), self.x, self.operands)()
        self.dy = self._noise(y.shape, case.dtype)
        self.expected = self._expected()
        # A training step starts autograd once for many calls, so several share that cost here too.
        affordable = 4 * COPY_BYTES[device.type] // self.least_bytes()
        self.copies = 1 if case.mode == FORWARD else max(1, min(affordable, SHARED_BACKWARD_CALLS))

    def _noise(self, shape: Sequence[int], dtype: str) -> Tensor:
        noise = torch.randn(tuple(shape), device=self.device).to(getattr(torch, dtype))
        is_last = self.case.layout == "nhwc" and noise.dim() == 4
        return noise.contiguous(memory_format=torch.channels_last) if is_last else noise

    def _bind(
        self, function: contenders.Function, x: Tensor, operands: Dict[str, Tensor]
    ) -> Callable[[], Tensor]:
        return functools.partial(function, x, **self.case.call.options, **operands)

    def _checked_part(self, name: str, tensor: Tensor) -> Tensor:
        """In float64, a tensor's share in the last image, or in that image's last channel."""
        if name == "images":
            tensor = tensor[-1:, -1:] if self.is_channelwise else tensor[-1:]
        elif name == ("b" if self.is_channelwise else "styles"):
            tensor = tensor[-1:]
        return tensor.detach().double()

    def _expected(self) -> List[Tensor]:
        """The checked part of the value and of x's gradient."""
        x = self._checked_part("images", self.x).requires_grad_()
        operands = {name: self._checked_part(name, t) for name, t in self.operands.items()}
        y = self._bind(contenders.plain(self.case.call.op), x, operands)()
        return [y.detach(), torch.autograd.grad(y, x, self._checked_part("images", self.dy))[0]]

    def action(self, function: contenders.Function) -> Action:
        """What is timed. It returns the value, or a list of that and the gradients."""
        if self.case.mode == FORWARD:
            return self._bind(function, self.x, self.operands)
        calls, leaves = [], []
        for _ in range(self.copies):
            x, operands = self.x.detach().requires_grad_(), dict(self.operands)
            leaves.append(x)
            for name in operands:
                if name not in (*FILTERS, "noise"):
                    operands[name] = operands[name].detach().requires_grad_()
                    leaves.append(operands[name])
            calls.append(self._bind(function, x, operands))
        kept = [call() for call in calls] if self.case.mode == BACKWARD else []

        def differentiate() -> Sequence[Tensor]:
            ys = kept or [call() for call in calls]
            dys = [self.dy] * self.copies
            gradients = torch.autograd.grad(ys, leaves, dys, bool(kept), allow_unused=True)
            return [ys[0], *gradients]

        return differentiate

    def error(self, action: Action) -> float:
        """The value's relative error. Raises if it, or x's gradient, is wrong."""
        errors, result = [], action()
        results = [result] if isinstance(result, Tensor) else result
        # torch lets a float32 convolution on a GPU use TF32, which has float16's precision.
        may_use_tf32 = self.x.is_cuda and self.case.dtype == "float32" and not self.is_channelwise
        tolerances = TOLERANCES["float16" if may_use_tf32 else self.case.dtype]
        for got, want, tolerance in zip(results, self.expected, tolerances):
            errors.append(float((self._checked_part("images", got) - want).norm() / want.norm()))
            if not errors[-1] <= tolerance:
                raise WrongResultError(f"off by {errors[-1]:.1e}, where {tolerance} is allowed")
        return errors[0]

    def peak_bytes(self, action: Action) -> Optional[int]:
        if self.device.type != "cuda":
            return None
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        action()
        return (torch.cuda.max_memory_allocated() - before) // self.copies

    def least_bytes(self) -> int:
        """What any implementation must read and write. bias_act's backward reads the result too."""
        one_way = (self.x.numel() + self.dy.numel()) * self.x.element_size()
        back = one_way * 3 // 2 if self.case.call.op == "bias_act" else one_way
        return {FORWARD: one_way, BACKWARD: back}.get(self.case.mode, one_way + back)


def measure(
    case: Case, device: torch.device, rivals: Dict[str, contenders.Contender], bandwidth: float
) -> Dict[str, Any]:
    """One row of the report. A rival that fails gets its reason instead of a time."""
    trial = Trial(case, device)
    actions: Dict[str, Callable[[], Any]] = {}
    results: Dict[str, Dict[str, Any]] = {}
    for name, contender in {contenders.OURS: contenders.ours, **rivals}.items():
        try:
            function = contender(case.call.op)
            if function is None:
                continue
            action = trial.action(function)
            # The bare convolution computes less, so it has no right answer.
            checked = {} if name == contenders.BARE else {"error": trial.error(action)}
            results[name] = dict(checked, peak_bytes=trial.peak_bytes(action))
            actions[name] = action
        except (WrongResultError, RuntimeError, AssertionError, TypeError) as error:
            results[name] = {"failure": str(error).strip().split("\n")[0]}
    # Waking autograd's own thread can take longer than all the calls.
    in_this_thread = getattr(torch.autograd, "set_multithreading_enabled", None)
    with in_this_thread(False) if in_this_thread else contextlib.ExitStack():
        for name, value in microseconds(actions, device).items():
            results[name]["us"] = round(value / trial.copies, 2)
    return {"case": case.name, "floor_us": round(trial.least_bytes() / bandwidth, 2), **results}
