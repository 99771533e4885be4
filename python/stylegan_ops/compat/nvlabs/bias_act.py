"""A bias, an activation, a gain and a clamp in one pass, with the numbers of NVlabs' operator."""

from typing import Any, Dict, Optional

from torch import Tensor

from ...ops import activations
from ...ops import bias_act as _operator
from .. import activation_table
from .upfirdn2d import _init

__all__ = ["_init", "activation_funcs", "bias_act"]


class _Fields(Dict[str, Any]):
    """A dict whose keys are also attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


def _fields_of(activation: activations.Activation) -> _Fields:
    def func(x: Tensor, alpha: float = activation.alpha, **_: Any) -> Tensor:
        return activation.function(x, alpha)

    return _Fields(
        func=func,
        def_alpha=activation.alpha,
        def_gain=activation.gain,
        cuda_idx=activation.id,
        ref={activations.LINEAR: "", activations.SWISH: "x"}.get(activation.id, "y"),
        has_2nd_grad=activation.id > activations.LRELU,
    )


activation_funcs = {name: _fields_of(each) for name, each in activations.ACTIVATIONS.items()}
look_up = activation_table.watch(globals())


def bias_act(
    x: Tensor,
    b: Optional[Tensor] = None,
    dim: int = 1,
    act: str = "linear",
    alpha: Optional[float] = None,
    gain: Optional[float] = None,
    clamp: Optional[float] = None,
    impl: str = "cuda",
) -> Tensor:
    """`stylegan_ops.bias_act`, but for two numbers that NVlabs' checkpoints were trained with.

    On a GPU, unless `impl` is 'ref', the gradient of 'linear' ignores the clamp, and NaN becomes
    -clamp (0 under 'relu').
    """
    if act not in activation_funcs:
        raise KeyError(f"act must be one of {', '.join(activation_funcs)}, got {act!r}")
    usual = look_up(act)
    if usual is not None:
        return apply_usual(usual, x, b, dim, alpha, gain, clamp, impl)
    own = activation_funcs[act]  # The program's own function, in plain PyTorch.
    y = own.func(
        _operator.bias_act(x, b, dim, impl=impl), alpha=own.def_alpha if alpha is None else alpha
    )
    gain = own.def_gain if gain is None else gain
    return _operator.bias_act(y, gain=float(gain), clamp=clamp, impl=impl)


def apply_usual(
    usual: activation_table.Usual,
    x: Tensor,
    b: Optional[Tensor],
    dim: int,
    alpha: Optional[float],
    gain: Optional[float],
    clamp: Optional[float],
    impl: str,
) -> Tensor:
    """`bias_act` for an activation that has been looked up, here or in a repository's table."""
    act = usual[0]
    alpha = float(usual[1]) if alpha is None else alpha  # Without `float`, torch.compile fails.
    gain = float(usual[2]) if gain is None else gain
    # Upstream's gradient for a negative slope is simply wrong, so that is not kept.
    is_kernels = impl == "cuda" and not (isinstance(x, Tensor) and not x.is_cuda)
    nvlabs_numerics = is_kernels and not (isinstance(alpha, (int, float)) and alpha < 0)
    return _operator.apply(x, b, dim, act, alpha, gain, clamp, impl, nvlabs_numerics)
