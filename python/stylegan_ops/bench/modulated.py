"""The layers on which `modulated_conv2d` is timed, and its two rivals made of torch's convolution.

On a GPU that convolution is cuDNN's.
"""

import math
from typing import Any, Dict, Iterator, Optional

import torch
from torch import Tensor
from torch.nn import functional

import stylegan_ops

from ..ops.registry import Shape
from .cases import BOTH, FORWARD, Call, Case

OPERATOR = "modulated_conv2d"
CLAMP = 256

# The kind of layer, its input channels, its output channels and the side of its input.
LAYERS = (
    ("stylegan2", 512, 512, 64),
    ("stylegan2", 128, 128, 256),
    ("stylegan2", 64, 64, 512),
    ("stylegan2", 32, 32, 1024),
    ("stylegan2-up", 256, 128, 128),
    ("stylegan2-up", 128, 64, 256),
    ("stylegan2-up", 64, 32, 512),
    ("torgb", 32, 3, 1024),
    ("stylegan3-t", 512, 323, 148),
    ("stylegan3-t", 128, 81, 532),
    ("stylegan3-t", 81, 51, 1044),
    ("stylegan3-r", 1024, 645, 148),
    ("stylegan3-r", 161, 102, 1044),
)


def _call(kind: str, batch: int, inputs: int, outputs: int, side: int) -> Call:
    kernel = 1 if kind in ("torgb", "stylegan3-r") else 3
    operands: Dict[str, Shape] = {
        "weight": (outputs, inputs, kernel, kernel),
        "styles": (batch, inputs),
    }
    options: Dict[str, Any]
    if kind == "torgb":
        operands["b"] = (outputs,)
        options = {"demodulate": False, "weight_gain": 1 / math.sqrt(inputs), "clamp": CLAMP}
    elif kind.startswith("stylegan3"):
        options = {"padding": kernel - 1}
    elif kind == "stylegan2-up":
        operands.update(b=(outputs,), noise=(2 * side, 2 * side), f=(4, 4))
        options = {"up": 2, "padding": 1, "flip_weight": False, "act": "lrelu", "clamp": CLAMP}
    else:
        operands.update(b=(outputs,), noise=(side, side))
        options = {"padding": 1, "act": "lrelu", "clamp": CLAMP}
    return Call(OPERATOR, f"{kind}-to{outputs}", (batch, inputs, side, side), operands, options)


def cases(is_for_cpu: bool) -> Iterator[Case]:
    """The CPU gets one image, a quarter as wide. Only StyleGAN2 is commonly run in float32."""
    batch, divisor = (1, 4) if is_for_cpu else (8, 1)
    for kind, inputs, outputs, side in LAYERS:
        call = _call(kind, batch, inputs, outputs, side // divisor)
        dtypes = ["float16"] if kind.startswith("stylegan3") else ["float16", "float32"]
        for dtype in ["float32"] if is_for_cpu else dtypes:
            for mode in FORWARD, BOTH:
                yield Case("modulated", call, dtype, "nchw", mode)


def grouped(
    x: Tensor,
    weight: Tensor,
    styles: Tensor,
    b: Optional[Tensor] = None,
    noise: Optional[Tensor] = None,
    demodulate: bool = True,
    weight_gain: float = 1.0,
    act: str = "linear",
    clamp: Optional[float] = None,
    **resampling: Any,
) -> Tensor:
    """The usual way: one convolution with a group for each image, then a pass for each step."""
    batch = len(x)
    weights = torch.einsum("oiyx,ni->noiyx", weight, styles * weight_gain).flatten(0, 1)
    if demodulate:
        weights = weights * (weights.pow(2).sum([1, 2, 3], keepdim=True) + 1e-8).rsqrt()
    side_by_side = x.flatten(0, 1)[None]
    y = stylegan_ops.conv2d_resample(side_by_side, weights.to(x.dtype), groups=batch, **resampling)
    y = y.reshape(batch, -1, *y.shape[2:])
    if noise is not None:
        y = y.add_(noise.to(y.dtype))
    return stylegan_ops.bias_act(y, b, act=act, clamp=clamp)


def bare(x: Tensor, weight: Tensor, up: int = 1, padding: int = 0, **ignored: Any) -> Tensor:
    """The convolution alone: one weight for all images, and no blur, noise, bias or activation."""
    if up == 1:
        return functional.conv2d(x, weight.to(x.dtype), padding=padding)
    weight = weight.to(x.dtype).transpose(0, 1)
    return functional.conv_transpose2d(x, weight, stride=up, padding=padding, output_padding=up - 1)
