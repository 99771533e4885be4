"""The real kernels, on calls that reuse a plan, and beside a float32 bias."""

import pytest
import torch
from harness import calls, oracle

import stylegan_ops
from stylegan_ops.ops import plans


@pytest.mark.parametrize("op", ["bias_act", "upfirdn2d", "filtered_lrelu"])
def test_each_of_three_calls_gets_its_own_answer(gpu, op):
    counts = []
    for seed in range(3):
        layer = calls.Layer(op, seed).to(gpu.device)
        x = calls.noise(2, 3, 7, 9, device=gpu.device, seed=seed)
        others = list(layer.parameters())
        calls.close(calls.gradients(layer, x, *others), calls.gradients(layer.exact, x, *others))
        counts.append(len(plans.PLANS))
    assert counts[0] == counts[2] > 0
    gpu.assert_kernels(op)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("shape", [(2, 3, 8, 8), (2, 16), (3, 5)])
def test_bias_act_does_not_round_a_float32_bias(gpu, dtype, shape):
    x = torch.full(shape, -1000, dtype=dtype, device=gpu.device)
    extra = torch.arange(1, shape[1] + 1, device=gpu.device) * 0.2
    b = (1000 + extra).requires_grad_()
    y = stylegan_ops.bias_act(x, b, gain=2)
    want = 2 * extra.reshape([-1] + [1] * (len(shape) - 2)).expand(shape)
    calls.close(y, want, torch.finfo(dtype).eps)
    (db,) = torch.autograd.grad(y, b, torch.ones_like(y))
    assert db.dtype == torch.float32 and db.tolist() == [2 * x.numel() / shape[1]] * shape[1]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize(
    "kernel, taps, up, size",
    [
        ("matrix", 12, 2, 180),  # tiles with padding, and one without
        ("streaming", 12, 2, 21),
        ("pointwise", 0, 1, 8),
        ("general", 5, 1, 8),
    ],
)
def test_filtered_lrelu_does_not_round_a_float32_bias(gpu, dtype, kernel, taps, up, size):
    x = torch.full((1, 1, size, size), -1000, dtype=dtype, device=gpu.device)
    b = torch.tensor([1000.2], device=gpu.device)
    f = torch.ones(taps, device=gpu.device) / taps if taps else None
    options = {"fu": f, "fd": f, "b": b, "up": up, "down": up, "padding": 11, "gain": 1}
    y = stylegan_ops.filtered_lrelu(x, **options)
    gpu.assert_last_kernel("filtered_lrelu_" + kernel)
    calls.close(y, oracle.filtered_lrelu(x, **options), 8 * torch.finfo(dtype).eps)
