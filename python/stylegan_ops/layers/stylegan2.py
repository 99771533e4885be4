"""NVlabs' StyleGAN2: stylegan2-ada-pytorch's networks.py and stylegan3's networks_stylegan2.py."""

from types import ModuleType
from typing import Any, Callable, Optional, Tuple

import torch
from torch import Tensor

from ..dropin.dialects import activation_defaults
from ..dropin.rebinding import RECOGNISED
from ..ops import torch_internals as internals
from ..ops.arguments import shape_of
from ..ops.modulated_conv2d import apply
from ..ops.modulated_conv2d.spec import Operands, Options
from .checks import NUMBERS, is_one_noise_plane, is_planar, suits_addmm

Function = Callable[..., Any]


def _keeps_format(x: Tensor, weight: Tensor, is_grouped: Any) -> bool:
    """Whether the original's result has x's memory format, as ours has.

    `is_grouped` is its `fused_modconv`: one convolution for the batch, with a group for each image.
    """
    if x.is_contiguous():
        return is_planar(weight)
    return (
        not is_grouped
        and x.is_cuda
        and x.dtype == torch.float16
        and x.is_contiguous(memory_format=torch.channels_last)
    )


def _normalization(x: Tensor) -> Optional[str]:
    return "max" if x.dtype == torch.float16 else None


def _defaults(module: ModuleType, act: str) -> Optional[Tuple[float, float]]:
    """The activation's alpha and gain. None if the program has changed it, or `bias_act`.

    Also under torch.compile, which can't follow this look-up and fuses the original well.
    """
    if internals.is_compiling() or module.bias_act.bias_act not in RECOGNISED:
        return None
    defaults = activation_defaults(module.bias_act, act)
    return defaults if defaults and defaults[0] >= 0 else None


def modulated_conv2d(module: ModuleType, original: Function) -> Function:
    def function(
        x: Tensor,
        weight: Tensor,
        styles: Tensor,
        noise: Any = None,
        up: int = 1,
        down: int = 1,
        padding: Any = 0,
        resample_filter: Optional[Tensor] = None,
        demodulate: bool = True,
        flip_weight: bool = True,
        fused_modconv: bool = True,
    ) -> Any:
        if not (
            _keeps_format(x, weight, fused_modconv)
            and (noise is None or is_one_noise_plane(noise, x))
            and module.conv2d_resample.conv2d_resample in RECOGNISED
        ):
            options = up, down, padding, resample_filter, demodulate, flip_weight, fused_modconv
            return original(x, weight, styles, noise, *options)
        normalize = _normalization(x) if demodulate else None
        return apply(
            Operands(x, weight, styles, None, noise, None, None, resample_filter),
            Options(
                bool(demodulate),
                normalize,
                1.0,
                up,
                down,
                padding,
                flip_weight,
                "linear",
                None,
                None,
                None,
                "cuda",
                False,
            ),
        )

    return function


def _is_unpatched(module: ModuleType) -> bool:
    return (
        module.modulated_conv2d in RECOGNISED
        and module.conv2d_resample.conv2d_resample in RECOGNISED
    )


def synthesis_layer(
    module: ModuleType, original: Function, may_be_portrait: bool = False
) -> Function:
    def forward(
        self: Any,
        x: Tensor,
        w: Tensor,
        noise_mode: str = "random",
        fused_modconv: bool = True,
        gain: float = 1,
    ) -> Any:
        weight, up, height = self.weight, self.up, self.resolution
        width = height // 2 if may_be_portrait and not self.square else height
        defaults = _defaults(module, self.activation)
        noise = self.noise_const if self.use_noise and noise_mode == "const" else None
        strength = self.noise_strength if self.use_noise and noise_mode != "none" else None
        if not (
            defaults is not None
            and noise_mode in ("random", "const", "none")
            and shape_of(x)[2:] == (height // up, width // up)
            and _keeps_format(x, weight, fused_modconv)
            and (noise is None or is_one_noise_plane(noise, x))
            and (strength is None or (isinstance(strength, Tensor) and strength.dim() == 0))
            and _is_unpatched(module)
        ):
            return original(self, x, w, noise_mode, fused_modconv, gain)
        styles = self.affine(w)
        if strength is not None and noise is None:
            noise = torch.randn([x.shape[0], 1, height, width], device=x.device)
        clamp = None if self.conv_clamp is None else self.conv_clamp * gain
        return apply(
            Operands(x, weight, styles, self.bias, noise, None, strength, self.resample_filter),
            Options(
                True,
                _normalization(x),
                1.0,
                up,
                1,
                self.padding,
                up == 1,
                self.activation,
                defaults[0],
                self.act_gain * gain,
                clamp,
                "cuda",
                True,
            ),
        )

    return forward


def portrait_synthesis_layer(module: ModuleType, original: Function) -> Function:
    """StyleGAN-Human's, whose images are half as wide as high unless `square` is set."""
    return synthesis_layer(module, original, may_be_portrait=True)


def to_rgb_layer(module: ModuleType, original: Function) -> Function:
    def forward(self: Any, x: Tensor, w: Tensor, fused_modconv: bool = True) -> Any:
        weight = self.weight
        if not (
            isinstance(self.weight_gain, NUMBERS)
            and _keeps_format(x, weight, fused_modconv)
            and _is_unpatched(module)
            and _defaults(module, "linear") == (0, 1)
        ):
            return original(self, x, w, fused_modconv)
        return apply(
            Operands(x, weight, self.affine(w), self.bias, None, None, None, None),
            Options(
                False,
                None,
                self.weight_gain,
                1,
                1,
                0,
                True,
                "linear",
                None,
                None,
                self.conv_clamp,
                "cuda",
                True,
            ),
        )

    return forward


def conv2d_layer(module: ModuleType, original: Function) -> Function:
    def forward(self: Any, x: Tensor, gain: float = 1) -> Any:
        weight, defaults = self.weight, _defaults(module, self.activation)
        if not (
            defaults is not None
            and isinstance(self.weight_gain, NUMBERS)
            and _keeps_format(x, weight, False)
            and module.conv2d_resample.conv2d_resample in RECOGNISED
        ):
            return original(self, x, gain)
        clamp = None if self.conv_clamp is None else self.conv_clamp * gain
        return apply(
            Operands(x, weight, None, self.bias, None, None, None, self.resample_filter),
            Options(
                False,
                None,
                self.weight_gain,
                self.up,
                self.down,
                self.padding,
                self.up == 1,
                self.activation,
                defaults[0],
                self.act_gain * gain,
                clamp,
                "cuda",
                True,
            ),
        )

    return forward


def fully_connected_layer(module: ModuleType, original: Function) -> Function:
    """StyleGAN3 has the same one."""

    def forward(self: Any, x: Tensor) -> Any:
        weight, bias = self.weight, self.bias
        if not suits_addmm(x, weight, bias, self.weight_gain, self.bias_gain):
            return original(self, x)
        y = torch.addmm(bias, x, weight.t(), beta=self.bias_gain, alpha=self.weight_gain)
        if self.activation == "linear":
            return y
        return module.bias_act.bias_act(y, None, act=self.activation)

    return forward
