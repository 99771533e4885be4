"""Gradients of modulated_conv2d where its scales are far apart, on the GPU and the CPU."""

import pytest
import torch
from harness.calls import noise

import stylegan_ops
from stylegan_ops.ops.modulated_conv2d import rules

# By name: the batch, the side, and the options. Between them they take each way to demodulation's
# gradient: weights for each image, a kept result, one image's weight gradient, and a second pass.
LAYERS = {
    "small": (2, 4, {}),
    "tiles": (2, 16, {}),
    "up": (2, 8, {"up": 2}),
    "one image": (1, 16, {"up": 2}),
    "large": (2, 24, {"up": 2}),
    "odd": (2, 5, {"down": 2}),
}
each_layer = pytest.mark.parametrize("kind", LAYERS)


@pytest.fixture(params=["cpu", "gpu"])
def device(request, gpu, monkeypatch):
    if request.param == "cpu":
        if not gpu.driver:
            pytest.skip("the emulated run covers the CPU")
        monkeypatch.undo()
    return gpu.device


@pytest.fixture(autouse=True)
def small_images_count_as_large(monkeypatch):
    monkeypatch.setattr(rules, "_KEPT_VALUES", 0)


def errors(kind, dtype, device, edit, sizes=(1, 1), **options):
    """The distances from float64 of y, dx, dw and ds, relative to their sizes."""
    batch, side, resampling = LAYERS[kind]
    x = (noise(batch, 16, side, side, device=device) * sizes[0]).to(dtype)
    weight, b = noise(16, 16, 3, 3, device=device, seed=1), noise(16, device=device, seed=2)
    styles = 1 + noise(batch, 16, device=device, seed=3) / 2
    edit(weight, styles)
    f = stylegan_ops.setup_filter([1, 3, 3, 1], device=device)

    def results(x, impl):
        leaves = [t.detach().requires_grad_() for t in (x, weight, styles)]
        # No sample lies near a kink, which rounding could move it across.
        y = stylegan_ops.modulated_conv2d(
            *leaves, b.sign() * 8, f=f, padding=1, act="lrelu", impl=impl, **resampling, **options
        )
        dy = (noise(*y.shape, device=device, seed=4) * sizes[1]).to(dtype).to(y.dtype)
        return [y.detach(), *torch.autograd.grad(y, leaves, dy)]

    pairs = zip(results(x, "cuda"), results(x.double(), "ref"))
    return [float((got - want).double().norm() / want.double().norm()) for got, want in pairs]


def is_accurate(found, dtype):
    return all(
        error < (16 if dtype is torch.float32 else 1) * torch.finfo(dtype).eps for error in found
    )


@each_layer
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32], ids=str)
def test_a_bias_far_larger_than_the_convolution(kind, dtype, device):
    found = errors(kind, dtype, device, lambda *_: None, sizes=(1e-3, 1))
    assert is_accurate(found, dtype), found


@each_layer
@pytest.mark.parametrize("size", [0, 1e-6, 1e-25])
def test_a_pruned_filter(kind, size, device):
    found = errors(kind, torch.float16, device, lambda weight, _: weight[2].mul_(size), (0.5, 4))
    assert is_accurate(found, torch.float16), found


@pytest.mark.parametrize("kind", ["small", "up", "odd"])
def test_an_image_whose_styles_are_zero(kind, device):
    found = errors(kind, torch.float16, device, lambda _, styles: styles[0].zero_(), (0.5, 1))
    assert is_accurate(found, torch.float16), found


def test_large_styles_do_not_enlarge_a_large_gradient(device, monkeypatch):
    monkeypatch.setattr(rules, "TILES_BACKWARD", 0)
    options = {"demodulate": False, "weight_gain": 1e-3}
    found = errors("small", torch.float16, device, lambda _, s: s.mul_(30), (0.01, 4e3), **options)
    assert is_accurate(found, torch.float16), found
