"""`stylegan_ops.compat.rosinality` in the place of the `op` folder."""

import pytest
import torch
from harness import oracle

from stylegan_ops.compat.rosinality import (
    FusedLeakyReLU,
    conv2d_gradfix,
    fused_leaky_relu,
    upfirdn2d,
)


def draw(device, *shapes):
    torch.manual_seed(0)
    return [torch.randn(*shape).double().to(device) for shape in shapes]


@pytest.mark.parametrize("shape", [(2, 3), (2, 3, 3), (2, 3, 2, 2)])
@pytest.mark.parametrize("slope, scale", [(0.1, 2.0), (-0.5, 1.0), (0.2, -1.0)])
def test_fused_leaky_relu(device, shape, slope, scale):
    x, b = (each.requires_grad_() for each in draw(device, shape, (3,)))
    y = fused_leaky_relu(input=x, bias=b, negative_slope=slope, scale=scale)
    assert torch.allclose(y.cpu(), oracle.bias_act(x, b, 1, "lrelu", slope, scale))
    assert torch.autograd.gradcheck(fused_leaky_relu, (x, b, slope, scale))
    assert torch.autograd.gradgradcheck(fused_leaky_relu, (x, b, slope, scale))


def test_the_module_has_upstreams_state():
    module = FusedLeakyReLU(3, negative_slope=0.1, scale=2)
    assert {name: value.tolist() for name, value in module.state_dict().items()} == {
        "bias": [0, 0, 0]
    }
    assert module(torch.tensor([[1.0, -5.0, 0.0]])).tolist() == [[2, -1, 0]]
    assert FusedLeakyReLU(3, False).bias is None and not FusedLeakyReLU(3, False).state_dict()


def test_the_older_position_of_the_slope_is_refused():
    with pytest.raises(TypeError, match=r"negative_slope=0\.1"):
        FusedLeakyReLU(3, 0.1)


@pytest.mark.parametrize("pad, sides", [((2, 1), (2, 1, 2, 1)), ([2, 1, 0, 3], (2, 1, 0, 3))])
def test_upfirdn2d(device, pad, sides):
    x, kernel = draw(device, (2, 3, 5, 6), (4, 3))
    y = upfirdn2d(input=x, kernel=kernel, up=(2, 1), down=2, pad=pad)
    assert torch.allclose(y.cpu(), oracle.upfirdn2d(x, kernel, (2, 1), 2, sides))


@pytest.mark.parametrize("pad", [1, (1, 2, 3)])
def test_a_bad_pad_is_named(pad):
    with pytest.raises(ValueError, match="pad must be"):
        upfirdn2d(torch.ones(1, 1, 4, 4), torch.ones(2, 2), pad=pad)


def test_results_are_contiguous_so_that_callers_can_view_them(device):
    x, kernel = draw(device, (2, 3, 5, 6), (2, 2))
    x = x.contiguous(memory_format=torch.channels_last)
    assert fused_leaky_relu(x).is_contiguous() and upfirdn2d(x, kernel).is_contiguous()


def test_conv2d_gradfix():
    x, w, b = draw("cpu", (1, 4, 5, 5), (4, 2, 3, 3), (4,))
    assert conv2d_gradfix.enabled
    with conv2d_gradfix.no_weight_gradients():
        assert conv2d_gradfix.weight_gradients_disabled
        y = conv2d_gradfix.conv2d(x, w, b, 2, 1, 1, 2)
    assert not conv2d_gradfix.weight_gradients_disabled
    assert torch.equal(y, torch.conv2d(x, w, b, stride=2, padding=1, groups=2))
    assert torch.equal(
        conv2d_gradfix.conv_transpose2d(x, w, b, 2, 0, 1, 2, 3),
        torch.conv_transpose2d(x, w, b, stride=2, output_padding=1, groups=2, dilation=3),
    )
