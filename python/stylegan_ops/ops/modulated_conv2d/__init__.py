"""modulated_conv2d: StyleGAN's convolution, with all that its layers do before and after it."""

from typing import Any, Optional, Sequence, Tuple

import torch
from torch import Tensor

from .. import arguments, torch_internals
from ..arguments import Padding
from ..bias_act.spec import parse_activation
from ..checker import Checker
from ..primitive import Primitive
from ..routing import Operand
from .spec import NORMALIZATIONS, Operands, Options, Spec, result_size

_TENSORS = len(Operands._fields)


def modulated_conv2d(
    x: Tensor,
    weight: Tensor,
    styles: Optional[Tensor],
    b: Optional[Tensor] = None,
    noise: Optional[Tensor] = None,
    *,
    demodulate: bool = True,
    normalize: Optional[str] = None,
    weight_gain: float = 1,
    input_gain: Optional[Tensor] = None,
    noise_gain: Optional[Tensor] = None,
    f: Optional[Tensor] = None,
    up: int = 1,
    down: int = 1,
    padding: Padding = 0,
    flip_weight: bool = True,
    act: str = "linear",
    alpha: Optional[float] = None,
    gain: Optional[float] = None,
    clamp: Optional[float] = None,
    impl: str = "cuda",
) -> Tensor:
    """Convolve each image with weights that its styles scale. Differentiable to any order.

    Image n meets `w = weight * weight_gain * styles[n]`. Demodulation divides each output channel
    of w by `sqrt(sum(w ** 2) + 1e-8)`. The result is `bias_act(conv2d_resample(...) + noise)`, in
    x's dtype, or in the one that autocast gives a convolution. The other tensors may have any.

    x            [N, I, H, W]; float16, bfloat16, float32 or float64
    weight       [O, I, height, width]
    styles       [N, I]; None, with `demodulate=False`, for a plain convolution
    b            None, or shape [O]
    noise        None, or broadcastable to [N, 1, result's height, result's width]
    demodulate   whether to demodulate
    normalize    scale weight and styles before demodulating, which changes only what the 1e-8
                 counts for: 'max' as StyleGAN2 does in float16, or 'rms' as StyleGAN3 does
    weight_gain  a number that scales the weight
    input_gain   None, or broadcastable to [N, I]; scales w after demodulation
    noise_gain   None, or a tensor of one element that scales the noise
    f, up, down  the resampling, as for `conv2d_resample`
    padding      an int, [x, y] or [x0, x1, y0, y1], in upsampled samples; negative values crop
    flip_weight  True for correlation, as in `torch.nn.functional.conv2d`; False for convolution
    act, alpha   the activation, as for `bias_act`
    gain, clamp  likewise
    impl         'cuda' for the native kernels, on the CPU too; 'ref' for plain PyTorch
    """
    operands = Operands(x, weight, styles, b, noise, input_gain, noise_gain, f)
    convolution = demodulate, normalize, weight_gain, up, down, padding, flip_weight
    return apply(operands, Options(*convolution, act, alpha, gain, clamp, impl))


def apply(operands: Operands, options: Options) -> Tensor:
    """`modulated_conv2d` for layers. A refusal is a TypeError or ValueError, with no effect."""
    x = operands.x
    allows_tf32 = allows_cublas = False
    if isinstance(x, Tensor):
        if torch_internals.is_autocast_on(x):
            x = torch_internals.autocast(x)
            with torch_internals.no_autocast(x):
                return apply(Operands(x, *operands[1:]), options)
        if x.dtype is torch.float32:
            allows_tf32 = torch_internals.convolves_in_tf32(x)
        else:
            allows_cublas = torch_internals.multiplies_like_convolution()
    y: Tensor = _CHECKER.call(operands, (*options, allows_tf32, allows_cublas))
    return y


def apply_in_graph(*arguments: Any) -> Tensor:
    """What a graph of torch.fx calls, and its pickles name.

    The arguments are the fields of `Operands` and of `Options`, and two of torch's flags, which
    are read again when the graph runs.
    """
    return apply(Operands(*arguments[:_TENSORS]), Options(*arguments[_TENSORS:-2]))


def _parse(*given: Any) -> Tuple[Optional[Primitive], Spec]:
    from . import fused  # Many programs never call this operator, and it has many modules.

    operands, options = Operands(*given[:_TENSORS]), Options(*given[_TENSORS:-2])
    demodulate, normalize, weight_gain, up, down, padding, flip_weight = options[:7]
    act, alpha, gain, clamp, impl, nvlabs_numerics, may_pad_rows = options[7:]
    if normalize not in NORMALIZATIONS:
        raise ValueError(f"normalize must be None, 'max' or 'rms', got {normalize!r}")
    if normalize is not None and not demodulate:
        raise ValueError(f"normalize={normalize!r} needs demodulate=True")
    spec = Spec(
        bool(demodulate),
        normalize,
        arguments.real("weight_gain", weight_gain),
        arguments.factor("up", up),
        arguments.factor("down", down),
        arguments.paddings(padding),
        bool(flip_weight),
        parse_activation(1, act, alpha, gain, clamp, nvlabs_numerics),
        impl,
        may_pad_rows,
        *given[-2:],
    )
    _check(spec, operands)
    if impl == "cuda":
        spec = fused.simplified(spec, operands)
    return None if arguments.uses_reference(impl) else fused.primitive_for(spec, operands), spec


def _check(spec: Spec, operands: Operands) -> None:
    x, weight, styles, b, noise, input_gain, noise_gain, f = operands
    batch, inputs, height, width = arguments.check_images(x)
    arguments.check_tensor("weight", weight, x)
    shape = arguments.shape_of(weight)
    if len(shape) != 4 or shape[1] != inputs or 0 in shape:
        raise ValueError(
            f"weight must have shape [O, {inputs}, height, width], to match x's channels, "
            f"got {list(shape)}"
        )
    arguments.filter_size("f", f, x)
    x0, x1, y0, y1 = spec.padding
    arguments.check_extent("width", width, spec.up, x0, x1, shape[3] + spec.down - 1)
    arguments.check_extent("height", height, spec.up, y0, y1, shape[2] + spec.down - 1)
    if styles is None and (spec.demodulate or input_gain is not None):
        raise ValueError("styles=None is a plain convolution: pass demodulate=False, no input_gain")
    _check_shape("styles", styles, x, (batch, inputs))
    _check_shape("b", b, x, shape[:1])
    _check_shape("input_gain", input_gain, x, (batch, inputs), may_broadcast=True)
    if noise is not None:
        size = result_size(spec, (batch, inputs, height, width), shape)
        _check_shape("noise", noise, x, (batch, 1, *size), may_broadcast=True)
    if noise_gain is not None:
        arguments.check_tensor("noise_gain", noise_gain, x)
        found = list(arguments.shape_of(noise_gain))
        if any(size != 1 for size in found):
            raise ValueError(f"noise_gain must have one element, got shape {found}")
        if noise is None:
            raise ValueError("noise_gain needs noise; pass both, or neither")


def _check_shape(
    name: str, tensor: Operand, x: Tensor, shape: Sequence[int], may_broadcast: bool = False
) -> None:
    if tensor is None:
        return
    arguments.check_tensor(name, tensor, x)
    found = arguments.shape_of(tensor)
    if may_broadcast:
        pairs = zip(reversed(found), reversed(shape))
        if len(found) > len(shape) or not all(have == 1 or have == need for have, need in pairs):
            raise ValueError(f"{name} must broadcast to {list(shape)}, got shape {list(found)}")
    elif tuple(found) != tuple(shape):
        raise ValueError(f"{name} must have shape {list(shape)}, got {list(found)}")


def _in_steps(spec: Spec, x: Tensor, weight: Tensor, *others: Operand) -> Tensor:
    from . import composed, fused

    if spec.impl == "cuda":
        return fused.in_steps(spec, Operands(x, weight, *others))
    return composed.forward(spec, x, weight, *others)


_CHECKER = Checker(apply_in_graph, _parse, _in_steps)
