"""Calls of our own operators as nodes: those that the program makes, and those that we put in."""

import math
from typing import Callable, Dict, Optional

from ...ops import arguments, bias_act, convolution, filters, upfirdn2d
from ...ops.bias_act.spec import parse_activation
from . import operations
from .graph import Node, Value, require
from .meanings import Activation, Pair, Resampling

_REFERENCE = "it asks for an operator's reference"


def taps_of(f: Optional[Node]) -> Pair:
    """A filter's height and width."""
    require(f is None or len(f.shape) in (1, 2), "its filter has an unusual rank")
    return (1, 1) if f is None else (f.shape[0], f.shape[-1])


def resampling(x: Node, f: Optional[Node], details: Resampling) -> Node:
    require(len(x.shape) == 4, "it resamples something other than images")
    (up_x, up_y), (down_x, down_y), (x0, x1, y0, y1), _, _ = details
    taps_y, taps_x = taps_of(f)
    height = (x.shape[2] * up_y + y0 + y1 - taps_y) // down_y + 1
    width = (x.shape[3] * up_x + x0 + x1 - taps_x) // down_x + 1
    inputs = [x] if f is None else [x, f]
    node = Node("resampling", (*x.shape[:2], height, width), inputs, details, x.dtype)
    return node.made_by(upfirdn2d.upfirdn2d, x, f, *details)


def activation(x: Node, b: Optional[Node], details: Activation) -> Node:
    require(
        b is None or (details.dim >= 0 and b.shape == (x.shape[details.dim],)), "its bias misfits"
    )
    node = Node("activation", x.shape, [x] if b is None else [x, b], details, x.dtype)
    # With nothing to do, the operator returns x itself.
    node.is_view = b is None and (details.act, details.gain, details.clamp) == ("linear", 1, None)
    return node.made_by(bias_act.apply, x, b, *details)


def _upfirdn2d(
    x: Node,
    f: Optional[Node],
    up: arguments.Scaling = 1,
    down: arguments.Scaling = 1,
    padding: arguments.Padding = 0,
    flip_filter: bool = False,
    gain: float = 1,
    impl: str = "cuda",
) -> Node:
    require(impl == "cuda", _REFERENCE)
    require(f is None or not f.requires_grad, "its filter is learnt")
    ups, downs = arguments.factors("up", up), arguments.factors("down", down)
    pads, gain = arguments.paddings(padding), arguments.real("gain", gain)
    return resampling(x, f, Resampling(ups, downs, pads, bool(flip_filter), gain))


def _centred(is_up: bool) -> Callable[..., Node]:
    """`upsample2d` or `downsample2d`."""
    centring = filters.upsampling_padding if is_up else filters.downsampling_padding

    def rule(
        x: Node,
        f: Optional[Node],
        factor: arguments.Scaling = 2,
        padding: arguments.Padding = 0,
        flip_filter: bool = False,
        gain: float = 1,
        impl: str = "cuda",
        **named: arguments.Scaling,
    ) -> Node:
        along_x, along_y = arguments.factors("factor", named.pop("up" if is_up else "down", factor))
        require(not named, "it passes an unknown option")
        taps_y, taps_x = taps_of(f)
        pads = filters.widen(padding, centring(taps_x, along_x), centring(taps_y, along_y))
        if is_up:
            gain *= along_x * along_y
        factors = ((along_x, along_y), 1) if is_up else (1, (along_x, along_y))
        return _upfirdn2d(x, f, factors[0], factors[1], pads, flip_filter, gain, impl)

    return rule


def _bias_act(
    x: Node,
    b: Optional[Node] = None,
    dim: int = 1,
    act: str = "linear",
    alpha: Optional[float] = None,
    gain: Optional[float] = None,
    clamp: Optional[float] = None,
    impl: str = "cuda",
    nvlabs_numerics: bool = False,
) -> Node:
    require(impl == "cuda", _REFERENCE)
    spec = parse_activation(dim, act, alpha, gain, clamp, nvlabs_numerics)
    limit = None if spec.clamp == math.inf else spec.clamp
    return activation(
        x, b, Activation(dim, act, spec.alpha, spec.gain, limit, impl, nvlabs_numerics)
    )


RULES: Dict[Value, Callable[..., Node]] = {
    upfirdn2d.upfirdn2d: _upfirdn2d,
    filters.upsample2d: _centred(is_up=True),
    filters.downsample2d: _centred(is_up=False),
    bias_act.apply: _bias_act,
    bias_act.bias_act: _bias_act,
    convolution.conv2d: operations.conv2d,
    convolution.conv_transpose2d: operations.conv_transpose2d,
}
