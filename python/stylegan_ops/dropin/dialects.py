"""Our operators in the signature of each family of forks: a builder for each of `OPERATORS`."""

from types import ModuleType
from typing import Callable, Dict, Optional, Sequence, Tuple

from torch import Tensor

from ..compat import activation_table, convolution, nvlabs, rosinality
from ..compat.rosinality.upfirdn2d import four_sides
from ..ops import conv2d_resample as _conv2d_resample
from ..ops.arguments import Padding, Scaling
from ..ops.filtered_lrelu import filtered_lrelu as _filtered_lrelu
from ..ops.upfirdn2d import upfirdn2d as _upfirdn2d

Function = Callable[..., Tensor]
Builder = Callable[[ModuleType, Function], Function]

_activations: Dict[ModuleType, activation_table.LookUp] = {nvlabs.bias_act: nvlabs.bias_act.look_up}

# The functions below have no defaults, since each takes those of the function that it replaces.


def _fused_with_device(
    input: Tensor, bias: Tensor, negative_slope: float, scale: float, device: str
) -> Tensor:
    """GPEN's string only chose between two ways to the same result."""
    return rosinality.fused_leaky_relu(input, bias, negative_slope, scale)


def _fused_sliced(input: Tensor, bias: Tensor, negative_slope: float, scale: float) -> Tensor:
    """Anycost GAN runs a layer on its first channels alone."""
    return rosinality.fused_leaky_relu(input, bias[: input.shape[1]], negative_slope, scale)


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


def _mmcv_upfirdn2d(
    input: Tensor,
    filter: Optional[Tensor],
    up: Scaling,
    down: Scaling,
    padding: Padding,
    flip_filter: bool,
    gain: float,
    use_custom_op: bool,
) -> Tensor:
    impl = "cuda" if use_custom_op else "ref"
    return _upfirdn2d(input, filter, up, down, padding, flip_filter, gain, impl)


def _mmcv_filtered_lrelu(
    input: Tensor,
    filter_up: Optional[Tensor],
    filter_down: Optional[Tensor],
    bias: Optional[Tensor],
    up: int,
    down: int,
    padding: Padding,
    gain: float,
    slope: float,
    clamp: Optional[float],
    flip_filter: bool,
    use_custom_op: bool,
) -> Tensor:
    options = gain, slope, clamp, flip_filter, "cuda" if use_custom_op else "ref"
    return _filtered_lrelu(input, filter_up, filter_down, bias, up, down, padding, *options)


def nvlabs_conv2d_resample(module: ModuleType, original: Function) -> Function:
    """It calls the repository's conv2d_gradfix, which may have kept its own code."""
    convolutions = getattr(module, "conv2d_gradfix", convolution)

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


def nvlabs_bias_act(module: ModuleType, original: Function) -> Function:
    if not hasattr(module, "activation_funcs"):
        _activations[module] = _activations[nvlabs.bias_act]
        return nvlabs.bias_act.bias_act
    look_up = _activations[module] = activation_table.watch(vars(module))

    def bias_act(
        x: Tensor,
        b: Optional[Tensor],
        dim: int,
        act: str,
        alpha: Optional[float],
        gain: Optional[float],
        clamp: Optional[float],
        impl: str,
    ) -> Tensor:
        usual = look_up(act)
        if usual is None:
            return original(x, b, dim, act, alpha, gain, clamp, impl)
        return nvlabs.bias_act.apply_usual(usual, x, b, dim, alpha, gain, clamp, impl)

    return bias_act


def mmcv_bias_act(module: ModuleType, original: Function) -> Function:
    ours = nvlabs_bias_act(module, lambda *args: original(*args[:-1], args[-1] == "cuda"))

    def bias_act(
        input: Tensor,
        bias: Optional[Tensor],
        dim: int,
        act: str,
        alpha: Optional[float],
        gain: Optional[float],
        clamp: Optional[float],
        use_custom_op: bool,
    ) -> Tensor:
        return ours(input, bias, dim, act, alpha, gain, clamp, "cuda" if use_custom_op else "ref")

    return bias_act


def activation_defaults(module: ModuleType, act: str) -> Optional[Tuple[float, float]]:
    """The alpha and gain that a rebound bias_act module now gives `act` by default.

    None if its `activation_funcs` no longer holds the usual function under that name.
    """
    usual = _activations[module](act) if module in _activations else None
    return usual and usual[1:]


def _always(function: Function) -> Builder:
    return lambda module, original: function


def _gradfix(function: Function) -> Builder:
    def build(module: ModuleType, original: Function) -> Function:
        convolution.follow_repository(vars(module))
        return function

    return build


rosinality_fused_act = mmcv_fused_act = _always(rosinality.fused_leaky_relu)
rosinality_upfirdn2d = _always(rosinality.upfirdn2d)
rosinality_early_upfirdn2d = _always(_upfirdn2d_early)
anycost_fused_act = _always(_fused_sliced)
gpen_fused_act = _always(_fused_with_device)
gpen_upfirdn2d = _always(_upfirdn2d_with_device)
alias_free_upfirdn2d = _always(_upfirdn2d_with_flip)
alias_free_filtered_lrelu = _always(_alias_free_lrelu)
mmcv_upfirdn2d = _always(_mmcv_upfirdn2d)
mmcv_filtered_lrelu = _always(_mmcv_filtered_lrelu)
imaginaire_bias_act = nvlabs_bias_act
nvlabs_upfirdn2d = _always(nvlabs.upfirdn2d.upfirdn2d)
nvlabs_filter2d = _always(nvlabs.upfirdn2d.filter2d)
nvlabs_upsample2d = _always(nvlabs.upfirdn2d.upsample2d)
nvlabs_downsample2d = _always(nvlabs.upfirdn2d.downsample2d)
nvlabs_filtered_lrelu = _always(nvlabs.filtered_lrelu.filtered_lrelu)
nvlabs_fma = _always(nvlabs.fma.fma)
nvlabs_conv2d = rosinality_conv2d = _gradfix(convolution.conv2d)
nvlabs_conv_transpose2d = rosinality_conv_transpose2d = _gradfix(convolution.conv_transpose2d)
