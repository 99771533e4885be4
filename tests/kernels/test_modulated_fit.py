"""The backward pass that fits its operands to float16: for TF32, and for float16 with styles."""

import pytest
import torch
from harness import judge
from harness.calls import noise

import stylegan_ops
from stylegan_ops.ops import torch_internals
from stylegan_ops.ops.modulated_conv2d import own_rules, rules

RESAMPLINGS = {"same": {}, "up": {"up": 2}, "down": {"down": 2}}
each_resampling = pytest.mark.parametrize("resampling", RESAMPLINGS)


@pytest.fixture(autouse=True)
def small_layers_count_as_large(gpu, monkeypatch):
    if not gpu.driver and torch.cuda.get_device_capability() < (8, 0):
        pytest.skip("needs TF32")
    monkeypatch.setattr(torch_internals, "convolves_in_tf32", lambda x: True)
    monkeypatch.setattr(rules, "NARROWED_PRODUCTS", 0)
    monkeypatch.setattr(own_rules, "convolvers", lambda *_: ())


def operands(device, resampling, channels=12):
    side = {"same": 8, "up": 16, "down": 4}[resampling]
    return {
        "x": noise(3, channels, 8, 8, device=device),
        "weight": noise(channels, channels, 3, 3, device=device, seed=1),
        "styles": 1 + noise(3, channels, device=device, seed=2) / 4,
        "f": stylegan_ops.setup_filter([1, 3, 3, 1], device=device),
        "dy": noise(3, channels, side, side, device=device, seed=3),
    }


def gradients(given, dtype, resampling, **options):
    """Of x, the weight and the styles. float64 takes the reference."""
    wide = torch.promote_types(dtype, torch.float32)
    leaves = [given["x"].to(dtype), given["weight"].to(wide), given["styles"].to(wide)]
    leaves = [each.detach().requires_grad_() for each in leaves]
    options.update(RESAMPLINGS[resampling], impl="ref" if dtype is torch.float64 else "cuda")
    y = stylegan_ops.modulated_conv2d(*leaves, f=given["f"], padding=1, **options)
    return [each.double() for each in torch.autograd.grad(y, leaves, given["dy"].to(dtype))]


def assert_accurate(got, want, axes):
    """Each slice that these axes leave is as accurate as TF32, however small beside the others."""
    errors = (got - want).square().sum(axes).sqrt()
    assert (errors <= 1.5e-3 * want.square().sum(axes).sqrt()).all(), errors


@pytest.mark.parametrize("styled", [False, True])
@pytest.mark.parametrize(
    "x, options",
    [
        ((2, 19, 6, 8), {"padding": 1}),
        ((1, 5, 4, 6), {"padding": 1, "up": 2, "f": (4, 4)}),
        ((2, 19, 8, 12), {"padding": 1, "down": 2, "f": (4, 4)}),
        ((2, 5, 8, 8), {"padding": 1, "down": 2, "f": (3,)}),
        ((1, 2, 128, 258), {"padding": 1}),  # Its planes are measured in parts.
    ],
)
def test_the_gradients_of_a_layer_in_tf32(gpu, x, options, styled):
    weight = judge.Input((7, x[1], 3, 3), "float32", "contiguous")
    layer = {"styles": x[:2] if styled else None, "demodulate": styled, "b": (7,), "act": "lrelu"}
    case = judge.case("modulated_conv2d", "float32", x=x, weight=weight, **layer, **options)
    wanted = ("x", "weight", "b", *["styles"] * styled)
    judge.check(case._replace(wanted=wanted, penalised=[], allows_tf32=True), gpu.device)
    gpu.assert_kernels("modulated_fit", "modulated_pass_to_pixels_gradient_narrowed")


@each_resampling
@pytest.mark.parametrize(
    "sizes",
    [
        {"dy": 1e-25},
        {"dy": 1e25},
        {"x": 1e-25},
        {"x": 1e25, "dy": 1e-25},
        {"weight": 1e15, "styles": 1e-15},
        {"f": 1e4},
        {"f": 1e-4},
    ],
    ids=str,
)
def test_they_have_the_range_of_float32(gpu, resampling, sizes):
    given = {k: v * sizes.get(k, 1) for k, v in operands(gpu.device, resampling).items()}
    got, want = (
        gradients(given, dtype, resampling, demodulate=False)
        for dtype in (torch.float32, torch.float64)
    )
    for one, other in zip(got, want):
        assert_accurate(one.flatten(), other.flatten(), 0)


@each_resampling
def test_a_faint_image_or_channel_keeps_its_digits(gpu, resampling):
    given = operands(gpu.device, resampling)
    given["dy"][0] *= 1e-12
    given["dy"][1] = 0
    given["dy"][:, 3] *= 1e-10
    given["x"][:, 5] *= 1e-10
    (dx, dw, ds), (want_dx, want_dw, want_ds) = (
        gradients(given, dtype, resampling, demodulate=False)
        for dtype in (torch.float32, torch.float64)
    )
    assert_accurate(dx, want_dx, (2, 3))
    assert_accurate(dw, want_dw, (1, 2, 3))
    assert_accurate(dw, want_dw, (0, 2, 3))
    assert_accurate(ds, want_ds, 1)


@each_resampling
def test_operands_that_all_agree_in_sign_do_not_overflow(gpu, resampling):
    given = operands(gpu.device, resampling, channels=64)
    given.update({k: torch.full_like(v, 1.99) for k, v in given.items()})
    got, want = (
        gradients(given, dtype, resampling, demodulate=False)
        for dtype in (torch.float32, torch.float64)
    )
    for one, other in zip(got, want):
        assert_accurate(one.flatten(), other.flatten(), 0)


@pytest.mark.parametrize("bad", [float("nan"), float("inf")])
def test_what_is_not_finite_spoils_only_what_it_reaches(gpu, bad):
    given = operands(gpu.device, "same")
    given["dy"][0, 2, 0, 0] = bad
    got, want = (
        gradients(given, dtype, "same", demodulate=False)[0]
        for dtype in (torch.float32, torch.float64)
    )
    assert not got[0, :, :2, :2].isfinite().any()
    assert_accurate(got[:, :, 2:], want[:, :, 2:], (2, 3))


@each_resampling
def test_in_float16_nothing_overflows_before_the_gradient_of_x(gpu, resampling):
    """One style dwarfs the others, and its weights are the smallest."""
    given = operands(gpu.device, resampling)
    given["styles"][:, 0] = 1e5
    given["weight"][:, 0] /= 100
    given["x"] = given["x"].half()
    given["dy"] *= 4e4 / gradients(given, torch.float64, resampling)[0].abs().max()
    given["dy"] = given["dy"].clamp(-6e4, 6e4).half()
    got, want = (gradients(given, dtype, resampling) for dtype in (torch.float16, torch.float64))
    assert want[0].abs().max() > 1e4
    assert_accurate(got[0].flatten(), want[0].flatten(), 0)
    assert all(each.isfinite().all() for each in got)


def test_a_bias_that_dwarfs_the_convolution_costs_no_digits(gpu):
    given = operands(gpu.device, "same")
    b = torch.full((12,), 1e6, device=gpu.device)
    got, want = (
        gradients(given, dtype, "same", b=b.to(dtype), act="lrelu")
        for dtype in (torch.float32, torch.float64)
    )
    for one, other in zip(got, want):
        assert_accurate(one.flatten(), other.flatten(), 0)


def test_the_precise_switch_keeps_tf32(gpu, monkeypatch):
    monkeypatch.setenv("STYLEGAN_OPS_PRECISE", "1")
    given = operands(gpu.device, "same")
    given["weight"][:, 4] *= 1e-12  # Beside the others, float16 has no digits left for this.
    got, want = (gradients(given, dtype, "same")[0] for dtype in (torch.float32, torch.float64))
    assert_accurate(got, want, (2, 3))
