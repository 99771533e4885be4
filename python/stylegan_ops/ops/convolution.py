"""Convolutions whose derivatives of every order are cuDNN's three ordinary kernels.

The forward pass, the input gradient and the weight gradient are the derivatives of one form,
`sum(conv(x, w) * dy)`, by dy, x and w. So the derivatives of each are the other two. torch's own
double backward instead computes the weight's term as a convolution with an image-sized kernel,
which can be the larger part of a step with R1 or path-length regularisation.

On the CPU, float16 is widened for each of the three and rounded once: torch's own float16
convolutions there can take a hundred times as long as its float32 ones.

Other calls that need no history, and all that something traces or transforms, are torch's own.
"""

from typing import Callable, Dict, List, Optional, Sequence, Tuple, Union

import torch
from torch import Tensor
from torch.nn import functional

from . import torch_internals as internals
from .arguments import Scaling
from .autograd import Context
from .routing import is_plain

# stride, padding, dilation, transposed, output_padding, groups: as `torch.convolution` takes them.
Geometry = Tuple[Sequence[int], Sequence[int], Sequence[int], bool, Sequence[int], int]

_will_execute = internals.find("_C._will_engine_execute_node")
# False if the pass names its inputs.
_is_whole_pass: Callable[[], bool] = torch.autograd._is_checkpoint_valid

# From torch 1.13, a backward pass can be asked which gradients it will use.
CAN_ASK_AUTOGRAD = _will_execute is not None

try:
    _convolution_backward: Optional[Callable[..., Sequence[Tensor]]] = (
        torch.ops.aten.convolution_backward
    )
    _convolution_backward = getattr(_convolution_backward, "default", _convolution_backward)
except (AttributeError, RuntimeError):  # Before torch 1.11.
    _convolution_backward = None

_switches: List[Dict[str, object]] = []


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Optional[Tensor] = None,
    stride: Scaling = 1,
    padding: Union[Scaling, str] = 0,
    dilation: Scaling = 1,
    groups: int = 1,
) -> Tensor:
    """`torch.nn.functional.conv2d`, with a fast double backward."""
    if isinstance(padding, str) or not _is_ours(input, weight, bias):
        return functional.conv2d(input, weight, bias, stride, padding, dilation, groups)
    geometry = _pair(stride), _pair(padding), _pair(dilation), False, (0, 0), groups
    return _record(input, weight, bias, geometry)


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Optional[Tensor] = None,
    stride: Scaling = 1,
    padding: Scaling = 0,
    output_padding: Scaling = 0,
    groups: int = 1,
    dilation: Scaling = 1,
) -> Tensor:
    """`torch.nn.functional.conv_transpose2d`, with a fast double backward."""
    if not _is_ours(input, weight, bias):
        return functional.conv_transpose2d(
            input, weight, bias, stride, padding, output_padding, groups, dilation
        )
    geometry = _pair(stride), _pair(padding), _pair(dilation), True, _pair(output_padding), groups
    return _record(input, weight, bias, geometry)


def forward(x: Tensor, w: Tensor, b: Optional[Tensor], geometry: Geometry) -> Tensor:
    if _is_widened(x, w):
        return forward(x.float(), w.float(), b if b is None else b.float(), geometry).half()
    return torch.convolution(x, w, b, *geometry)


def input_gradient(dy: Tensor, x: Tensor, w: Tensor, geometry: Geometry) -> Tensor:
    """The gradient of `forward` by x, which gives only its shape and memory format."""
    if _convolution_backward is None:
        wide = forward(
            dy, w, None, reversed_geometry(x.shape, w.shape, geometry)
        )  # Wider after much output padding.
        return wide if wide.shape == x.shape else wide[:, :, : x.shape[2], : x.shape[3]].clone()
    return _gradient(0, dy, x, w, geometry)


def weight_gradient(dy: Tensor, x: Tensor, w: Tensor, geometry: Geometry) -> Tensor:
    """The gradient of `forward` by w, which gives only its shape and memory format."""
    if _convolution_backward is not None:
        return _gradient(1, dy, x, w, geometry)
    if _suits_cudnn(x):
        return _cudnn_weight_gradient(dy, x, w, geometry)
    with torch.enable_grad():  # This costs a forward pass too.
        w = w.detach().requires_grad_()
        return torch.autograd.grad(forward(x.detach(), w, None, geometry), w, dy)[0]


def reversed_geometry(x: Sequence[int], w: Sequence[int], geometry: Geometry) -> Geometry:
    """The geometry that takes the result back to x's shape, from that and the weight's."""
    stride, padding, dilation, transposed, _, groups = geometry
    if transposed:
        return stride, padding, dilation, False, (0, 0), groups
    unread = [
        (x[2 + i] + 2 * padding[i] - dilation[i] * (w[2 + i] - 1) - 1) % stride[i] for i in range(2)
    ]
    return stride, padding, dilation, True, unread, groups


def _gradient(which: int, dy: Tensor, x: Tensor, w: Tensor, geometry: Geometry) -> Tensor:
    if _is_widened(x, w):
        return _gradient(which, dy.float(), x.float(), w.float(), geometry).half()
    assert _convolution_backward is not None
    wanted = which == 0, which == 1, False
    gradient: Tensor = _convolution_backward(dy, x, w, None, *geometry, wanted)[which]
    return gradient


def obey_switch(variables: Dict[str, object]) -> None:
    """From now on, follow `weight_gradients_disabled` among a gradfix module's variables."""
    if not any(known is variables for known in _switches):
        _switches.append(variables)


def weight_gradients_disabled() -> bool:
    """True inside `no_weight_gradients()` of any module given to `obey_switch`."""
    for variables in _switches:  # noqa: SIM110 (a generator costs more than this whole loop)
        if variables.get("weight_gradients_disabled"):
            return True
    return False


def asked_for(ctx: Context) -> Sequence[bool]:
    """`ctx.needs_input_grad`, less the gradients that the running backward pass would discard.

    `autograd.grad(y, x)` uses no weight gradient, though the weights require grad.
    """
    needs: Sequence[bool] = ctx.needs_input_grad
    if not CAN_ASK_AUTOGRAD or internals.is_compiling() or _is_whole_pass():
        return needs
    nodes = (node for node, _ in ctx.next_functions if node is not None)
    return [need and will_run(next(nodes)) for need in needs]


def will_run(node: object) -> bool:
    """Whether the running backward pass comes to this node. Only if `CAN_ASK_AUTOGRAD`."""
    try:
        return bool(_will_execute(node))
    except RuntimeError:  # torch declines to answer for a leaf that `autograd.grad` returns.
        return True


def skips_weight_gradient(is_leaf: bool) -> bool:
    """Whether `no_weight_gradients` applies to a gradient that the pass would use.

    It does not if the pass names a tensor from which the weight was computed. That is how the
    styles get their gradient through modulated weights, and leaving it out would be silently wrong.
    """
    if not weight_gradients_disabled():
        return False
    return is_leaf or not CAN_ASK_AUTOGRAD or _is_whole_pass()


def _pair(value: Scaling) -> Sequence[int]:
    if isinstance(value, (tuple, list)):
        return (value[0], value[0]) if len(value) == 1 else value
    return value, value  # type: ignore[return-value]


def _is_widened(x: Tensor, w: Tensor) -> bool:
    return x.dtype is torch.float16 and not x.is_cuda and w.dtype is x.dtype and internals.is_cpu(x)


def _is_ours(x: Tensor, w: Tensor, b: Optional[Tensor]) -> bool:
    """Whether the call takes this module's functions, and not torch's own."""
    if not torch.is_grad_enabled() and not (isinstance(x, Tensor) and _is_widened(x, w)):
        return False
    return (
        is_plain((x, w, b))
        and (x.requires_grad or w.requires_grad or _is_widened(x, w))
        and x.dim() == 4
        and x.numel() > 0
        and x.is_floating_point()
        and (_convolution_backward is not None or _suits_cudnn(x))
    )


def _record(x: Tensor, w: Tensor, b: Optional[Tensor], geometry: Geometry) -> Tensor:
    if internals.is_autocast_on(x):
        # Cast here, where autograd sees it: the gradients need operands of one dtype.
        x, w, b = (
            internals.autocast(x),
            internals.autocast(w),
            b if b is None else internals.autocast(b),
        )
    y: Tensor = _apply_forward(x, w, b, geometry)
    return y


# The three functions again, for use in a backward pass: with history if that pass keeps any.


def _forward(x: Tensor, w: Tensor, geometry: Geometry) -> Tensor:
    if torch.is_grad_enabled() and is_plain((x, w)):
        return _record(x, w, None, geometry)
    return forward(x, w, None, geometry)


def _input_gradient(dy: Tensor, x: Tensor, w: Tensor, geometry: Geometry) -> Tensor:
    if torch.is_grad_enabled() and is_plain((dy, w)):
        return _apply_input_gradient(dy, w, x.detach(), geometry)
    return input_gradient(dy, x, w, geometry)


def _weight_gradient(dy: Tensor, x: Tensor, w: Tensor, geometry: Geometry) -> Tensor:
    if torch.is_grad_enabled() and is_plain((dy, x)):
        return _apply_weight_gradient(dy, x, w.detach(), geometry)
    return weight_gradient(dy, x, w, geometry)


class Convolution(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Context, x: Tensor, w: Tensor, b: Optional[Tensor], geometry: Geometry
    ) -> Tensor:
        ctx.geometry = geometry
        ctx.save_for_backward(x, w)
        return forward(x, w, b, geometry)

    @staticmethod
    def backward(ctx: Context, dy: Tensor) -> Tuple[Optional[Tensor], ...]:
        x, w = ctx.saved_tensors
        by_x, by_w, by_b, _ = asked_for(ctx)
        dx = _input_gradient(dy, x, w, ctx.geometry) if by_x else None
        dw = (
            _weight_gradient(dy, x, w, ctx.geometry)
            if by_w and not skips_weight_gradient(w.is_leaf)
            else None
        )
        return dx, dw, dy.sum((0, 2, 3)) if by_b else None, None


class ConvolutionInputGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Context, dy: Tensor, w: Tensor, x: Tensor, geometry: Geometry) -> Tensor:
        ctx.geometry = geometry
        ctx.save_for_backward(dy, w)
        return input_gradient(dy, x, w, geometry)

    @staticmethod
    def backward(ctx: Context, ddx: Tensor) -> Tuple[Optional[Tensor], ...]:
        dy, w = ctx.saved_tensors
        by_dy, by_w, _, _ = asked_for(ctx)
        ddy = _forward(ddx, w, ctx.geometry) if by_dy else None
        dw = (
            _weight_gradient(dy, ddx, w, ctx.geometry)
            if by_w and not skips_weight_gradient(w.is_leaf)
            else None
        )
        return ddy, dw, None, None


class ConvolutionWeightGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Context, dy: Tensor, x: Tensor, w: Tensor, geometry: Geometry) -> Tensor:
        ctx.geometry = geometry
        ctx.save_for_backward(dy, x)
        return weight_gradient(dy, x, w, geometry)

    @staticmethod
    def backward(ctx: Context, ddw: Tensor) -> Tuple[Optional[Tensor], ...]:
        dy, x = ctx.saved_tensors
        by_dy, by_x, _, _ = asked_for(ctx)
        ddy = _forward(x, ddw, ctx.geometry) if by_dy else None
        dx = _input_gradient(dy, x, ddw, ctx.geometry) if by_x else None
        return ddy, dx, None, None


_apply_forward: Callable[..., Tensor] = internals.direct_apply(Convolution)
_apply_input_gradient: Callable[..., Tensor] = internals.direct_apply(ConvolutionInputGradient)
_apply_weight_gradient: Callable[..., Tensor] = internals.direct_apply(ConvolutionWeightGradient)


# Before torch 1.11 only cuDNN has an operator for the weight gradient alone.


def _suits_cudnn(x: Tensor) -> bool:
    is_acceptable: Callable[[Tensor], bool] = torch.backends.cudnn.is_acceptable
    return not internals.IS_ROCM and bool(is_acceptable(x))


def _cudnn_weight_gradient(dy: Tensor, x: Tensor, w: Tensor, geometry: Geometry) -> Tensor:
    stride, padding, dilation, transposed, _, groups = geometry
    cudnn = torch.backends.cudnn
    is_deterministic = internals.find("are_deterministic_algorithms_enabled") or bool
    flags = [cudnn.benchmark, cudnn.deterministic or is_deterministic()]
    if hasattr(torch._C, "_get_cudnn_allow_tf32"):
        flags.append(cudnn.allow_tf32)
    if transposed:  # The same sum, with the two images in each other's place.
        dy, x = x, dy
    operator = torch.ops.aten.cudnn_convolution_backward_weight
    dw: Tensor = operator(w.shape, dy, x, padding, stride, dilation, groups, *flags)
    return dw
