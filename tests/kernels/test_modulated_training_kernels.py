"""The kernels of modulated_conv2d that training needs: split float32 products, and blurs."""

import pytest
import torch
from harness import judge
from harness.calls import noise

import stylegan_ops
from stylegan_ops.ops import torch_internals
from stylegan_ops.ops.modulated_conv2d import rules


def check(gpu, dtype, x, weight, wanted=("x", "weight"), tf32=False, **options):
    weight = judge.Input(weight, "float32", "contiguous")
    penalised = [name for name in wanted if name != "weight"]
    options = {"styles": None, "demodulate": False, **options}
    case = judge.case("modulated_conv2d", dtype, x=x, weight=weight, **options)
    judge.check(case._replace(wanted=wanted, penalised=penalised, allows_tf32=tf32), gpu.device)


@pytest.fixture
def split(gpu, monkeypatch):
    if not gpu.driver and torch.cuda.get_device_capability() not in [(8, 0), (9, 0), (10, 0)]:
        pytest.skip("needs a data-centre GPU")
    monkeypatch.setattr(rules, "SPLIT_CHANNELS", 1)


@pytest.mark.parametrize(
    "x, weight, options",
    [
        ((3, 5, 6, 8), (7, 5, 3, 3), {"padding": 1}),
        ((1, 3, 4, 6), (4, 3, 2, 3), {"padding": [0, 2], "flip_weight": False}),
        ((2, 5, 3, 4), (6, 5, 3, 3), {"padding": 1, "up": 2, "f": (4, 4)}),
        ((2, 5, 8, 8), (6, 5, 3, 3), {"padding": 1, "down": 2, "f": (4, 4), "flip_weight": False}),
        ((1, 130, 2, 2), (3, 130, 1, 1), {}),
        ((1, 3, 2, 2), (130, 3, 1, 1), {}),
    ],
)
@pytest.mark.usefixtures("split")
def test_split_products(gpu, x, weight, options):
    check(gpu, "float32", x, weight, styles=x[:2], demodulate=True, **options)
    gpu.assert_kernels("modulated_split_convolution", "modulated_split_weight_gradient")


@pytest.mark.parametrize("size", [1, 1e-30, 1e30])
@pytest.mark.usefixtures("split")
def test_split_products_have_the_accuracy_and_the_range_of_float32(gpu, size):
    batch, channels, side = (1, 16, 4) if gpu.driver else (4, 512, 32)
    x, dy = (noise(batch, channels, side, side, device=gpu.device, seed=seed) for seed in (0, 1))
    weight = noise(channels, channels, 3, 3, device=gpu.device, seed=2)

    def results(dtype):
        leaves = [t.to(dtype).requires_grad_() for t in (x * size, weight.clone())]
        y = stylegan_ops.modulated_conv2d(*leaves, None, demodulate=False, padding=1)
        return [y, *torch.autograd.grad(y, leaves, dy.to(dtype))]

    for got, want in zip(results(torch.float32), results(torch.float64)):
        assert (got - want).norm() / want.norm() < 1e-6


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("padding, styled", [(1, False), (2, True), ([0, 2, 4, 2], False)])
def test_a_blur_before_a_strided_convolution(gpu, dtype, padding, styled, monkeypatch):
    if gpu.driver:
        monkeypatch.setattr(torch_internals, "convolves_in_tf32", lambda x: True)
    options = {"down": 2, "f": (4, 4), "padding": padding, "tf32": dtype == "float32"}
    if styled:
        options["styles"] = (2, 19)
    check(
        gpu, dtype, (2, 19, 22, 36) if padding == 2 else (2, 19, 24, 36), (5, 19, 3, 3), **options
    )
    gpu.assert_kernels("modulated_pass_blur_to_pixels", "modulated_pass_blur_to_planes")


@pytest.mark.parametrize("demodulate", [False, True])
@pytest.mark.parametrize("resampling", [{}, {"up": 2, "f": (4, 4)}, {"down": 2, "f": (4,)}])
def test_the_second_derivatives_of_path_length_in_float16(gpu, resampling, demodulate):
    options = {"styles": (2, 5), "demodulate": demodulate, "padding": 1, "act": "lrelu"}
    check(gpu, "float16", (2, 5, 4, 8), (6, 5, 3, 3), ("x", "styles"), **options, **resampling)
    gpu.assert_kernels("modulated_pass_planar")
