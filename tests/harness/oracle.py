"""The operators' defining sums in float64, sharing no code or method with stylegan_ops.

Resampling is a product with explicit matrices, so there is no padding, convolution or transposed
convolution here to get wrong in the same way. Derivatives of every order come from autograd. A
matrix product spreads a NaN over its whole image: give the oracle finite inputs.
"""

import math

import torch

SELU_L, SELU_K = 1.0507009873554805, 1.6732632423543772
DEFAULT_GAINS = {"relu": math.sqrt(2), "lrelu": math.sqrt(2), "swish": math.sqrt(2)}


def _by_sign(t, positive, other):
    """Each branch sees only its own half of the line, so neither overflows, nor do derivatives."""
    above, zero = t > 0, torch.zeros_like(t)
    return torch.where(
        above, positive(torch.where(above, t, zero)), other(torch.where(above, zero, t))
    )


def _sigmoid(t):
    return _by_sign(t, lambda p: 1 / (1 + (-p).exp()), lambda n: n.exp() / (1 + n.exp()))


ACTIVATIONS = {
    "linear": lambda t, alpha: t,
    "relu": lambda t, alpha: _by_sign(t, lambda p: p, lambda n: 0 * n),
    "lrelu": lambda t, alpha: _by_sign(t, lambda p: p, lambda n: alpha * n),
    "tanh": lambda t, alpha: t.tanh(),
    "sigmoid": lambda t, alpha: _sigmoid(t),
    "elu": lambda t, alpha: _by_sign(t, lambda p: p, torch.expm1),
    "selu": lambda t, alpha: SELU_L * _by_sign(t, lambda p: p, lambda n: SELU_K * n.expm1()),
    "softplus": lambda t, alpha: _by_sign(
        t, lambda p: p + (-p).exp().log1p(), lambda n: n.exp().log1p()
    ),
    "swish": lambda t, alpha: t * _sigmoid(t),
}


def wide(tensor):
    return None if tensor is None else tensor.cpu().double()


def pair(factor):
    return (factor, factor) if isinstance(factor, int) else tuple(factor)


def sides(padding):
    """(x0, x1, y0, y1)"""
    padding = pair(padding)
    return padding if len(padding) == 4 else (padding[0],) * 2 + (padding[1],) * 2


def extent(f):
    """(width, height)"""
    return (1, 1) if f is None else (f.shape[-1], f.shape[0])


def length(n, k, u, d, p0, p1):
    return (n * u + p0 + p1 - k) // d + 1


def matrices(g, n, u, d, p0, p1):
    """For each row g of taps, the M with (M x)[o] = sum of g[j] z[o d + j - p0]; z[i u] = x[i]."""
    k = g.shape[1]
    m = length(n, k, u, d, p0, p1)
    assert m >= 1, "the result would be empty"
    j = torch.arange(n)[None, :] * u - torch.arange(m)[:, None] * d + p0
    return g[:, j.clamp(0, k - 1)] * ((j >= 0) & (j < k)).double()


def upfirdn2d(x, f, up=1, down=1, padding=0, flip_filter=False, gain=1):
    x = wide(x)
    g = torch.ones(1).double() if f is None else wide(f)
    if not flip_filter:
        g = g.flip(list(range(g.dim())))
    (ux, uy), (dx, dy), (x0, x1, y0, y1) = pair(up), pair(down), sides(padding)
    # A full filter is a sum of separable ones, one for each of its rows.
    columns, rows = (g[None], g[None]) if g.dim() == 1 else (torch.eye(len(g)).double(), g)
    x = torch.einsum("ncyx,tpx->nctyp", x, matrices(rows, x.shape[3], ux, dx, x0, x1))
    y = torch.einsum("toy,nctyp->ncop", matrices(columns, x.shape[3], uy, dy, y0, y1), x)
    return gain * y


def _widened(padding, f, factors, amounts):
    added = [side for k, s in zip(extent(f), pair(factors)) for side in amounts(k, s)]
    return [own + more for own, more in zip(sides(padding), added)]


def _for_upsampling(k, u):
    return (k + u - 1) // 2, (k - u) // 2


def _for_downsampling(k, d):
    return (k - d + 1) // 2, (k - d) // 2


def filter2d(x, f, padding=0, flip_filter=False, gain=1):
    padding = _widened(padding, f, 1, lambda k, _: (k // 2, (k - 1) // 2))
    return upfirdn2d(x, f, 1, 1, padding, flip_filter, gain)


def upsample2d(x, f, up=2, padding=0, flip_filter=False, gain=1):
    ux, uy = pair(up)
    padding = _widened(padding, f, up, _for_upsampling)
    return upfirdn2d(x, f, up, 1, padding, flip_filter, gain * ux * uy)


def downsample2d(x, f, down=2, padding=0, flip_filter=False, gain=1):
    padding = _widened(padding, f, down, _for_downsampling)
    return upfirdn2d(x, f, 1, down, padding, flip_filter, gain)


def add_bias(x, b, dim=1):
    if b is None:
        return wide(x)
    return wide(x) + wide(b).reshape([-1 if axis == dim else 1 for axis in range(x.dim())])


def bias_act(x, b=None, dim=1, act="linear", alpha=None, gain=None, clamp=None):
    alpha = 0.2 if alpha is None else alpha
    gain = DEFAULT_GAINS.get(act, 1) if gain is None else gain
    y = gain * ACTIVATIONS[act](add_bias(x, b, dim), alpha)
    return y if clamp is None else y.clamp(-clamp, clamp)


def filtered_lrelu(
    x,
    fu=None,
    fd=None,
    b=None,
    up=1,
    down=1,
    padding=0,
    gain=DEFAULT_GAINS["lrelu"],
    slope=0.2,
    clamp=None,
    flip_filter=False,
):
    hidden = upfirdn2d(add_bias(x, b), fu, up, 1, padding, flip_filter, up**2)
    hidden = bias_act(hidden, act="lrelu", alpha=slope, gain=gain, clamp=clamp)
    return upfirdn2d(hidden, fd, 1, down, 0, flip_filter)


def correlate(x, w, groups):
    out_channels, per_group, kh, kw = w.shape
    batch, height, width = x.shape[0], x.shape[2] - kh + 1, x.shape[3] - kw + 1
    x = x.reshape(batch, groups, per_group, x.shape[2], x.shape[3])
    w = w.reshape(groups, out_channels // groups, per_group, kh, kw)
    y = sum(
        torch.einsum("ngiyx,goi->ngoyx", x[..., r : r + height, c : c + width], w[..., r, c])
        for r in range(kh)
        for c in range(kw)
    )
    return y.reshape(batch, out_channels, height, width)


def conv2d_resample(
    x, w, f=None, up=1, down=1, padding=0, groups=1, flip_weight=True, flip_filter=False
):
    if up > 1:
        padding = _widened(padding, f, up, _for_upsampling)
    if down > 1:
        padding = _widened(padding, f, down, _for_downsampling)
    x = upfirdn2d(x, f if up > 1 else None, up, 1, padding, flip_filter, up**2)
    x = correlate(x, wide(w) if flip_weight else wide(w).flip([2, 3]), groups)
    return upfirdn2d(x, f, 1, down, 0, flip_filter) if down > 1 else x


def convolve_each(x, weights, **resampling):
    """Image n with its own weights[n]."""
    channels = x.reshape(1, -1, *x.shape[2:])
    y = conv2d_resample(channels, weights.flatten(0, 1), groups=len(x), **resampling)
    return y.reshape(len(x), -1, *y.shape[2:])


def modulated_conv2d(
    x,
    weight,
    styles,
    b=None,
    noise=None,
    *,
    demodulate=True,
    normalize=None,
    weight_gain=1,
    input_gain=None,
    noise_gain=None,
    act="linear",
    alpha=None,
    gain=None,
    clamp=None,
    **resampling,
):
    """Builds each image's weights, as the StyleGAN2 paper defines the layer."""
    x, weight = wide(x), wide(weight)
    styles = x.new_ones(x.shape[:2]) if styles is None else wide(styles)
    rows = weight.flatten(1)
    if normalize == "max":
        weight = weight / (rows.abs().max(1)[0] * math.sqrt(rows.shape[1])).reshape(-1, 1, 1, 1)
        styles = styles / styles.abs().max(1, keepdim=True)[0]
    if normalize == "rms":
        weight = weight / rows.pow(2).mean(1).sqrt().reshape(-1, 1, 1, 1)
        styles = styles / styles.pow(2).mean().sqrt()
    weights = weight_gain * weight * styles[:, None, :, None, None]
    if demodulate:
        weights = weights / (weights.pow(2).sum([2, 3, 4], keepdim=True) + 1e-8).sqrt()
    if input_gain is not None:
        weights = weights * wide(input_gain).expand(styles.shape)[:, None, :, None, None]
    t = convolve_each(x, weights, **resampling)
    if noise is not None:
        t = t + wide(noise) * (1 if noise_gain is None else wide(noise_gain).reshape(()))
    return bias_act(t, b, 1, act, alpha, gain, clamp)


def setup_filter(f, normalize=True, flip_filter=False, gain=1, separable=None):
    f = torch.as_tensor(1 if f is None else f).double()
    f = f.reshape(1) if f.dim() == 0 else f
    if separable is None:
        separable = f.dim() == 1 and len(f) >= 8
    if f.dim() == 1 and not separable:
        f = f[:, None] * f[None, :]
    if normalize:
        f = f / f.sum()
    if flip_filter:
        f = f.flip(list(range(f.dim())))
    return f * (gain if f.dim() == 2 else math.sqrt(gain))
