"""Compares a repository's own convolution or `grid_sample` with ours, forward and backward."""

import contextlib
import inspect
import threading
import warnings
from types import ModuleType
from typing import Any, Callable, Dict, Iterator, List, Optional, Tuple

import torch
from torch import Tensor

from ..compat import convolution, sampling

Function = Callable[..., Tensor]

# For each function: ours, the shape of its second operand, and the options to try it with.
_CONVOLUTIONS = [{}, {"stride": 2, "padding": 1, "dilation": 2, "groups": 1}]
_TRIALS: Dict[str, Tuple[Function, Tuple[int, ...], List[Any]]] = {
    "grid_sample": (sampling.grid_sample, (2, 3, 4, 2), [{}]),
    "conv2d": (convolution.conv2d, (3, 3, 3, 3), _CONVOLUTIONS),
    "conv_transpose2d": (convolution.conv_transpose2d, (3, 3, 3, 3), _CONVOLUTIONS),
}
_GRADIENT_SIZES = (1e-9, 1.0, 1e9)  # So that a backward pass that clips or rounds shows.


def _operand(shape: Tuple[int, ...], device: torch.device) -> Tensor:
    steps = torch.arange(torch.Size(shape).numel(), dtype=torch.float64, device=device)
    return (1.3 * torch.sin(steps * steps + 1)).reshape(shape)


def _results(function: Function, name: str, device: torch.device) -> List[Optional[Tensor]]:
    """For each trial the value, the gradients and a second derivative; None for each that fails."""
    _, shape, trials = _TRIALS[name]
    found: List[Optional[Tensor]] = []
    for options in trials:
        x, other = (_operand(each, device).requires_grad_() for each in ((2, 3, 6, 5), shape))
        steps: List[Optional[Tensor]] = []
        with contextlib.suppress(Exception):
            y = function(x, other, **options)
            steps.append(y)
            dy, gradients = _operand(tuple(y.shape), device), []
            for size in _GRADIENT_SIZES:
                both = torch.autograd.grad(y, (x, other), dy * size, retain_graph=True)
                gradients += [each.flatten() / size for each in both]
            steps.append(torch.cat(gradients))
            cubes = function(x, other.detach(), **options).pow(3).sum()
            (first,) = torch.autograd.grad(cubes, x, create_graph=True)
            steps.append(torch.autograd.grad(first.pow(2).sum(), x)[0])
        found += [*steps, None, None, None][:3]
    return found


class _OldOperator(Tuple[Any, ...]):
    """What `_jit_get_operation` gave for the gradient of `grid_sample`, on any older torch."""

    def __call__(self, *arguments: object) -> object:
        return self[0](*arguments)


def _sampler_backward(*arguments: object) -> object:
    return torch.ops.aten.grid_sampler_2d_backward(*arguments[:6], [True, True])


@contextlib.contextmanager
def _as_when_written(module: ModuleType, name: str) -> Iterator[None]:
    """Let a function run that this torch has broken, to see what it was meant to compute.

    A sampler gets its operator back. A convolution has a switch for doing without.
    """
    get_operation = vars(torch._C)["_jit_get_operation"]

    def get_old_operation(operator: str) -> object:
        is_sampler = operator == "aten::grid_sampler_2d_backward"
        return _OldOperator((_sampler_backward, None)) if is_sampler else get_operation(operator)

    holder = vars(torch._C if name == "grid_sample" else module)
    changes = {"_jit_get_operation": get_old_operation, "enabled": False}
    earlier = {variable: holder[variable] for variable in changes if variable in holder}
    holder.update({variable: changes[variable] for variable in earlier})
    try:
        yield
    finally:
        holder.update(earlier)


def _agree(theirs: List[Optional[Tensor]], ours: List[Optional[Tensor]]) -> bool:
    """Whether they have values and gradients, and all that they have equals ours."""
    for index, (their, our) in enumerate(zip(theirs, ours)):
        if their is None and index % 3 == 2:
            continue
        if their is None or our is None or (their.shape, their.dtype) != (our.shape, our.dtype):
            return False
        if not torch.allclose(their, our):
            return False
    return True


def _examine(
    module: ModuleType, name: str, theirs: Function, device: torch.device
) -> Tuple[bool, bool]:
    """Whether it means what ours does, and whether it works. One that warns has given up."""
    devices = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(devices), warnings.catch_warnings(record=True) as caught:
        ours = _results(_TRIALS[name][0], name, device)
        warnings.simplefilter("always")
        del caught[:]
        results = _results(theirs, name, device)
        works = not caught and all(result is not None for result in results)
        if results[1] is None:
            with _as_when_written(module, name):
                results = _results(theirs, name, device)
    return _agree(results, ours), works


def _has_our_parameters(theirs: Function, ours: Function) -> bool:
    """After the two operands, which go by many names."""
    code = getattr(theirs, "__code__", None)
    names = list(code.co_varnames[2 : code.co_argcount]) if code else []
    return names == list(inspect.signature(ours).parameters)[2:][: len(names)]


def ours_where_broken(module: ModuleType, name: str, announce: Callable[[], None]) -> Function:
    """For `patching.wrap`: calls the module's, unless that is ours but for a failing derivative."""
    variables, ours = vars(module), _TRIALS[name][0]
    theirs: Function = variables[name]
    signature, is_alike = inspect.signature(ours), _has_our_parameters(theirs, ours)
    findings: Dict[torch.device, Tuple[bool, bool]] = {}

    def examine(device: torch.device) -> None:
        findings[device] = False, True
        findings[device] = _examine(module, name, theirs, device)
        if findings[device] == (True, False):
            announce()

    def choose(*args: object, **kwargs: object) -> Function:
        try:
            x, other = signature.bind(*args, **kwargs).args[:2]
        except TypeError:
            return theirs
        if not (is_alike and variables.get("enabled", True) and isinstance(x, Tensor)):
            return theirs
        if x.device not in findings:
            # Not on import, where it would start CUDA too early; and in a thread of its own, which
            # is free of the caller's grad mode, autocast, tracer and transforms.
            thread = threading.Thread(target=examine, args=(x.device,))
            thread.start()
            thread.join()
        is_same, works = findings[x.device]
        # Even the samplers that work have no second derivative for the grid.
        is_lacking = not works or (name == "grid_sample" and other.requires_grad)
        return ours if is_same and is_lacking and x.dim() == 4 else theirs

    def compared(original: Function, *args: object, **kwargs: object) -> Tensor:
        return choose(*args, **kwargs)(*args, **kwargs)

    return compared
