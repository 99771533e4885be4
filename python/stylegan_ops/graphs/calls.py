"""What makes two calls alike: the form of their arguments, and torch's settings."""

import functools
from typing import Any, Callable, Hashable, List, NamedTuple, Optional, Sequence

import torch
from torch import Tensor
from torch.nn import Module

from ..ops import torch_internals as internals
from ..ops.convolution import weight_gradients_disabled
from ..ops.torch_internals import find
from . import cuda
from .errors import NotCapturable

Forward = Callable[..., Any]

PLAIN_TENSORS = (Tensor, torch.nn.Parameter)
_CONSTANTS = {type(None), bool, int, float, str, torch.dtype, torch.device}


class Call(NamedTuple):
    """`forward(module, *args, **kwargs)`."""

    module: Module
    forward: Forward
    form: Hashable  # With `tensors`: `(args, kwargs)`, flattened.
    tensors: List[Tensor]
    device: torch.device
    kind: Hashable  # Equal for the calls that one graph can serve, while the module is unchanged.


def read(module: Module, forward: Forward, args: Any, kwargs: Any) -> Call:
    tensors: List[Tensor] = []
    form = flatten((args, kwargs), tensors)
    first = tensors[0] if tensors else next(module.parameters(), None)
    if first is None:
        raise NotCapturable("it has neither a tensor argument nor a weight")
    device = first.device
    place = cuda.place(device)
    if place is None:
        raise NotCapturable("the program is capturing a graph of its own")
    modes = torch.is_grad_enabled(), torch.is_inference_mode_enabled(), autocast_dtype(device)
    kind = forward, form, _describe(tensors), place, modes, kernel_settings()
    return Call(module, forward, form, tensors, device, kind)


def flatten(value: Any, tensors: List[Tensor]) -> Hashable:
    """The form of nested arguments or results. Their tensors are appended to the list."""
    kind: Any = type(value)
    if kind in _CONSTANTS:
        return kind, value
    if kind in PLAIN_TENSORS:
        tensors.append(value)
        return Tensor, len(tensors) - 1
    if kind is tuple or kind is list or (isinstance(value, tuple) and hasattr(kind, "_make")):
        return kind, tuple([flatten(item, tensors) for item in value])
    if kind is dict:
        return kind, tuple([(key, flatten(item, tensors)) for key, item in value.items()])
    if kind.__module__ == "numpy" and kind.__hash__ is not None:  # A scalar, and no array.
        return kind, value
    raise NotCapturable(f"it takes or returns an object of type {kind.__name__}")


def unflatten(form: Any, tensors: Sequence[Tensor]) -> Any:
    kind, content = form
    if kind is Tensor:
        return tensors[content]
    if kind is dict:
        return {key: unflatten(item, tensors) for key, item in content}
    if issubclass(kind, (tuple, list)):
        return getattr(kind, "_make", kind)([unflatten(item, tensors) for item in content])
    return content


def _describe(tensors: Sequence[Tensor]) -> Hashable:
    try:
        return tuple([(t.shape, t.stride(), t.dtype, t.device, t.requires_grad) for t in tensors])
    except RuntimeError:
        raise NotCapturable("it takes a sparse or nested tensor") from None


def _getters(*paths: str) -> List[Callable[[], Any]]:
    return [getter for getter in map(find, paths) if getter is not None]


def _precision_getters() -> List[Callable[[], Any]]:
    getter = find("_C._get_fp32_precision_getter")
    if getter is None:
        return _getters("_C._get_cudnn_allow_tf32", "_C._get_cublas_allow_tf32")
    # From torch 2.9 the two getters above raise if a program has used the newer switches.
    return [functools.partial(getter, "cuda", operation) for operation in ("conv", "matmul")]


_KERNEL_SETTINGS = [
    *_precision_getters(),
    *_getters(
        *("_C._get_cudnn_enabled", "_C._get_cudnn_benchmark", "_C._get_cudnn_deterministic"),
        "_C._get_deterministic_algorithms",
        "_C._get_cublas_allow_fp16_reduced_precision_reduction",
        "_C._get_cublas_allow_bf16_reduced_precision_reduction",
        "_C._get_cublas_allow_fp16_accumulation",
        "get_default_dtype",
    ),
    weight_gradients_disabled,
]
_WATCHERS = [
    *(internals.is_tracing, internals.is_transforming, internals.dispatch_modes),
    internals.is_forward_ad_on,
    *_getters("_C._len_torch_function_stack", "is_anomaly_enabled"),
]
_forbid_saved_tensor_hooks = find("autograd.graph.disable_saved_tensors_hooks")


def kernel_settings() -> Hashable:
    """The settings that choose which kernels run."""
    return tuple([getter() for getter in _KERNEL_SETTINGS])


def autocast_dtype(device: torch.device) -> Optional[torch.dtype]:
    """The dtype that autocast gives on this device, or None if it is off."""
    if hasattr(torch, "get_autocast_dtype"):
        is_on = torch.is_autocast_enabled(device.type)
        return torch.get_autocast_dtype(device.type) if is_on else None
    return torch.get_autocast_gpu_dtype() if torch.is_autocast_enabled() else None


def autocast(device: torch.device, dtype: Optional[torch.dtype]) -> Any:
    """Sets what `autocast_dtype` read. No cast is cached: in a graph it would go stale."""
    return torch.autocast(device.type, dtype, enabled=dtype is not None, cache_enabled=False)


def is_watched() -> bool:
    """Whether a tracer, transform, mode or hook expects to see each operation."""
    for watcher in _WATCHERS:
        if watcher():
            return True
    return torch.is_grad_enabled() and _has_saved_tensor_hooks()


def _has_saved_tensor_hooks() -> bool:
    """Checkpointing sets such hooks. torch tells of them only by refusing to forbid them."""
    if _forbid_saved_tensor_hooks is None:
        return False
    try:
        with _forbid_saved_tensor_hooks(""):
            return False
    except RuntimeError:
        return True
