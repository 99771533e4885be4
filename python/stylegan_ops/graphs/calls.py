"""What makes two calls alike: the form of their arguments, and torch's settings."""

import functools
from collections import OrderedDict
from typing import Any, Callable, ContextManager, Hashable, Iterator, List, Optional, Sequence

import torch
from torch import Tensor

from ..ops import torch_internals as internals
from ..ops.convolution import weight_gradients_disabled
from ..ops.torch_internals import find
from .errors import NotCapturable

_PLAIN_TENSORS = (Tensor, torch.nn.Parameter)
_CONSTANTS = {type(None), bool, int, float, str, torch.dtype, torch.device, torch.Size}
_DICTS = (dict, OrderedDict)


def flatten(value: Any, tensors: List[Tensor]) -> Hashable:
    """The form of nested arguments or results. Their distinct tensors are appended to the list."""
    kind: Any = type(value)
    if kind in _CONSTANTS:
        return kind, value
    if kind in _PLAIN_TENSORS:
        if value.__dict__:
            raise NotCapturable("it takes or returns a tensor with attributes of its own")
        for position, tensor in enumerate(tensors):
            if tensor is value:
                return Tensor, position
        tensors.append(value)
        return Tensor, len(tensors) - 1
    if kind is tuple or kind is list or (isinstance(value, tuple) and hasattr(kind, "_make")):
        return kind, tuple([flatten(item, tensors) for item in value])
    if kind in _DICTS and _CONSTANTS.issuperset(map(type, value)):
        return kind, tuple([(key, flatten(item, tensors)) for key, item in value.items()])
    if kind.__module__ == "numpy" and kind.__name__.startswith(("int", "uint", "float", "bool")):
        return kind, value
    raise NotCapturable(f"it takes or returns an object of type {kind.__name__}")


def unflatten(form: Any, tensors: Sequence[Tensor]) -> Any:
    kind, content = form
    if kind is Tensor:
        return tensors[content]
    if kind in _DICTS:
        return kind([(key, unflatten(item, tensors)) for key, item in content])
    if kind not in _CONSTANTS and issubclass(kind, (tuple, list)):
        return getattr(kind, "_make", kind)([unflatten(item, tensors) for item in content])
    return content


def mutable_containers(value: object) -> Iterator[object]:
    """The lists and dicts among nested arguments or results."""
    if isinstance(value, (list, dict)):
        yield value
    if isinstance(value, (tuple, list, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from mutable_containers(item)


def _getters(*paths: str) -> List[Callable[[], object]]:
    return [getter for getter in map(find, paths) if getter is not None]


def _precision_getters() -> List[Callable[[], object]]:
    getter = find("_C._get_fp32_precision_getter")
    if getter is None:
        return _getters("_C._get_cudnn_allow_tf32", "_C._get_cublas_allow_tf32")
    # From torch 2.9 the two getters above raise if a program has used the newer switches.
    return [functools.partial(getter, "cuda", operation) for operation in ("conv", "matmul")]


_SETTINGS = [
    *_precision_getters(),
    *_getters(
        *("_C._get_cudnn_enabled", "_C._get_cudnn_benchmark", "_C._get_cudnn_deterministic"),
        "_C._get_deterministic_algorithms",
        "_C._get_cublas_allow_fp16_reduced_precision_reduction",
        "_C._get_cublas_allow_bf16_reduced_precision_reduction",
        "_C._get_cublas_allow_fp16_accumulation",
        *(f"_C._get_{name}_sdp_enabled" for name in ("flash", "mem_efficient", "math", "cudnn")),
        *("get_default_dtype", "is_grad_enabled", "is_inference_mode_enabled"),
    ),
    weight_gradients_disabled,
]
_WATCHERS = [
    *(internals.is_tracing, internals.is_transforming, internals.dispatch_modes),
    internals.is_forward_ad_on,
    *_getters("_C._len_torch_function_stack", "is_anomaly_enabled"),
]
_forbid_saved_tensor_hooks = find("autograd.graph.disable_saved_tensors_hooks")


def torch_settings(device: torch.device) -> Hashable:
    """The modes, and the settings that choose which kernels run."""
    return (autocast_dtype(device), *[getter() for getter in _SETTINGS])


def autocast_dtype(device: torch.device) -> Optional[torch.dtype]:
    """The dtype that autocast gives on this device, or None if it is off."""
    if hasattr(torch, "get_autocast_dtype"):
        is_on = torch.is_autocast_enabled(device.type)
        return torch.get_autocast_dtype(device.type) if is_on else None
    return torch.get_autocast_gpu_dtype() if torch.is_autocast_enabled() else None


def uncached_autocast(device: torch.device) -> ContextManager[object]:
    """Autocast as it is now, but with no cast kept for later: in a graph it would go stale."""
    dtype = autocast_dtype(device)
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
