"""`stylegan_ops.compat.nvlabs` in the place of `torch_utils.ops`."""

import copy
import math

import pytest
import torch
from harness import oracle

from stylegan_ops.compat import nvlabs
from stylegan_ops.compat.nvlabs import bias_act, conv2d_gradfix, fma, upfirdn2d
from stylegan_ops.compat.nvlabs.grid_sample_gradfix import grid_sample


def test_every_function_gives_the_oracles_values(device):
    torch.manual_seed(0)
    x, b, w = (torch.randn(*s).double().to(device) for s in [(2, 3, 8, 8), (3,), (4, 3, 3, 3)])
    f = upfirdn2d.setup_filter([1, 3, 3, 1], device=device)
    for module, name, options in [
        ("bias_act", "bias_act", {"b": b, "act": "lrelu", "clamp": 1}),
        ("upfirdn2d", "upfirdn2d", {"f": f, "up": 2, "padding": [1, 2]}),
        ("upfirdn2d", "filter2d", {"f": f}),
        ("upfirdn2d", "upsample2d", {"f": f}),
        ("upfirdn2d", "downsample2d", {"f": f}),
        ("filtered_lrelu", "filtered_lrelu", {"fu": f, "fd": f, "b": b, "up": 2, "down": 2}),
        ("conv2d_resample", "conv2d_resample", {"w": w, "f": f, "down": 2, "padding": 1}),
    ]:
        result = getattr(getattr(nvlabs, module), name)(x=x, **options)
        assert torch.allclose(result.cpu(), getattr(oracle, name)(x=x, **options)), name


@pytest.mark.parametrize("impl", ["cuda", "ref"])
def test_the_gradient_of_a_clamped_linear_layer_is_upstreams(device, impl):
    gradient = [1, 1] if impl == device == "cuda" else [1, 0]
    x = torch.tensor([[1.0, 300.0]], device=device, requires_grad=True)
    y = bias_act.bias_act(x, clamp=256, impl=impl)
    assert y.tolist() == [[1, 256]]
    assert torch.autograd.grad(y.sum(), x)[0].tolist() == [gradient]


def test_nan_is_clamped_only_where_upstreams_kernel_runs(device):
    x = torch.tensor([[math.nan]], device=device)
    y = bias_act.bias_act(x, act="lrelu", clamp=256).item()
    assert y == -256 if device == "cuda" else math.isnan(y)
    assert math.isnan(bias_act.bias_act(x, act="lrelu", clamp=256, impl="ref").item())


def test_a_negative_slope_has_the_right_gradient(device):
    x = torch.tensor([[-2.0]], device=device, requires_grad=True)
    y = bias_act.bias_act(x, act="lrelu", alpha=-0.5, gain=1)
    assert torch.autograd.grad(y, x)[0].item() == -0.5


def test_activation_funcs():
    records = copy.deepcopy(bias_act.activation_funcs)
    assert list(records) == list(oracle.ACTIVATIONS)
    assert [record.cuda_idx for record in records.values()] == list(range(1, 10))
    assert [record["ref"] for record in records.values()] == ["", *"yyyyyyyx"]
    assert [record.has_2nd_grad for record in records.values()] == [False] * 3 + [True] * 6
    x = torch.linspace(-3, 3, 7).double()[None]
    for name, record in records.items():
        result = record.func(x, alpha=record.def_alpha, unknown=1) * record.def_gain
        assert torch.allclose(result, oracle.bias_act(x, act=name))
    with pytest.raises(KeyError, match="gelu"):
        bias_act.bias_act(x, act="gelu")


def test_the_private_helpers():
    assert upfirdn2d._parse_scaling(2) == (2, 2) and upfirdn2d._parse_scaling([1, 3]) == (1, 3)
    assert upfirdn2d._parse_padding([1, 2]) == (1, 1, 2, 2)
    filters = None, torch.ones(3), torch.ones(2, 5)
    assert [upfirdn2d._get_filter_size(f) for f in filters] == [(1, 1), (3, 3), (5, 2)]
    assert bias_act._init() and upfirdn2d._init() and nvlabs.filtered_lrelu._init()


def test_no_weight_gradients_restores_its_flag():
    assert not conv2d_gradfix.enabled
    with pytest.raises(ZeroDivisionError), conv2d_gradfix.no_weight_gradients():
        with conv2d_gradfix.no_weight_gradients(False):
            assert conv2d_gradfix.weight_gradients_disabled
        raise ZeroDivisionError
    with conv2d_gradfix.no_weight_gradients(disable=False):
        assert not conv2d_gradfix.weight_gradients_disabled


def test_fma_broadcasts():
    a, b, c = (torch.rand(*s).double().requires_grad_() for s in [(2, 3, 2), (3, 1), (2,)])
    assert torch.allclose(fma.fma(a, b, c), a * b + c)
    assert torch.autograd.gradgradcheck(fma.fma, (a, b, c))


@pytest.fixture
def operands(device):
    torch.manual_seed(0)
    grid = torch.rand(2, 2, 3, 2).double() * 2.8 - 1.4
    return torch.randn(2, 2, 3, 4).double().to(device), grid.to(device)


@pytest.mark.parametrize("wanted", [(True, False), (False, True), (True, True)])
def test_grid_sample_has_second_derivatives(operands, wanted):
    operands = [operand.requires_grad_(flag) for operand, flag in zip(operands, wanted)]
    expected = torch.nn.functional.grid_sample(*operands, align_corners=False)
    assert torch.equal(grid_sample(*operands), expected)
    assert torch.autograd.gradcheck(grid_sample, operands, nondet_tol=1e-12)
    assert torch.autograd.gradgradcheck(grid_sample, operands, nondet_tol=1e-12)
    leaves = [operand for operand in operands if operand.requires_grad]
    ours = torch.autograd.grad(grid_sample(*operands).pow(2).sum(), leaves, create_graph=True)
    theirs = torch.autograd.grad(expected.pow(2).sum(), leaves)
    assert all(map(torch.allclose, ours, theirs))


def test_grid_sample_on_a_grid_made_from_the_image(operands):
    def warp(image):
        return grid_sample(image, image.permute(0, 2, 3, 1).tanh())

    assert torch.autograd.gradcheck(warp, [operands[0].requires_grad_()], nondet_tol=1e-12)


@pytest.mark.skipif(not hasattr(torch, "func"), reason="needs torch.func")
def test_grid_sample_under_torch_func(operands):
    image, grid = operands
    value, tangent = torch.func.jvp(lambda image: grid_sample(image, grid), (image,), (image * 2,))
    assert torch.allclose(value, grid_sample(image, grid)) and torch.allclose(tangent, value * 2)
