"""Convolutions with a fast double backward, against torch's own."""

import pytest
import torch
from torch.nn import functional

import stylegan_ops
from stylegan_ops.compat import nvlabs, rosinality
from stylegan_ops.ops import convolution

CASES = [
    ("conv2d", (4, 4, 3, 3), {"padding": 1}),
    ("conv2d", (6, 2, 3, 2), {"stride": 2, "padding": [1, 0], "groups": 2}),
    ("conv2d", (2, 4, 2, 2), {"stride": (3,), "dilation": 2}),
    ("conv_transpose2d", (4, 3, 3, 3), {"stride": 2}),
    ("conv_transpose2d", (4, 1, 3, 2), {"stride": 2, "output_padding": (1, 0), "groups": 2}),
]


@pytest.fixture(autouse=True)
def cudnn_stand_in(monkeypatch):
    """Before torch 1.11 our derivatives serve cuDNN alone. Stand in for its one operator."""
    if convolution._convolution_backward is not None or torch.cuda.is_available():
        return
    schema = torch._C._jit_get_schemas_for_operator("aten::cudnn_convolution_backward_weight")[0]

    @torch.enable_grad()
    def operator(shape, dy, x, padding, stride, dilation, groups, *flags):
        assert 7 + len(flags) == len(schema.arguments)
        w = x.new_zeros(shape).requires_grad_()
        y = torch.conv2d(x.detach(), w, None, stride, padding, dilation, groups)
        return torch.autograd.grad(y, w, dy.detach())[0]

    monkeypatch.setattr(convolution, "_suits_cudnn", lambda x: True)
    monkeypatch.setattr(torch.ops.aten, "cudnn_convolution_backward_weight", operator)


@pytest.fixture
def weight_gradients(monkeypatch):
    """Grows by one for each weight gradient that is computed."""
    calls, compute = [], convolution.weight_gradient
    monkeypatch.setattr(convolution, "weight_gradient", lambda *a: calls.append(1) or compute(*a))
    return calls


def leaves(device, *shapes, dtype=torch.float64):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=dtype).to(device).requires_grad_() for shape in shapes]


def derivatives(y, inputs, orders):
    results = [y]
    for _ in range(orders):
        loss = sum(result.sin().sum() for result in results[-len(inputs) :])
        results += torch.autograd.grad(loss, inputs, create_graph=True)
    return results


@pytest.mark.parametrize("name, shape, options", CASES)
def test_three_orders_of_derivatives(device, name, shape, options):
    outputs = shape[0] if name == "conv2d" else shape[1] * options.get("groups", 1)
    inputs = leaves(device, (2, 4, 6, 7), shape, (outputs,))
    y = getattr(convolution, name)(*inputs, **options)
    assert type(y.grad_fn).__name__ == "ConvolutionBackward"
    expected = derivatives(getattr(functional, name)(*inputs, **options), inputs, 1)
    assert all(map(torch.allclose, derivatives(y, inputs, 1), expected))

    # torch's own third derivative fails for some of these, so take differences along one line.
    def along(t):
        moved = [tensor + t * tensor.detach().cos() for tensor in inputs]
        results = derivatives(getattr(convolution, name)(*moved, **options) / 8, moved, 1)
        return sum(result.sin().sum() for result in results)

    (t,) = leaves(device, ())
    assert torch.autograd.gradcheck(along, t, nondet_tol=1e-9)
    assert torch.autograd.gradgradcheck(along, t, nondet_tol=1e-9)


@pytest.mark.parametrize(
    "convolve",
    [
        nvlabs.conv2d_gradfix.conv2d,
        rosinality.conv2d_gradfix.conv_transpose2d,
        stylegan_ops.conv2d_resample,
        lambda x, w: stylegan_ops.conv2d_resample(x, w, up=2),
    ],
)
def test_r1_takes_the_ordinary_weight_gradient(device, convolve, weight_gradients):
    x, w = leaves(device, (1, 2, 5, 5), (2, 2, 3, 3))
    with nvlabs.conv2d_gradfix.no_weight_gradients():
        (dx,) = torch.autograd.grad(convolve(x, w).sum(), x, create_graph=True)
    assert not weight_gradients
    dx.square().sum().backward()
    assert len(weight_gradients) == 1 and w.grad.abs().sum() > 0


@pytest.mark.parametrize("gradfix", [nvlabs.conv2d_gradfix, rosinality.conv2d_gradfix])
def test_no_weight_gradients_skips_them(device, gradfix, weight_gradients):
    x, w = leaves(device, (1, 2, 5, 5), (2, 2, 3, 3))
    with gradfix.no_weight_gradients():
        assert convolution.weight_gradients_disabled()
        gradfix.conv2d(x, w).sum().backward()
    assert not weight_gradients and x.grad is not None
    assert not convolution.weight_gradients_disabled()


@pytest.mark.skipif(not convolution.CAN_ASK_AUTOGRAD, reason="needs torch 1.13")
def test_a_pass_gets_the_gradients_that_it_names_and_no_others(device, weight_gradients):
    x, w, styles = leaves(device, (1, 2, 5, 5), (2, 2, 3, 3), (2, 1, 1))
    torch.autograd.grad(convolution.conv2d(x, w).sum(), x)
    convolution.conv2d(x, w * 2).sum().backward(inputs=[x])
    assert not weight_gradients
    with nvlabs.conv2d_gradfix.no_weight_gradients():
        (ours,) = torch.autograd.grad(convolution.conv2d(x, w * styles).sum(), styles)
    assert torch.allclose(ours, torch.autograd.grad(torch.conv2d(x, w * styles).sum(), styles)[0])


def test_the_result_keeps_its_format_and_may_be_changed_in_place(device):
    x, w = leaves(device, (2, 4, 5, 5), (4, 4, 3, 3), dtype=torch.float32)
    images = x.contiguous(memory_format=torch.channels_last)
    results = [convolve(images, w).relu_() for convolve in (convolution.conv2d, torch.conv2d)]
    assert results[0].stride() == results[1].stride()
    assert torch.allclose(*(torch.autograd.grad(y.sum(), w)[0] for y in results), atol=1e-4)


@pytest.mark.skipif(not hasattr(torch, "get_autocast_dtype"), reason="needs torch 2.4")
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast(device, dtype):
    inputs = leaves(device, (2, 4, 5, 5), (4, 4, 3, 3), (4,), dtype=torch.float32)
    with torch.autocast(device, dtype):
        results = [convolve(*inputs) for convolve in (convolution.conv2d, torch.conv2d)]
    for ours, theirs in zip(*(derivatives(y, inputs, 2) for y in results)):
        assert ours.dtype == theirs.dtype
        assert (ours - theirs).abs().max() <= 0.05 * theirs.abs().max()


@pytest.mark.skipif(not hasattr(torch, "get_autocast_dtype"), reason="needs torch 2.4")
@pytest.mark.parametrize("name, shape, options", CASES)
@pytest.mark.parametrize("mode", ["enable_grad", "no_grad", "inference_mode"])
@pytest.mark.parametrize("requires_grad", [False, True])
def test_the_cpu_convolves_float16_in_float32(name, shape, options, mode, requires_grad):
    outputs = shape[0] if name == "conv2d" else shape[1] * options.get("groups", 1)
    x, w, b = leaves("cpu", (2, 4, 6, 7), shape, (outputs,), dtype=torch.float16)
    inputs = [t.requires_grad_(requires_grad) for t in (x, w, b)]
    with getattr(torch, mode)():
        with torch.profiler.profile(record_shapes=True) as profile:
            y = getattr(convolution, name)(*inputs, **options)
        theirs = getattr(functional, name)(*inputs, **options)
    events = profile.profiler.kineto_results.events()
    assert [e.dtypes()[0] for e in events if e.name() == "aten::convolution"] == ["float"]
    assert (y.stride(), y.requires_grad) == (theirs.stride(), theirs.requires_grad)
    exact = getattr(functional, name)(*(t.double() for t in inputs), **options)
    torch.testing.assert_close(y, exact.half(), rtol=1e-3, atol=1e-5)


@pytest.mark.skipif(not hasattr(torch, "get_autocast_dtype"), reason="needs torch 2.4")
@torch.no_grad()
def test_float16_on_the_cpu_keeps_torchs_formats_dtypes_and_errors():
    x, w = leaves("cpu", (2, 4, 5, 5), (4, 4, 3, 3), dtype=torch.float16)
    images = x.contiguous(memory_format=torch.channels_last)
    assert convolution.conv2d(images, w).stride() == torch.conv2d(images, w).stride()
    with torch.autocast("cpu", torch.bfloat16):
        assert convolution.conv2d(x, w).dtype == torch.bfloat16
    compiled = torch.compile(lambda x: convolution.conv2d(x, w), backend="eager", fullgraph=True)
    assert torch.equal(compiled(x), torch.conv2d(x, w))
    with pytest.raises(RuntimeError, match="Half"):
        convolution.conv2d(x, w.float())


@pytest.mark.skipif(not hasattr(torch, "func"), reason="needs torch 2")
def test_transforms_compilers_and_other_forms_of_call():
    x, w = leaves("cpu", (1, 2, 4, 4), (2, 2, 3, 3))

    def results(convolve):
        yield torch.func.hessian(lambda x: convolve(x, w).sin().sum())(x)
        jacobian = torch.autograd.functional.jacobian(
            lambda x: convolve(x, w).sin(), x, create_graph=True, vectorize=True
        )
        yield torch.autograd.grad(jacobian.square().sum(), w)[0]
        yield torch.compile(lambda x: convolve(x, w), backend="eager", fullgraph=True)(x)
        yield convolve(x, w, padding="same")
        yield convolve(x[0], w)
        yield convolve(x[:0], w).add_(1)

    assert all(map(torch.allclose, results(convolution.conv2d), results(torch.conv2d)))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_trace_holds_no_python():
    inputs = tuple(leaves("cpu", (1, 2, 4, 4), (2, 2, 3, 3)))
    graph = str(torch.jit.trace(lambda x, w: convolution.conv2d(x, w), inputs).graph)
    assert "aten::_convolution" in graph and "Python" not in graph
