"""How far rounding may move each single element of a result, or of one of its derivatives.

A norm over a whole tensor hides one wrong pixel at a tile's edge, so the limit is per element: a
few units of rounding times the sum of the magnitudes of that element's terms. Each function here
has its operator's arguments and is evaluated on magnitudes. Its value bounds the result's error,
and its derivatives bound the derivatives' errors.

A sample within rounding of a kink may take either one-sided derivative. With `kinks`, such a
sample is allowed its whole contribution, and its neighbours nothing more.
"""

import torch

from harness import oracle

PIECEWISE_LINEAR = ("linear", "relu", "lrelu")
KINKED_AT_ZERO = ("relu", "lrelu", "elu", "selu")
STEEPEST = {"selu": 1.76, "swish": 1.1}

# torch 1.6 aborts on finfo(bfloat16).
_DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
EPSILON = dict(zip(_DTYPES, (2**-10, 2**-7, 2**-23, 2**-52)))
SMALLEST_NORMAL = dict(zip(_DTYPES, (2**-14, 2**-126, 2**-126, 2**-1022)))


def unit(dtype):
    """16-bit paths sum in float32 but may round taps and intermediates; wider ones round sums."""
    return EPSILON[dtype] * (4 if dtype in (torch.float16, torch.bfloat16) else 16)


def underflow(dtype):
    return 64 * SMALLEST_NORMAL[dtype] * EPSILON[dtype]


def _activation(t, size, dtype, kinks, act, alpha, gain, clamp):
    """The bound after an activation of `t`, whose terms' magnitudes sum to `size`."""
    gain = oracle.DEFAULT_GAINS.get(act, 1) if gain is None else gain
    steepest = abs(gain) * max(STEEPEST.get(act, 1), abs(alpha or 0))
    if act not in PIECEWISE_LINEAR:
        step = size - size.detach()  # zero, but gives the bound first and second derivatives
        size = size + (1 + size.detach() / 2) * (1 + step + step * step / 2)
    share = torch.full_like(t, unit(dtype))
    if kinks:
        doubt = unit(dtype) * size.detach() + underflow(dtype)
        if act in KINKED_AT_ZERO:
            share[t.abs() <= doubt] = 2
        if clamp is not None:
            free = oracle.bias_act(t, act=act, alpha=alpha, gain=gain)
            share[(free.abs() - clamp).abs() <= steepest * doubt + unit(dtype) * clamp] = 2
    return steepest * share * size


def bias_act(signed, dtype, kinks, x, b=None, dim=1, act="linear", **options):
    t = oracle.add_bias(signed["x"], signed.get("b"), dim)
    alpha, gain, clamp = (options.get(name) for name in ("alpha", "gain", "clamp"))
    return _activation(t, oracle.add_bias(x, b, dim), dtype, kinks, act, alpha, gain, clamp)


def filtered_lrelu(signed, dtype, kinks, x, fu=None, fd=None, b=None, **options):
    up, flip = options.get("up", 1), options.get("flip_filter", False)

    def upsample(x, b, f):
        padding = options.get("padding", 0)
        return oracle.upfirdn2d(oracle.add_bias(x, b), f, up, 1, padding, flip, up**2)

    size = upsample(x, b, fu)
    t = upsample(signed["x"], signed.get("b"), signed.get("fu")) if kinks else size.detach()
    slope, gain, clamp = (options.get(name) for name in ("slope", "gain", "clamp"))
    hidden = _activation(t, size, dtype, kinks, "lrelu", slope, gain, clamp)
    return oracle.upfirdn2d(hidden, fd, 1, options.get("down", 1), 0, flip)


def bound(op, signed, dtype, kinks, **arguments):
    """`signed` holds the real tensors, `arguments` their magnitudes and the other options."""
    if op == "bias_act":
        return bias_act(signed, dtype, kinks, **arguments)
    if op == "filtered_lrelu":
        return filtered_lrelu(signed, dtype, kinks, **arguments)
    if "gain" in arguments:
        arguments["gain"] = abs(arguments["gain"])
    return unit(dtype) * getattr(oracle, op)(**{"f": None, **arguments})
