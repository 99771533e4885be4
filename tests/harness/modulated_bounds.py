"""How far rounding may move each element of `modulated_conv2d`'s result and derivatives.

An element here has up to a million terms. The sum of their magnitudes, which bounds.py takes, would
allow a 16-bit gradient more than its own size. But the judge's inputs have random signs, so the
errors add up like a random walk: the limit is a few units of rounding times the root of the sum of
the terms' squares. `_squares` gives that sum for the result, and its derivatives give it for the
result's derivatives.

Nor could the limits allow for every sample near a kink. The judge sends no gradient into those.
"""

import math

import torch

from harness import bounds, derivatives, oracle

ACTIVATION = ("act", "alpha", "gain", "clamp")
# Winograd's and Fourier's convolutions spread their errors, even to an element with no terms.
SPREAD = 0.05


def unit(dtype, allows_tf32=False):
    """A 16-bit path rounds a term several times. A wider one rounds each step of a long sum."""
    if allows_tf32 and dtype is torch.float32:
        dtype = torch.float16  # as many bits as TF32
    return bounds.EPSILON[dtype] * (8 if dtype in bounds.SIXTEEN_BITS else 512)


def _reciprocal(t):
    """1 / t, with the magnitudes of its derivatives."""
    return 1 / (2 * t.detach() - t)


def _squares(
    x,
    weight,
    styles=None,
    b=None,
    noise=None,
    demodulate=True,
    normalize=None,
    weight_gain=1,
    input_gain=None,
    noise_gain=None,
    f=None,
    up=1,
    **resampling,
):
    """The oracle up to its activation, on the squares of all tensors."""
    styles = x.new_ones(x.shape[:2]) if styles is None else styles
    rows = weight.flatten(1)
    if normalize == "max":
        weight = weight * _reciprocal(rows.max(1)[0] * rows.shape[1]).reshape(-1, 1, 1, 1)
        styles = styles * _reciprocal(styles.max(1, keepdim=True)[0])
    if normalize == "rms":
        weight = weight * _reciprocal(rows.mean(1)).reshape(-1, 1, 1, 1)
        styles = styles * _reciprocal(styles.mean())
    weights = weight_gain**2 * weight * styles[:, None, :, None, None]
    if demodulate:
        weights = weights * _reciprocal(weights.sum([2, 3, 4], keepdim=True) + 1e-8)
    if input_gain is not None:
        weights = weights * input_gain.expand(styles.shape)[:, None, :, None, None]
    t = up**2 * oracle.convolve_each(x, weights, f=f, up=up, **resampling)  # its gain is up**2
    added = oracle.add_bias(torch.zeros_like(t), b)
    if noise is not None:
        added = added + noise * (1 if noise_gain is None else noise_gain.reshape(()))
    return t + added


def _root(squares):
    squares = squares.detach()
    return (squares + SPREAD**2 * squares.mean()).sqrt()


class RandomWalk:
    """The limits of one case, with the methods of `bounds.WorstCase`."""

    def __init__(self, case, tensors, options):
        self.case = case
        self.signed = {name: t.detach() for name, t in tensors.items()}
        self.options = {name: value for name, value in options.items() if name not in ACTIVATION}
        self.act = options.get("act", "linear")
        self.alpha, self.gain, self.clamp = (options.get(name) for name in ACTIVATION[1:])
        self.steepest = bounds.steepest_slope(self.act, self.alpha, self.gain)
        self.squares = {name: t * t for name, t in self.signed.items()}

    def _unit(self, name):
        """For a result that belongs to this argument, whose dtype may be narrower than x's."""
        own, x = (getattr(torch, self.case.inputs[each].dtype) for each in (name, "x"))
        return max(unit(own), unit(x, self.case.allows_tf32))

    def _repeats(self, dy):
        """How many terms of a sum may be all but equal, and so add up faster than at random."""
        inputs, repeats = self.case.inputs, 1
        if self.case.gradient_layout == "expanded":
            repeats *= max(dy.shape[3], inputs["x"].shape[3])
        if inputs["weight"].layout == "expanded":
            repeats *= inputs["weight"].shape[3]
        if self.options.get("up", 1) > 1 and self.options.get("down", 1) > 1:
            width, height = oracle.extent(self.signed.get("f"))
            repeats *= width * height
        return repeats

    def doubtful(self):
        """The results that rounding may put on either side of a kink."""
        if self.act not in bounds.KINKED_AT_ZERO and self.clamp is None:
            return None
        t = oracle.modulated_conv2d(**self.signed, **self.options)
        doubt = 2 * self._unit("x") * _root(_squares(**self.squares, **self.options))
        near = (t.abs() <= doubt) & (self.act in bounds.KINKED_AT_ZERO)
        if self.clamp is not None:
            free = oracle.bias_act(t, act=self.act, alpha=self.alpha, gain=self.gain)
            margin = self.steepest * doubt + self._unit("x") * self.clamp
            near |= (free.abs() - self.clamp).abs() <= margin
        return near

    def limits(self, wanted, dy, vs):
        leaves = derivatives.leaves(self.squares, wanted)
        t = _squares(**self.squares, **self.options)
        if self.act not in bounds.PIECEWISE_LINEAR:
            step = t - t.detach()  # zero, but gives the sum first and second derivatives
            t = t + (1 + t.detach()) * (1 + step + step * step / 2)
        sums = derivatives.two_orders(t, leaves, dy * dy, {name: v * v for name, v in vs.items()})
        scale = self.steepest * math.sqrt(self._repeats(dy))
        return {
            name: scale * self._unit(derivatives.owner(name, leaves)) * _root(squares)
            for name, squares in sums.items()
        }
