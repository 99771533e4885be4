"""Our functions in the signature of each family of forks, by the names that fingerprints use."""

from types import ModuleType
from typing import Any, Callable, Dict, List, Optional, Sequence

from torch import Tensor

from ..compat import nvlabs, rosinality
from ..compat.rosinality.upfirdn2d import four_sides
from ..ops import conv2d_resample as _conv2d_resample
from ..ops.arguments import Padding, Scaling
from ..ops.filtered_lrelu import filtered_lrelu as _filtered_lrelu
from ..ops.upfirdn2d import upfirdn2d as _upfirdn2d

Functions = Dict[str, Callable[..., Tensor]]

# The functions below have no defaults, since each takes those of the function that it replaces.


def _fused_with_device(
    input: Tensor, bias: Tensor, negative_slope: float, scale: float, device: str
) -> Tensor:
    """GPEN's string only chose between two ways to the same result."""
    return rosinality.fused_leaky_relu(input, bias, negative_slope, scale)


def _upfirdn2d_early(
    input: Tensor, kernel: Tensor, up: int, down: int, pad: Sequence[int]
) -> Tensor:
    """Early copies read two paddings, however many they are given."""
    return _upfirdn2d(input, kernel, up, down, (pad[0], pad[1], pad[0], pad[1])).contiguous()


def _upfirdn2d_with_device(
    input: Tensor, kernel: Tensor, up: int, down: int, pad: Sequence[int], device: str
) -> Tensor:
    return _upfirdn2d_early(input, kernel, up, down, pad)


def _upfirdn2d_with_flip(
    input: Tensor,
    kernel: Tensor,
    up: Scaling,
    down: Scaling,
    pad: Sequence[int],
    flip_filter: bool,
    gain: float,
) -> Tensor:
    return _upfirdn2d(input, kernel, up, down, four_sides(pad), flip_filter, gain).contiguous()


def _alias_free_lrelu(
    x: Tensor,
    bias: Optional[Tensor],
    up_filter: Optional[Tensor],
    down_filter: Optional[Tensor],
    up: int,
    down: int,
    padding: Padding,
    negative_slope: float,
    clamp: Optional[float],
) -> Tensor:
    return _filtered_lrelu(
        x, up_filter, down_filter, bias, up, down, padding, 2**0.5, negative_slope, clamp
    )


def _through(convolutions: Any) -> Callable[..., Tensor]:
    """conv2d_resample on the repository's own conv2d_gradfix, which matters before torch 1.11."""

    def conv2d_resample(
        x: Tensor,
        w: Tensor,
        f: Optional[Tensor] = None,
        up: int = 1,
        down: int = 1,
        padding: Padding = 0,
        groups: int = 1,
        flip_weight: bool = True,
        flip_filter: bool = False,
    ) -> Tensor:
        return _conv2d_resample.apply(
            convolutions, x, w, f, up, down, padding, groups, flip_weight, flip_filter
        )

    return conv2d_resample


def _named(module: ModuleType, *names: str) -> Functions:
    return {name: getattr(module, name) for name in names}


DIALECTS: Dict[str, Functions] = {
    "rosinality.fused_act": {"fused_leaky_relu": rosinality.fused_leaky_relu},
    "rosinality.upfirdn2d": {"upfirdn2d": rosinality.upfirdn2d},
    "rosinality-early.upfirdn2d": {"upfirdn2d": _upfirdn2d_early},
    "gpen.fused_act": {"fused_leaky_relu": _fused_with_device},
    "gpen.upfirdn2d": {"upfirdn2d": _upfirdn2d_with_device},
    "alias-free.upfirdn2d": {"upfirdn2d": _upfirdn2d_with_flip},
    "alias-free.filtered_lrelu": {"filtered_lrelu": _alias_free_lrelu},
    "nvlabs.bias_act": _named(nvlabs.bias_act, "bias_act"),
    "nvlabs.upfirdn2d": _named(
        nvlabs.upfirdn2d, "upfirdn2d", "filter2d", "upsample2d", "downsample2d"
    ),
    "nvlabs.filtered_lrelu": _named(nvlabs.filtered_lrelu, "filtered_lrelu"),
    "nvlabs.conv2d_resample": {"conv2d_resample": _through(nvlabs.conv2d_gradfix)},
    "nvlabs.fma": _named(nvlabs.fma, "fma"),
}


def functions(dialect: str, module: ModuleType) -> Functions:
    """What replaces each function of a module that speaks `dialect`."""
    if dialect == "nvlabs.conv2d_resample" and hasattr(module, "conv2d_gradfix"):
        return {"conv2d_resample": _through(module.conv2d_gradfix)}
    return DIALECTS.get(dialect, {})  # A table of a later release may know more of them.


def parameters(function: Callable[..., Any]) -> List[str]:
    code = function.__code__
    return list(code.co_varnames[: code.co_argcount])
