"""What routing asks of torch beyond its public interface. Each probe has a public fallback."""

import contextlib
import os
from typing import Any, Callable, ContextManager, Optional

import torch
from torch import Tensor


def find(path: str) -> Any:
    found: Any = torch
    for name in path.split("."):
        found = getattr(found, name, None)
    return found


def _never() -> bool:
    return False


IS_ROCM = getattr(torch.version, "hip", None) is not None

is_compiling: Callable[[], bool] = (
    find("compiler.is_compiling") or find("_utils.is_compiling") or _never
)
is_negated_view: Callable[[Tensor], bool] = find("Tensor.is_neg") or (lambda tensor: False)
is_transforming: Callable[[], bool] = find("_C._are_functorch_transforms_active") or _never
is_tracing = (
    find("_C._is_tracing") or find("_C._get_tracing_state") or find("jit.is_tracing") or _never
)
dispatch_modes = find("_C._len_torch_dispatch_stack") or _never
_forward_ad = find("autograd.forward_ad")
# That module's variables. The level is -1 unless there may be tangents.
FORWARD_AD = {"_current_level": -1} if _forward_ad is None else vars(_forward_ad)
_HAS_IS_CPU = hasattr(Tensor, "is_cpu")


def is_cpu(x: Tensor) -> bool:
    return x.is_cpu if _HAS_IS_CPU else x.device.type == "cpu"


def is_forward_ad_on() -> bool:
    return _forward_ad is not None and getattr(_forward_ad, "_current_level", 0) >= 0


def has_tangent(tensor: Optional[Tensor]) -> bool:
    return tensor is not None and _forward_ad.unpack_dual(tensor)[1] is not None


def is_transforming_or_exporting_onnx() -> bool:
    return bool(is_transforming() or torch.onnx.is_in_onnx_export())


# What torch.compiler.assume_constant_result does, without a second spent on importing Dynamo.
# Its earlier releases can't trace these two calls.
is_transforming_or_exporting_onnx._dynamo_marked_constant = True  # type: ignore[attr-defined]


def uncompiled(function: Callable[..., Any]) -> Any:
    """`function`, which torch.compile is to run as it is, between two graphs."""
    return torch._dynamo.disable(function)  # type: ignore[no-untyped-call]


def direct_apply(function: Any) -> Callable[..., Any]:
    """`function.apply` without its checks for torch.func, which routing has made already."""
    apply: Callable[..., Any] = getattr(
        super(torch.autograd.Function, function), "apply", function.apply
    )
    return apply


def is_autocast_on(x: Tensor) -> bool:
    if x.is_cuda:
        return bool(torch.is_autocast_enabled())
    if x.device.type != "cpu":
        return False
    if hasattr(torch, "get_autocast_dtype"):
        return bool(torch.is_autocast_enabled("cpu"))
    return hasattr(torch, "autocast") and bool(torch.is_autocast_cpu_enabled())


def no_autocast(x: Tensor) -> ContextManager[object]:
    """Keeps a convolution in x's dtype."""
    if not is_autocast_on(x):
        return contextlib.ExitStack()
    if hasattr(torch, "autocast"):
        return torch.autocast(x.device.type, enabled=False)
    return torch.cuda.amp.autocast(enabled=False)


def autocast(tensor: Tensor) -> Tensor:
    """The tensor as autocast would hand it to a convolution."""
    if tensor.dtype == torch.float64 or not tensor.is_floating_point():
        return tensor
    if hasattr(torch, "get_autocast_dtype"):
        return tensor.to(torch.get_autocast_dtype(tensor.device.type))
    getter = find("get_autocast_gpu_dtype" if tensor.is_cuda else "get_autocast_cpu_dtype")
    return tensor.to(getter() if getter else torch.float16)


_conv_precision = find("_C._get_fp32_precision_getter")  # from torch 2.9
_allows_tf32 = find("_C._get_cudnn_allow_tf32") or _never
_IS_TF32_OVERRIDDEN = os.environ.get("NVIDIA_TF32_OVERRIDE") == "0"


def convolves_in_tf32(x: Tensor) -> bool:
    """Whether torch's flags let its own convolution of this float32 tensor use TF32."""
    if not x.is_cuda or _IS_TF32_OVERRIDDEN or is_compiling() or not torch._C._get_cudnn_enabled():
        return False
    return bool(_conv_precision("cuda", "conv") == "tf32" if _conv_precision else _allows_tf32())


_is_deterministic = (
    find("_C._get_deterministic_algorithms") or find("_C._get_deterministic") or _never
)
_sums_in_float16 = find("_C._get_cublas_allow_fp16_accumulation") or _never


def multiplies_like_convolution() -> bool:
    """Whether a 16-bit matrix product may take the place of a convolution.

    Not if it sums in 16 bits, nor in deterministic mode, where it may need a setting of the user's.
    """
    return not (is_compiling() or _is_deterministic() or _sums_in_float16())
