"""Inputs that broke other implementations."""

import warnings

import pytest
import torch
from harness import judge, oracle
from harness.calls import KERNELS, OPERATORS, close, gradients, layer_and_input, noise, r1_gradients

import stylegan_ops

NAN, INF = float("nan"), float("inf")
both_paths = pytest.mark.parametrize("impl", ["cuda", "ref"])


@pytest.mark.parametrize("op", OPERATORS[:-1])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_the_memory_format_is_kept(op, layout, device):
    layer, x = layer_and_input(op, device)
    x = x.contiguous(memory_format=layout).requires_grad_()
    y = layer(x)
    (dx,) = torch.autograd.grad(y, x, y.detach())
    assert y.is_contiguous(memory_format=layout)
    assert dx.is_contiguous(memory_format=layout)


@pytest.mark.parametrize("shape", [(2, 1, 5, 6), (2, 3, 1, 1), (1, 1, 1, 1), (1, 3, 1, 6)])
def test_channels_last_where_the_strides_are_ambiguous(shape, device):
    b = shape[1:2]
    with warnings.catch_warnings():
        warnings.filterwarnings("error", module="stylegan_ops|harness")
        for op, arguments in [
            ("bias_act", {"b": b, "act": "lrelu"}),
            ("upsample2d", {"f": (4, 4)}),
            (
                "filtered_lrelu",
                {"b": b, "fu": (12,), "fd": (12,), "up": 2, "down": 2, "padding": 11},
            ),
        ]:
            judge.check(judge.case(op, layout="channels_last", x=shape, **arguments), device)


@pytest.mark.parametrize("shape", [(2, 3, 5), (2, 3, 2, 4, 5)])
def test_other_ranks_with_channels_innermost(shape, device):
    judge.check(judge.case("bias_act", layout="channels_last", x=shape, b=(3,), act="elu"), device)


def test_a_scalar_tensor(device):
    x = torch.tensor(-2.0, device=device)
    assert stylegan_ops.bias_act(x, act="lrelu", alpha=0.25, gain=1).tolist() == -0.5


@pytest.mark.parametrize("op", OPERATORS[:-1])
@pytest.mark.parametrize("model", [torch.float32, torch.float16, torch.float64], ids=str)
def test_float16_images_with_a_model_of_any_dtype(op, model, device):
    layer, x = layer_and_input(op, device, model)
    parameters = list(layer.parameters())
    got = gradients(layer, x.half(), *parameters)
    assert [t.dtype for t in got] == [torch.float16] * 2 + [model] * len(parameters)
    close(got, gradients(layer.exact, x.half(), *parameters), 2e-2)


@both_paths
@pytest.mark.parametrize("op", KERNELS)
def test_a_batch_of_zero(op, impl, device):
    layer, x = layer_and_input(op, device)
    y, dx, *db = gradients(lambda x: layer(x, impl=impl), x[:0], *layer.parameters())
    assert (y.shape, dx.shape) == (layer(x)[:0].shape, x[:0].shape)
    assert all(gradient.tolist() == [0, 0, 0] for gradient in db)
    assert r1_gradients(layer, x[:0])[1].shape == dx.shape


@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("images, channels", [(66000, 1), (1, 66000)])
def test_more_than_65535_images_or_channels(images, channels, layout, device):
    x = (images, channels, 2, 2)
    judge.check(judge.case("bias_act", layout=layout, x=x, b=x[1:2], act="lrelu"), device)
    judge.check(judge.case("filter2d", layout=layout, x=x, f=(4, 4)), device)
    judge.check(
        judge.case("filtered_lrelu", layout=layout, x=x, b=x[1:2], fu=(2,), up=2, down=2), device
    )


@both_paths
def test_the_slope_is_the_one_asked_for(impl, device):
    x = torch.full([1, 1, 1, 1], -1.0, device=device, dtype=torch.float64)
    assert stylegan_ops.bias_act(x, act="lrelu", alpha=0.1, gain=1, impl=impl).item() == -0.1
    assert stylegan_ops.filtered_lrelu(x, slope=0.1, gain=1, impl=impl).item() == -0.1


@both_paths
@pytest.mark.parametrize("act", oracle.ACTIVATIONS)
def test_nan_stays_nan(act, impl, device):
    x = torch.tensor([NAN, 1] * 20, device=device)
    for clamp in (None, 0.5):
        y = stylegan_ops.bias_act(x, act=act, clamp=clamp, impl=impl)
        assert torch.isnan(y).tolist() == [True, False] * 20


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize("value", [NAN, INF])
@pytest.mark.parametrize("op", KERNELS)
def test_a_nan_or_infinity_stays_in_its_own_image_and_channel(op, value, dtype, device):
    layer, x = layer_and_input(op, device, dtype)
    layer.options.pop("clamp", None)
    clean = layer(x).detach()
    x[0, 1, -1, -1] = x[0, 1, 0, 0] = value
    y = layer(x).detach()
    assert not torch.isfinite(y[0, 1].float()).all()
    y[0, 1] = clean[0, 1]
    assert torch.equal(y.float(), clean.float())


@both_paths
@pytest.mark.parametrize("act", oracle.ACTIVATIONS)
def test_no_activation_overflows_or_loses_small_values(act, impl, device):
    sizes = torch.tensor([1e-20, 1e-6, 1e-3, 30, 100, 800, 1e18])
    x = torch.cat([sizes, -sizes]).to(device).requires_grad_()
    y = stylegan_ops.bias_act(x, act=act, impl=impl)
    want = oracle.bias_act(x, act=act)
    floor = 2e-7 if impl == "ref" else 1e-37  # old releases of torch take exp(t) - 1 literally
    assert ((oracle.wide(y) - want).abs() <= 1e-5 * want.abs() + floor).all()
    (dx,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    close(dx, torch.autograd.grad(want.sum(), x)[0])
    assert torch.isfinite(torch.autograd.grad((dx * x).sum(), x)[0]).all()


@pytest.mark.parametrize("act", ["relu", "lrelu", "elu", "selu"])
def test_every_back_end_takes_the_same_side_of_a_kink(act, device):
    def derivatives(device, impl):
        x = torch.tensor([0.0, 2.0], device=device).reshape(1, 1, 1, 2).requires_grad_()
        results = [
            stylegan_ops.bias_act(x, act=act, gain=1, clamp=2, impl=impl),
            stylegan_ops.filtered_lrelu(x, gain=1, clamp=2, impl=impl),
        ]
        return [torch.autograd.grad(y.sum(), x)[0] for y in results]

    close(derivatives(device, "cuda"), derivatives("cpu", "ref"))


def test_nothing_to_do_shares_memory(device):
    x = noise(2, 3, device=device)
    assert stylegan_ops.bias_act(x).data_ptr() == x.data_ptr()


@pytest.mark.skipif(not hasattr(torch.Tensor, "is_neg"), reason="this torch has no lazy negation")
@pytest.mark.parametrize("op", KERNELS)
def test_a_lazily_negated_tensor(op, device):
    layer, x = layer_and_input(op, device)
    negated = torch.complex(x, x).conj().imag
    assert negated.is_neg()
    close(layer(negated), layer.exact(-x))


@pytest.mark.skipif(not hasattr(torch, "sgn"), reason="this torch has no lazy zeros")
@pytest.mark.parametrize("op", KERNELS)
def test_an_incoming_gradient_of_lazy_zeros(op, device):
    layer, x = layer_and_input(op, device)
    (dx,) = torch.autograd.grad(layer(x.requires_grad_()).sgn().sum(), x)
    assert torch.equal(dx, torch.zeros_like(x))


def test_a_sparse_incoming_gradient(device):
    layer, x = layer_and_input("bias_act", device, shape=(5, 3))
    rows = torch.tensor([1, 3, 1])
    got = gradients(lambda x: torch.embedding(layer(x), rows.to(device), sparse=True), x, layer.b)
    close(got, gradients(lambda x: layer.exact(x)[rows], x, layer.b))


@pytest.mark.parametrize("impl", ["cuda", "ref"])
@pytest.mark.parametrize("op", ["bias_act", "filtered_lrelu"])
def test_a_float32_bias_is_not_rounded_to_float16(op, impl, device):
    x = torch.full((1, 1, 2, 2), -1000, dtype=torch.float16, device=device)
    y = getattr(stylegan_ops, op)(x, b=torch.tensor([1000.2], device=device), gain=1, impl=impl)
    assert y.flatten().tolist() == pytest.approx([0.2] * 4, rel=1e-3)
