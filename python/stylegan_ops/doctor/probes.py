"""Checks that each private torch call of ours gives the right answer beside the installed torch."""

import warnings
from typing import Any, Callable, Dict, List, Optional

import torch

from ..native import devices
from ..ops import routing, torch_internals
from . import gpus


def _is_noticed(run: Callable[[Callable[[Any], Any]], Any]) -> bool:
    """Whether routing keeps the kernels from the argument with which `run` calls a function."""
    answers: List[bool] = []

    def function(x: Any) -> Any:
        answers.append(routing.is_plain([x]))
        return x * 2

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        run(function)
    return answers == [False]


def plain_tensors() -> Optional[bool]:
    return routing.is_plain([torch.ones(2), torch.nn.Parameter(torch.ones(2)), None])


def tracing() -> Optional[bool]:
    trace = torch_internals.find("jit.trace") or torch_internals.find("jit._trace.trace")
    if trace is None:
        return None
    return _is_noticed(lambda function: trace(function, torch.ones(2), check_trace=False))


def transforms() -> Optional[bool]:
    if not hasattr(torch, "func"):
        return None
    return _is_noticed(lambda function: torch.func.vmap(function)(torch.ones(2)))


def forward_mode() -> Optional[bool]:
    if not hasattr(torch.autograd, "forward_ad"):
        return None
    forward_ad: Any = torch.autograd.forward_ad
    with forward_ad.dual_level():
        try:
            dual = forward_ad.make_dual(torch.ones(2), torch.ones(2))
        except OSError:  # torch needs its own source for this, which a frozen bundle lacks
            return None
        return routing.is_plain([torch.ones(2)]) and not routing.is_plain([dual])


def dispatch_modes() -> Optional[bool]:
    mode: Any = torch_internals.find("utils._python_dispatch.TorchDispatchMode")
    if not hasattr(mode, "__enter__"):
        return None
    x = torch.ones(2)
    with type("Probe", (mode,), {})():
        return not routing.is_plain([x])


def negated_views() -> Optional[bool]:
    if not hasattr(torch, "_neg_view"):
        return None
    return not routing.is_plain([torch._neg_view(torch.ones(2))])


def direct_apply() -> Optional[bool]:
    methods = {
        "forward": staticmethod(lambda ctx, x: x * 2),
        "backward": staticmethod(lambda ctx, dy: dy * 3),
    }
    x = torch.ones(1, requires_grad=True)
    y = torch_internals.direct_apply(type("Probe", (torch.autograd.Function,), methods))(x)
    return bool(y.item() == 2 and torch.autograd.grad(y, x)[0].item() == 3)


def raw_stream() -> Optional[bool]:
    if torch_internals.IS_ROCM or not gpus.from_torch():
        return None
    cuda: Any = torch.cuda
    with cuda.stream(cuda.Stream(0)):
        return bool(devices.current_stream(0) == cuda.current_stream(0).cuda_stream != 0)


def _verdict(probe: Callable[[], Optional[bool]]) -> str:
    try:
        is_right = probe()
    except Exception as error:
        return f"broken: {error!r}"
    if is_right is None:
        return "needs a GPU" if probe is raw_stream else "absent"
    return "ok" if is_right else "broken: it gives the wrong answer"


def run_all() -> Dict[str, str]:
    """By probe: 'ok', 'absent' from this torch, 'needs a GPU', or 'broken: why'."""
    probes = [plain_tensors, tracing, transforms, forward_mode, dispatch_modes, negated_views]
    return {probe.__name__: _verdict(probe) for probe in [*probes, direct_apply, raw_stream]}
