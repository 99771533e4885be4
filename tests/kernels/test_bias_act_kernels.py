"""Each GPU kernel of bias_act, on shapes that reach each of its branches."""

import pytest
import torch
from harness import calls, judge, memory

import stylegan_ops
from stylegan_ops.ops import activations
from stylegan_ops.ops.bias_act import Spec, derivatives

DTYPES = ["float16", "bfloat16", "float32", "float64"]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("shape", "layout"),
    [
        ((2, 3, 16, 24), "contiguous"),  # one bias to a vector
        ((2, 3, 13, 11), "contiguous"),  # vectors that straddle channels, and a tail
        ((2, 16, 5, 7), "channels_last"),  # a vector of biases
        ((2, 5, 9, 7), "channels_last"),
        ((2, 3, 16, 24), "offset"),  # no vectors
    ],
)
def test_leaky(gpu, dtype, shape, layout):
    case = judge.case("bias_act", dtype, layout, x=shape, b=shape[1:2], act="lrelu", clamp=1.5)
    judge.check(case, gpu.device)
    gpu.assert_kernels("bias_act_leaky_gradient")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("act", ["tanh", "sigmoid", "elu", "selu", "softplus", "swish", "lrelu"])
def test_any(gpu, dtype, act):
    case = judge.case("bias_act", dtype, x=(2, 3, 7, 9), b=(3,), act=act, alpha=-0.3, clamp=0.9)
    judge.check(case, gpu.device)
    gpu.assert_last_kernel("bias_act_any")


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("options", [{"act": "lrelu", "clamp": 2}, {"gain": 3}])
@pytest.mark.parametrize(
    ("shape", "memory_format"),
    [
        ((2, 3, 104, 96), torch.contiguous_format),
        ((2, 24, 31, 33), torch.channels_last),  # some threads of each block idle
        ((1, 512, 7, 9), torch.channels_last),
    ],
)
def test_bias_gradient_summed_in_the_same_pass(
    gpu, monkeypatch, dtype, options, shape, memory_format
):
    monkeypatch.setattr(derivatives, "FUSED_SUM_ELEMENTS", 1)
    monkeypatch.setattr(derivatives, "SMALL_ELEMENTS", 0)
    dtype = getattr(torch, dtype)
    x, dy = (
        calls.noise(*shape, device=gpu.device, dtype=dtype, seed=seed).contiguous(
            memory_format=memory_format
        )
        for seed in (1, 2)
    )
    b = calls.noise(shape[1], device=gpu.device, dtype=dtype).requires_grad_()
    y = stylegan_ops.bias_act(x.requires_grad_(), b, **options)
    (want,) = torch.autograd.grad(y, x, dy, create_graph=True)  # by the kernel without sums

    dx, db = torch.autograd.grad(y, [x, b], dy, retain_graph=True)

    gpu.assert_last_kernel("bias_act_leaky_sums")
    assert torch.equal(dx, want)
    sums, sizes = want.double().sum([0, 2, 3]), want.double().norm() / shape[1] ** 0.5
    assert ((db - sums).abs() <= 8 * torch.finfo(dtype).eps * (sizes + sums.abs())).all()
    assert torch.equal(db, torch.autograd.grad(y, b, dy)[0])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("layout", ["contiguous", "channels_last", "sliced"])
@pytest.mark.parametrize("shape", [(3, 5, 13, 11), (4, 1, 2, 3), (7, 9)])
def test_both_gradients_of_a_small_tensor_in_one_launch(gpu, dtype, layout, shape):
    dtype = getattr(torch, dtype)
    spec = Spec(dim=1, act=activations.LRELU, alpha=0.25, gain=2, clamp=1, nvlabs_numerics=False)
    axes = [0, *range(2, len(shape))]
    for seed in 0, 2:
        (dy, placed_dy), (y, placed_y) = (
            memory.arrange(calls.noise(*shape, dtype=dtype, seed=seed + i), layout, gpu.device)
            for i in range(2)
        )
        dx, db = derivatives.BOTH_GRADIENTS((spec, dtype), placed_dy, placed_y)

        gpu.assert_last_kernel("bias_act_leaky_by_channel")
        want = dy.double() * (0.5 + 1.5 * (y > 0)) * (y.abs() < 1)
        assert torch.equal(dx.cpu(), want.to(dtype))
        bound = 2 * torch.finfo(dtype).eps * want.abs().sum(axes)
        assert ((db.cpu() - want.sum(axes)).abs() <= bound).all()
