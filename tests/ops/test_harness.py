"""The oracle agrees with sums done by hand, and the judge catches what it is there to catch."""

import itertools

import pytest
import torch
from harness import judge, oracle
from harness.calls import close, noise

import stylegan_ops
from stylegan_ops.ops import plans


@pytest.mark.parametrize("flip", [False, True])
def test_the_oracle_is_the_defining_sum(flip):
    x, f = noise(1, 1, 4, 5).double(), noise(3, 4, seed=1).double()
    (ux, uy), (dx, dy), (x0, x1, y0, y1) = (2, 3), (3, 2), (-1, 4, 2, -3)
    want = torch.zeros(1, 1, (12 + y0 + y1 - 3) // dy + 1, (10 + x0 + x1 - 4) // dx + 1).double()
    for oy, ox, jy, jx in itertools.product(*map(range, want.shape[2:] + f.shape)):
        ty, tx = oy * dy + jy - y0, ox * dx + jx - x0
        if ty % uy == 0 and tx % ux == 0 and 0 <= ty // uy < 4 and 0 <= tx // ux < 5:
            tap = f[jy, jx] if flip else f[2 - jy, 3 - jx]
            want[0, 0, oy, ox] += 1.5 * tap * x[0, 0, ty // uy, tx // ux]
    close(oracle.upfirdn2d(x, f, [ux, uy], [dx, dy], [x0, x1, y0, y1], flip, 1.5), want, 1e-14)


@pytest.mark.parametrize("act", ["relu", "tanh", "sigmoid", "elu", "selu", "softplus"])
def test_the_oracle_has_torchs_activations(act):
    t = torch.linspace(-15, 15, 61).double()
    theirs = getattr(torch, act, None) or getattr(torch.nn.functional, act)
    close(oracle.bias_act(t, act=act, gain=1), theirs(t), 1e-14)


def one_wrong_pixel(x, **arguments):
    y = stylegan_ops.filtered_lrelu(x, **arguments)
    y.data[0, 0, -1, -1] += 0.05
    return y


def wrong_gradient(x, **arguments):
    x = x * 1
    x.register_hook(lambda grad: grad if grad is None else grad * 1.2)
    return stylegan_ops.filtered_lrelu(x, **arguments)


def lost_second_order(x, **arguments):
    x = x * 1
    x.register_hook(lambda grad: grad if grad is None else grad.detach() + 0 * grad)
    return stylegan_ops.filtered_lrelu(x, **arguments)


def writes_past_the_end(x, **arguments):
    torch.empty(4).as_strided([5], [1]).zero_()
    return stylegan_ops.filtered_lrelu(x, **arguments)


def changes_its_input(x, **arguments):
    y = stylegan_ops.filtered_lrelu(x, **arguments)
    x.data[0, 0, 0, 0] += 1
    return y


@pytest.mark.parametrize(
    "faulty, message",
    [
        (one_wrong_pixel, r"y\[0, 0, 19, 19\]"),
        (wrong_gradient, r"dx\["),
        (lost_second_order, "second order in dy"),
        (writes_past_the_end, "outside"),
        (changes_its_input, "x was changed"),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_the_judge_catches(faulty, message, dtype):
    case = judge.case(
        "filtered_lrelu", dtype, x=(1, 2, 20, 20), fu=(12,), fd=(12,), up=2, down=2, padding=11
    )
    with pytest.raises(AssertionError, match=message):
        judge.check(case, "cpu", faulty)


@pytest.mark.parametrize("op", ["bias_act", "upfirdn2d", "filtered_lrelu"])
def test_the_kernels_outputs_are_fenced(op, device):
    filters = {"upfirdn2d": {"f": (2, 2)}, "bias_act": {"act": "lrelu"}}.get(op, {})
    orders, case = 3, judge.case(op, x=(1, 2, 5, 5), **filters)
    plans.forget()
    first = judge.check(case._replace(seed=0), device)
    repeated = judge.check(case._replace(seed=1), device)
    assert first >= orders
    assert repeated >= orders
