"""Values and two orders of derivatives, element by element, and inputs at the extremes."""

import random

import pytest
import torch
from harness import draw, draw_modulated, judge, memory
from harness.calls import close, gradients, noise
from modulated_kit import KINDS, Layer

both_paths = pytest.mark.parametrize("impl", ["cuda", "ref"])


def case_of(kind, dtype, layout="contiguous", channels=(16, 24), size=(6, 16)):
    """As the networks call it: x in `dtype`, and all else in float32."""
    kernel, others, options = KINDS[kind]
    inputs, outputs = channels
    shapes = dict(others, weight=(outputs, inputs, kernel, kernel), styles=(2, inputs))
    if "b" in shapes:
        shapes["b"] = (outputs,)
    if kind in ("stylegan2", "up"):
        shapes["noise"] = (2, 1, *size) if kind == "stylegan2" else (2 * size[0], 2 * size[1])
    tensors = {name: judge.Input(shape, "float32", layout) for name, shape in shapes.items()}
    return judge.case("modulated_conv2d", dtype, layout, x=(2, inputs, *size), **tensors, **options)


@pytest.mark.parametrize("dtype", draw.DTYPES)
@pytest.mark.parametrize("kind", KINDS)
def test_the_networks_calls(kind, dtype, device):
    judge.check(case_of(kind, dtype), device)
    judge.check(case_of(kind, dtype, channels=(19, 3), size=(7, 5))._replace(seed=1), device)
    if dtype == "float32":
        judge.check(case_of(kind, dtype)._replace(allows_tf32=True), device)


@pytest.mark.parametrize("dtype", draw.DTYPES)
@pytest.mark.parametrize("kind", ["stylegan2", "down", "to_rgb"])
def test_without_styles_it_is_a_plain_convolution(kind, dtype, device):
    case = case_of(kind, dtype)
    del case.inputs["styles"]
    case.options.update(styles=None, demodulate=False, weight_gain=0.1)
    judge.check(case, device)


@pytest.mark.parametrize("layout", memory.LAYOUTS[1:])
def test_any_layout_of_every_tensor_and_incoming_gradient(layout, device):
    for kind, dtype in ("stylegan2", "float16"), ("down", "float32"), ("to_rgb", "float16"):
        judge.check(case_of(kind, dtype, layout), device)


@pytest.mark.parametrize("dtype", draw.DTYPES)
@both_paths
def test_any_arguments(impl, dtype, device):
    for seed in range(12 if impl == "cuda" else 4):
        case = draw_modulated.draw(random.Random(f"{seed} {dtype}"), dtype, impl=impl)
        print(case)
        judge.check(case, device)


@both_paths
@pytest.mark.parametrize("kind", ["stylegan2", "up", "stylegan3"])
@pytest.mark.parametrize("styles_scale, weight_scale", [(1e4, 1), (1e-3, 1e-2), (300, 1e3)])
def test_float16_survives_styles_and_weights_of_any_size(kind, styles_scale, weight_scale, impl, x):
    """Demodulation cancels their size, so the true result is of ordinary size."""
    layer = Layer(kind).to(x.device)
    layer.options.update(act="linear", clamp=None)
    x = (x * 30).half()
    styles = (noise(*x.shape[:2], device=x.device, seed=3) * styles_scale).requires_grad_()
    layer.weight.data *= weight_scale

    def results(function, **options):
        y = function(x.requires_grad_(), styles=styles, **options)
        dy = noise(*y.shape, device=y.device, seed=4).to(y.dtype)
        return [y, *torch.autograd.grad(y, [x, styles, layer.weight], dy)]

    close(results(layer, impl=impl), results(layer.exact), 5e-3)


@both_paths
def test_styles_of_zero_give_the_bias(impl, x):
    layer = Layer("stylegan2").to(x.device)
    styles = torch.zeros(x.shape[:2], device=x.device)
    for dtype in torch.float32, torch.float16:
        close(layer(x.to(dtype), styles=styles, impl=impl), layer.exact(x, styles=styles), 2e-3)


@both_paths
def test_a_float32_bias_is_not_rounded_to_float16_first(impl, device):
    layer = Layer("to_rgb").to(device)
    x = torch.full((1, 16, 8, 8), -1000.0, dtype=torch.float16, device=device)
    identity = torch.eye(16, device=device)[:, :, None, None]
    b, styles = torch.full((16,), 1000.2, device=device), torch.ones(1, 16, device=device)
    y = layer(x, weight=identity, styles=styles, b=b, weight_gain=1, impl=impl)
    close(y, torch.full(y.shape, 0.2), 1e-3)


@both_paths
def test_a_batch_of_zero(impl, layer, x):
    y, dx, dw = gradients(lambda x: layer(x, impl=impl), x[:0], layer.weight)
    assert (y.shape, dx.shape) == (layer(x)[:0].shape, x[:0].shape)
    assert torch.equal(dw, torch.zeros_like(layer.weight))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize("value", [float("nan"), float("inf")])
def test_a_nan_or_infinity_stays_in_its_own_image(value, dtype, layer, x):
    layer.options.pop("clamp", None)
    x = x.to(dtype)
    clean = layer(x)
    x[0, -1, -1, -1] = value
    y = layer(x)
    assert not torch.isfinite(y[0]).all()
    assert torch.equal(y[1], clean[1])


def test_nothing_is_stale_after_an_edit_that_autograd_cannot_see(layer, x):
    for step in range(3):
        with torch.no_grad():
            close(layer(x), layer.exact(x))
        close(gradients(layer, x, layer.weight), gradients(layer.exact, x, layer.weight))
        for tensor in (x, *layer.parameters(), *layer.buffers()):
            tensor.data.add_(noise(*tensor.shape, device=x.device, seed=step) / 20)


def test_more_than_65535_images(device):
    shapes = {"x": (66000, 2, 1, 2), "weight": (2, 2, 1, 1), "styles": (66000, 2), "b": (2,)}
    judge.check(judge.case("modulated_conv2d", **shapes, act="lrelu"), device)
