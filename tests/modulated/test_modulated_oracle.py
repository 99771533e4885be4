"""The oracle agrees with sums done by hand, and the judge's limits are tight enough to matter."""

import itertools
import math

import pytest
import torch
from harness import judge, oracle
from harness.calls import close, noise

import stylegan_ops


@pytest.mark.parametrize("normalize", [None, "max", "rms"])
def test_the_oracle_is_the_defining_sum(normalize):
    shapes = (2, 3, 4, 5), (2, 3, 2, 3), (2, 3), (2,), (3, 3), (3,)
    x, w, s, b, z, g = (noise(*shape, seed=seed).double() for seed, shape in enumerate(shapes))
    want = torch.zeros(2, 2, 3, 3).double()
    for n, o, row, column in itertools.product(*map(range, want.shape)):
        scale = {
            None: 1,
            "max": w[o].abs().max() * math.sqrt(18) * s[n].abs().max(),
            "rms": (w[o].pow(2).mean() * s.pow(2).mean()).sqrt(),
        }[normalize]
        own = 1e-4 * w[o] * s[n, :, None, None] / scale  # so small that the 1e-8 counts
        terms = own * g[:, None, None] * x[n, :, row : row + 2, column : column + 3]
        t = terms.sum() / math.sqrt(own.pow(2).sum() + 1e-8) + 0.3 * z[row, column] + b[o]
        want[n, o, row, column] = max(t, 0.1 * t) * 2
    gains = {"weight_gain": 1e-4, "input_gain": g, "noise_gain": torch.tensor(0.3, dtype=x.dtype)}
    options = {"normalize": normalize, "act": "lrelu", "alpha": 0.1, "gain": 2}
    close(oracle.modulated_conv2d(x, w, s, b, z, **gains, **options), want, 1e-14)


def scaled_gradient(tensor, factor):
    tensor = tensor * 1
    tensor.register_hook(lambda gradient: gradient if gradient is None else gradient * factor)
    return tensor


def misses_a_channel(x, **arguments):
    mask = torch.ones(x.shape[1], 1, 1, dtype=x.dtype)
    mask[-1] = 0
    return stylegan_ops.modulated_conv2d(x * mask, **arguments)


def wrong_styles_gradient(styles, **arguments):
    return stylegan_ops.modulated_conv2d(styles=scaled_gradient(styles, 1.2), **arguments)


def wrong_weight_gradient(weight, **arguments):
    return stylegan_ops.modulated_conv2d(weight=scaled_gradient(weight, 1.2), **arguments)


def lost_second_order(noise, **arguments):
    noise = noise * 1
    noise.register_hook(lambda grad: grad if grad is None else grad.detach() + 0 * grad)
    return stylegan_ops.modulated_conv2d(noise=noise, **arguments)


SHAPES = {"x": (1, 128, 8, 8), "weight": (16, 128, 3, 3), "styles": (1, 128), "noise": (8, 8)}


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize(
    "faulty, message",
    [
        (misses_a_channel, r"^y\["),
        (wrong_styles_gradient, r"^dstyles\["),
        (wrong_weight_gradient, r"^dweight\["),
        (lost_second_order, "^second order in dy"),
    ],
)
def test_the_judge_catches(faulty, message, dtype):
    case = judge.case("modulated_conv2d", dtype, **SHAPES, padding=1, act="lrelu")
    with pytest.raises(AssertionError, match=message):
        judge.check(case, "cpu", faulty)


def test_the_judge_tells_tf32_from_float32():
    def rounded(x, **arguments):
        return stylegan_ops.modulated_conv2d(x + (x.half().float() - x).detach(), **arguments)

    case = judge.case("modulated_conv2d", **SHAPES, padding=1)
    judge.check(case._replace(allows_tf32=True), "cpu", rounded)
    with pytest.raises(AssertionError, match=r"^y\["):
        judge.check(case, "cpu", rounded)
