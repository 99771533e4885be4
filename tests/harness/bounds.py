"""How far rounding may move each single element of a result, or of one of its derivatives.

A norm over a whole tensor hides one wrong pixel at a tile's edge, so the limit is per element: a
few units of rounding times the sum of the magnitudes of that element's terms. Each function here
has its operator's arguments and is evaluated on magnitudes. Its value bounds the result's error,
and its derivatives bound the derivatives' errors.

A sample within rounding of a kink may take either one-sided derivative. With `kinks`, such a
sample is allowed its whole contribution, and its neighbours nothing more.
"""

import torch

from harness import derivatives, oracle

PIECEWISE_LINEAR = ("linear", "relu", "lrelu")
KINKED_AT_ZERO = ("relu", "lrelu", "elu", "selu")
STEEPEST = {"selu": 1.76, "swish": 1.1}

# torch 1.6 aborts on finfo(bfloat16).
_DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
SIXTEEN_BITS = _DTYPES[:2]
EPSILON = dict(zip(_DTYPES, (2**-10, 2**-7, 2**-23, 2**-52)))
SMALLEST_NORMAL = dict(zip(_DTYPES, (2**-14, 2**-126, 2**-126, 2**-1022)))


def unit(dtype):
    """16-bit paths sum in float32 but may round taps and intermediates; wider ones round sums."""
    return EPSILON[dtype] * (4 if dtype in SIXTEEN_BITS else 16)


def underflow(dtype):
    return 64 * SMALLEST_NORMAL[dtype] * EPSILON[dtype]


def steepest_slope(act, alpha, gain):
    gain = oracle.DEFAULT_GAINS.get(act, 1) if gain is None else gain
    return abs(gain) * max(STEEPEST.get(act, 1), abs(alpha or 0))


def _biased(signed, dtype, x, b, dim=1):
    """The magnitude of x + b. A 16-bit x meets its bias in float32: only their sum is rounded."""
    apart = oracle.add_bias(x, b, dim)
    if dtype not in SIXTEEN_BITS:
        return apart
    together = oracle.add_bias(signed["x"], signed.get("b"), dim).abs()
    size = together + apart.detach() * unit(torch.float32) / unit(dtype)
    return size + (apart - apart.detach())  # zero, but gives the bound its derivatives


def _activation(t, size, dtype, kinks, act, alpha, gain, clamp):
    """The bound after an activation of `t`, whose terms' magnitudes sum to `size`."""
    steepest = steepest_slope(act, alpha, gain)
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
    return _activation(t, _biased(signed, dtype, x, b, dim), dtype, kinks, act, alpha, gain, clamp)


def filtered_lrelu(signed, dtype, kinks, x, fu=None, fd=None, b=None, **options):
    up, flip = options.get("up", 1), options.get("flip_filter", False)

    def upsample(x, f):
        return oracle.upfirdn2d(x, f, up, 1, options.get("padding", 0), flip, up**2)

    size = upsample(_biased(signed, dtype, x, b), fu)
    biased = oracle.add_bias(signed["x"], signed.get("b"))
    t = upsample(biased, signed.get("fu")) if kinks else size.detach()
    slope, gain, clamp = (options.get(name) for name in ("slope", "gain", "clamp"))
    hidden = _activation(t, size, dtype, kinks, "lrelu", slope, gain, clamp)
    return oracle.upfirdn2d(hidden, fd, 1, options.get("down", 1), 0, flip)


def _bound(op, signed, dtype, kinks, **arguments):
    """`signed` holds the real tensors, `arguments` their magnitudes and the other options."""
    if op == "bias_act":
        return bias_act(signed, dtype, kinks, **arguments)
    if op == "filtered_lrelu":
        return filtered_lrelu(signed, dtype, kinks, **arguments)
    # An operator that only adds products is its own bound.
    if "gain" in arguments:
        arguments["gain"] = abs(arguments["gain"])
    return unit(dtype) * getattr(oracle, op)(**arguments)


class WorstCase:
    """The limits of one case. `tensors` are its float64 inputs, by argument name."""

    def __init__(self, case, tensors, options):
        self.case, self.options = case, options
        self.signed = {name: t.detach() for name, t in tensors.items()}

    def doubtful(self):
        """Results whose derivatives can't be judged. There are none: `limits` allows for kinks."""
        return None

    def limits(self, wanted, dy, vs):
        """By the names that `derivatives.two_orders` gives."""
        op, dtype = self.case.op, getattr(torch, self.case.inputs["x"].dtype)
        sizes = {name: t.abs() for name, t in self.signed.items()}
        smooth = _bound(op, self.signed, dtype, False, **sizes, **self.options)
        leaves = derivatives.leaves(sizes, wanted)
        kinked = _bound(op, self.signed, dtype, True, **sizes, **self.options)
        vs = {name: v.abs() for name, v in vs.items()}
        return dict(derivatives.two_orders(kinked, leaves, dy.detach().abs(), vs), y=smooth)
