"""upfirdn2d, bias_act and bilinear resampling, written out in torch calls."""

import random as python_random

import pytest
import spellings
import torch
from forks_kit import checked, random, served
from torch.nn import functional as F


@pytest.mark.parametrize("spelling", spellings.FILTERS)
def test_a_filter_reaches_our_kernel_in_any_geometry(spelling, device):
    choose = python_random.Random(0).randint
    for _ in range(25):
        x = random(choose(1, 2), choose(1, 3), choose(6, 9), choose(6, 9), device=device)
        f = random(choose(1, 4), choose(1, 4), grad=False, device=device)
        pads = [choose(-1, 3) for _ in range(4)]
        kinds = checked(spelling, x, f, choose(1, 3), choose(1, 3), pads)
        assert "resampling" in kinds and "convolution" not in kinds


def _planewise(x, f, **options):
    return F.conv2d(x.flatten(0, 1)[:, None], f[None, None], **options)


NEAR_FILTERS = {
    "edges repeated": lambda x, f: _planewise(F.pad(x, [1] * 4, "replicate"), f),
    "padded with ones": lambda x, f: _planewise(F.pad(x, [1] * 4, value=1.0), f),
    "samples repeated": lambda x, f: _planewise(x[..., None].expand(2, 3, 6, 6, 2).flatten(3), f),
    "image transposed": lambda x, f: _planewise(x.transpose(2, 3), f),
    "result transposed": lambda x, f: _planewise(x, f).transpose(2, 3),
    "result mirrored": lambda x, f: _planewise(x, f).flip(3),
    "planes exchanged": lambda x, f: _planewise(x.transpose(0, 1), f),
    "rows rewrapped": lambda x, f: _planewise(F.pad(x, [0, 2]).reshape(2, 3, 8, 6), f),
    "result rewrapped": lambda x, f: _planewise(x[..., 1:], f).reshape(6, 3, 4)[..., ::2],
    "cropped, then padded": lambda x, f: _planewise(x[:, :, 1:-1], f, padding=2),
    "result padded": lambda x, f: F.pad(_planewise(x, f)[..., 1:], [1, 0]),
    "one axis flipped": lambda x, f: _planewise(x, f.flip(0)),
    "filter transposed": lambda x, f: _planewise(x, f.t()),
    "channels summed": lambda x, f: F.conv2d(x, f.expand(1, 3, 3, 3)),
    "a filter for each": lambda x, f: F.conv2d(x, f.view(3, 1, 1, 3), groups=3),
    "dilated": lambda x, f: _planewise(x, f, dilation=2),
}


@pytest.mark.parametrize("name", NEAR_FILTERS)
def test_a_near_miss_of_a_filter_is_computed_rightly(name):
    checked(NEAR_FILTERS[name], random(2, 3, 6, 6), random(3, 3, grad=False))


def test_a_learnt_filter_keeps_its_gradient():
    x, f = random(1, 2, 6, 6), random(4, 4)
    assert "resampling" not in checked(spellings.fir_by_groups, x, f, 2, 1, [2, 1, 2, 1])


def test_a_filter_may_be_refreshed_before_backward():
    call, reasons = served(spellings.fir_by_assignment)
    x, f = random(1, 1, 4, 4), torch.ones(1, 1, dtype=torch.float64)
    y = call(x, f, 1, 1, [0] * 4)
    f.mul_(2)
    y.sum().backward()
    assert reasons == [None] and x.grad.eq(1).all()


def activate(x, b, slope, gain):
    return gain * F.leaky_relu(b + x, slope)


@pytest.mark.parametrize(
    ("shape", "bias"),
    [((3, 3), (3,)), ((3, 3, 3), (1, 1, 3)), ((3, 3, 3), (3, 1)), ((2, 3, 3, 3), (1, 3, 1, 1))],
)
def test_a_bias_stays_on_its_axis(shape, bias, device):
    x, b = random(*shape, device=device), random(*bias, device=device)
    kinds = checked(activate, x, b, 0.1, 1.5)
    assert "activation" in kinds and not {"add", "product"} & set(kinds)


@pytest.mark.parametrize("bias", [(), (3, 3), (2, 1, 1), (2, 3, 3)])
@pytest.mark.parametrize(("slope", "gain"), [(0.2, 2), (-0.2, 2), (0.2, -2), (0, 1), (3, 0)])
def test_a_near_miss_of_an_activation_is_computed_rightly(bias, slope, gain):
    checked(activate, random(3, 3), random(*bias), slope, gain)


def test_a_wider_bias_still_widens_the_result():
    assert checked(activate, random(2, 3).float(), random(3), 0.2, 2.0)


def resize(x, options):
    return F.interpolate(x, **options)


@pytest.mark.parametrize("shape", [(1, 4, 1, 1), (2, 3, 4, 6), (1, 4, 5, 4)])
@pytest.mark.parametrize("factor", [2, 0.5, 2.1, 0.55, (2, 1)])
def test_only_true_doubling_and_halving_are_rewritten(shape, factor, device):
    for mode, corners in ("bilinear", False), ("bilinear", True), ("bicubic", False):
        options = {"scale_factor": factor, "mode": mode, "align_corners": corners}
        kinds = checked(resize, random(*shape, device=device), options)
        is_exact = factor == 2 or (factor == 0.5 and shape[2] % 2 == 0)
        assert bool(kinds) == (is_exact and (mode, corners) == ("bilinear", False))


def shortcut(x, w, b, options):
    y = F.conv2d(
        F.interpolate(x, scale_factor=2, mode="bilinear", align_corners=False), w, b, **options
    )
    return y * y[:, :1] + b[:, None, None]


@pytest.mark.parametrize(
    ("taps", "options"), [(1, {}), (1, {"padding": 1}), (1, {"stride": 2}), (3, {})]
)
def test_only_a_pointwise_convolution_moves_before_a_doubling(taps, options, device):
    x, w, b = (random(*shape, device=device) for shape in ((2, 3, 3, 4), (2, 3, taps, taps), (2,)))
    kinds = list(checked(shortcut, x, w, b, options))
    is_moved = kinds.index("convolution") < kinds.index("resampling")
    assert is_moved == (taps == 1 and not options) and "product" not in kinds


def equalised(x, w, b):
    return F.linear(x, w * 0.3, b * 0.01), x.matmul((w * 2).t()), torch.addmm(b[None], x, w.t() / 4)


@pytest.mark.parametrize("grad", [False, True])
def test_the_gains_of_a_linear_layer_are_folded(grad):
    kinds = checked(equalised, random(2, 3, grad=grad), random(4, 3), random(4))
    assert kinds.count("product") == (3 if grad else 0)


def styles_of(latents, weights, biases, pick):
    pairs = enumerate(zip(weights, biases))
    return [F.linear(pick(latents, k), w * (k + 1), b / 3).tanh() for k, (w, b) in pairs]


def generate(*operands):
    return torch.cat(styles_of(*operands), 1)


PICKS = {
    "a row each": (lambda latents, k: latents[:, k], True),
    "one for all": (lambda latents, k: latents[:, :1].repeat(1, 5, 1)[:, k], True),
    "reversed images": (lambda latents, k: latents.flip(0)[:, 4 - k], True),
    "a column each": (lambda latents, k: latents[:, :3, k % 3], False),
    "across rows": (lambda latents, k: latents.flatten(1)[:, k + 1 : k + 4], False),
}


@pytest.mark.parametrize("name", PICKS)
@pytest.mark.parametrize("batch", [1, 2])
def test_the_styles_of_all_layers_are_one_product(name, batch, device):
    pick, is_joined = PICKS[name]
    weights = [random(size, 3, device=device) for size in (2, 3, 1, 3, 4)]
    biases = [random(len(each), device=device) for each in weights]
    operands = random(batch, 5, 3, device=device), weights, biases, pick
    assert checked(generate, *operands).count("product") == (0 if is_joined else 5)
    # A loss on some of these results must leave the other weights without a gradient.
    assert checked(styles_of, *operands).count("product") == 5


def narrow_block(x, w, b):
    y = F.leaky_relu_(F.conv2d(x, w, b, padding=1), 0.2)
    return y.clone() * 2 + F.conv2d(x, w[:, :, :1, :1] * 0.5), y.clone(), x.clone()


def test_a_narrow_convolution_without_styles_is_fused_where_no_gradient_is_needed(device):
    x, w, b = (random(*shape, device=device) for shape in ((2, 3, 4, 4), (5, 3, 3, 3), (5,)))
    assert "fused" not in checked(narrow_block, x, w, b)
    with torch.no_grad():
        assert checked(narrow_block, x, w, b).count("fused") == 2
        assert served(narrow_block)[0](x, w, b)[2].data_ptr() != x.data_ptr()
