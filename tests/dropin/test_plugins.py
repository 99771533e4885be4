"""The plugins' entry points, against the oracle and its derivatives."""

import math

import pytest
import torch
from harness import oracle

from stylegan_ops.dropin.plugins import build

NONE = torch.empty(0)
ACTS = list(oracle.ACTIVATIONS)


@pytest.fixture
def draw(device):
    torch.manual_seed(0)
    return lambda *shapes: [torch.randn(*shape).double().to(device) for shape in shapes]


def assert_close(actual, expected, tolerance=1e-9):
    assert actual.shape == expected.shape and not actual.requires_grad
    assert (actual.cpu().double() - expected.cpu()).abs().max() < tolerance


@pytest.mark.parametrize("scale", [1.5, -1.5, 0.0])
@pytest.mark.parametrize("act, grad", [(1, 0), (1, 1), (1, 2), (3, 0), (3, 1), (3, 2), (2, 2)])
def test_fused_bias_act(draw, act, grad, scale):
    x, b, refer = draw((2, 1, 4), (3,), (2, 3, 4))
    x = x.expand(2, 3, 4).requires_grad_()
    fused = build("fused", "fused").fused_bias_act
    for bias, sign in [(b, refer), (NONE, refer), (b, NONE.long())]:
        t = x + (b[:, None] if bias is b else 0)
        deciding = t if grad == 0 else refer * (sign is refer)
        expected = torch.where(deciding > 0, t, 0.1 * t) if act == 3 else t
        result = fused(x, bias, sign, act, grad, 0.1, scale)
        assert_close(result, expected * scale * (grad < 2 or act == 2))
        assert result.is_contiguous()


@pytest.mark.parametrize("clamp", [None, 0.9])
@pytest.mark.parametrize("act", ACTS)
def test_bias_act_at_each_order(draw, act, clamp):
    x, b, dy, ddx = draw((4, 2, 3), (4,), (2, 3, 4), (2, 3, 4))
    x = x.permute(1, 2, 0).requires_grad_()
    dy, ddx = torch.empty_like(x).copy_(dy), torch.empty_like(x).copy_(ddx)
    y = oracle.bias_act(x, b, 2, act, 0.3, 1.25, clamp)
    (first,) = torch.autograd.grad(y, x, dy.cpu(), create_graph=True)
    (second,) = torch.autograd.grad((first * ddx).sum() + 0 * x.sum(), x)

    plugin = build("bias_act_plugin", "plugin").bias_act
    scalars = 2, ACTS.index(act) + 1, 0.3, 1.25, -1 if clamp is None else clamp
    result = plugin(x, b, NONE, NONE, NONE, 0, *scalars)
    kept = (x, NONE) if act == "swish" else (NONE, result)
    assert_close(result, y)
    assert_close(plugin(dy, b, *kept, NONE, 1, *scalars), first)
    assert_close(plugin(dy, b, *kept, ddx, 1, *scalars), first * ddx)
    assert_close(plugin(ddx, b, *kept, dy, 2, *scalars), second)
    assert result.stride() == x.stride()


def test_bias_act_keeps_upstreams_numbers(device):
    plugin = build("bias_act_plugin", "plugin").bias_act
    x = torch.tensor([[math.nan, 5.0]], device=device)
    assert plugin(x, NONE, NONE, NONE, NONE, 0, 1, 1, 0, 1, 2).tolist() == [[-2, 2]]
    dy = torch.ones_like(x)
    assert plugin(dy, NONE, NONE, NONE, NONE, 1, 1, 1, 0, 3, 2).tolist() == [[3, 3]]
    assert plugin(dy, NONE, NONE, NONE, NONE, 1, 1, 1, 0, 3, 0).tolist() == [[0, 0]]


@pytest.mark.parametrize("minor", [1, 2])
@pytest.mark.parametrize("extra", [(), (True, 3.0)])
def test_rosinalitys_upfirdn2d(draw, minor, extra):
    x, kernel = draw((3, 6, 5, minor), (4, 3))
    plugin = build("upfirdn2d", "plugin").upfirdn2d
    result = plugin(x.requires_grad_(), kernel.t(), 2, 1, 1, 2, 1, 2, -1, 3, *extra)
    images = x.permute(0, 3, 1, 2)
    expected = oracle.upfirdn2d(images, kernel.t(), (2, 1), (1, 2), (1, 2, -1, 3), *extra)
    assert_close(result, expected.permute(0, 2, 3, 1))
    assert result.is_contiguous()


@pytest.mark.parametrize("dtype, tolerance", [(torch.float32, 1e-4), (torch.bfloat16, 0.2)])
def test_nvlabs_upfirdn2d(draw, dtype, tolerance):
    x, f = draw((2, 3, 6, 5), (1, 4))
    x, f = x.to(dtype).contiguous(memory_format=torch.channels_last), f.float()
    result = build("upfirdn2d_plugin", "p").upfirdn2d(x, f, 2, 1, 1, 1, 2, 1, 0, 0, False, 2.0)
    assert_close(result, oracle.upfirdn2d(x, f, (2, 1), 1, (2, 1, 0, 0), False, 2), tolerance)
    assert result.dtype == dtype and result.stride(1) == 1


def whole(plugin, x, fu, fd, b, si, up, down, pads, offset, gain, clamp, flip):
    y, record, code = plugin.filtered_lrelu(
        x, fu, fd, b, si, up, down, *pads, *offset, gain, 0.2, clamp, flip, si is NONE
    )
    assert code == 0
    return y, record


def in_steps(plugin, x, fu, fd, b, si, up, down, pads, offset, gain, clamp, flip):
    v = oracle.upfirdn2d(x + b[:, None, None], fu, up, 1, pads, flip, up**2).to(x)
    record = plugin.filtered_lrelu_act_(v, si, *offset, gain, 0.2, clamp, si is NONE)
    return oracle.upfirdn2d(v, fd, 1, down, 0, flip), record


@pytest.mark.parametrize("forward", [whole, in_steps])
@pytest.mark.parametrize("backward", [whole, in_steps])
def test_both_filtered_lrelu_entry_points_read_each_others_records(draw, forward, backward):
    x, b, fu, fd, dy = draw((2, 3, 9, 11), (3,), (6,), (4, 4), (2, 3, 6, 10))
    pads = 4, 2, -1, 3
    y = oracle.filtered_lrelu(x.requires_grad_(), fu, fd, b, 2, 2, pads, 1.5, 0.2, 4)
    (dx,) = torch.autograd.grad(y, x, dy.cpu())

    plugin = build("filtered_lrelu_plugin", "plugin")
    result, record = forward(plugin, x.detach(), fu, fd, b, NONE, 2, 2, pads, (0, 0), 1.5, 4, False)
    assert_close(result, y)
    pads, offset = (8 - 4, 22 - 20 + 4 - 1, 8 + 1, 18 - 12 - 1 - 1), (4 - 5, -1 - 5)
    shifted = dy - b[:, None, None]  # The bias is added whether or not there is a record.
    result, none = backward(plugin, shifted, fd, fu, b, record, 2, 2, pads, offset, 1.5, 1, True)
    assert_close(result, dx)
    assert none is None


X, F = torch.ones(1, 2, 4, 4), torch.ones(1, 1)


@pytest.mark.parametrize(
    "plugin, entry, arguments, cause",
    [
        ("fused", "fused_bias_act", (X, torch.ones(3), NONE, 3, 0, 0.2, 1), r"shape \[2\]"),
        ("fused", "fused_bias_act", (X, NONE, X[0], 3, 1, 0.2, 1), "refer must have shape"),
        ("fused", "fused_bias_act", (X, None, NONE, 3, 0, 0.2, 1), "empty if absent"),
        ("bias_act_plugin", "bias_act", (X, *[NONE] * 4, 0, 1, 10, 0, 1, -1), "act must be"),
        ("upfirdn2d", "upfirdn2d", (X, F, 0, 1, 1, 1, 0, 0, 0, 0), "up must be"),
        ("upfirdn2d_plugin", "upfirdn2d", (X, F[0], 1, 1, 1, 1, 0, 0, 0, 0, False, 1), "rank 2"),
        ("filtered_lrelu_plugin", "filtered_lrelu_act_", (X, X, 0, 0, 1, 1, 1, False), "si must"),
    ],
)
def test_bad_arguments_are_runtime_errors(plugin, entry, arguments, cause):
    with pytest.raises(RuntimeError, match=cause):
        getattr(build(plugin, "plugin"), entry)(*arguments)
