"""Each GPU kernel of filtered_lrelu, on shapes that span several of its tiles."""

import functools

import pytest
import torch
from harness import calls, judge, oracle

import stylegan_ops

HALVES = ["float16", "bfloat16"]

# The name of the forward kernel, that of its gradient, up, and the down filter's shape.
SHAPES = [
    ("up2_down2", "up2_down2", 2, (12,)),
    ("up4_down2", "up2_down4", 4, (12,)),
    ("up2_down2full", "up2full_down2", 2, (12, 12)),
    ("up4_down2full", "up2full_down4", 4, (12, 12)),
]
PADDINGS = [[9, 8, 9, 8], [-6, -9, -6, -9], [11, 10, 0, 3], [4, 5, 15, 7]]  # every phase


def tuned_case(dtype, up, fd, padding, layout="contiguous", **options):
    shape = (1, 2, 152 // up, 232 // up)
    filters = {"fu": (6 * up,), "fd": fd, "b": (2,)}
    options = {"up": up, "down": 2, "padding": padding, "clamp": 0.5, **options}
    return judge.case("filtered_lrelu", dtype, layout, x=shape, **filters, **options)


def lowpass(*shape):
    axis = torch.linspace(-1, 1.1, shape[0], dtype=torch.float64)
    radius = axis.abs() if len(shape) == 1 else (axis[:, None] ** 2 + axis**2).sqrt()
    f = torch.cos(4 * radius) * torch.exp(-4 * radius**2) + 0.8 * torch.exp(-6 * radius**2)
    return (f / f.sum()).float()


class Layer:
    """A StyleGAN3-like call, with its value and gradient by any function."""

    def __init__(self, device, dtype, up, fd, scale=1.0, padding=PADDINGS[0], clamp=256):
        self.device = device
        self.x = (calls.noise(1, 3, 144 // up, 120 // up).clamp(-3, 3) * scale).to(dtype)
        self.operands = {"fu": lowpass(6 * up), "fd": lowpass(*fd), "b": self.x[0, :, 0, 0] / 2}
        self.options = {"up": up, "down": 2, "padding": padding, "clamp": clamp}

    def value(self, x=None, **options):
        operands = {name: t.to(self.device) for name, t in self.operands.items()}
        x = (self.x if x is None else x).to(self.device)
        return stylegan_ops.filtered_lrelu(x, **operands, **self.options, **options).cpu()

    def exact(self, x=None):
        operands = {name: t.double() for name, t in self.operands.items()}
        x = self.x if x is None else x
        return oracle.filtered_lrelu(x.double(), **operands, **self.options)


def error(got, want):
    return float((got.double() - want).norm() / want.norm())


@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize(("name", "_", "up", "fd"), SHAPES)
def test_streaming(gpu, name, _, up, fd, padding):
    judge.check(tuned_case("float32", up, fd, padding, flip_filter=padding[0] < 0), gpu.device)
    gpu.assert_last_kernel(f"filtered_lrelu_streaming_{name}")


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize(("name", "_", "up", "fd"), SHAPES)
def test_streaming_serves_what_tensor_cores_do_not(gpu, dtype, name, _, up, fd):
    case = tuned_case(dtype, up, fd, [8, 7, 2, 2], "channels_last", gain=-0.7, slope=1.5)
    judge.check(case, gpu.device)
    gpu.assert_last_kernel(f"filtered_lrelu_streaming_{name}")


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("padding", PADDINGS)
@pytest.mark.parametrize(("name", "gradient_name", "up", "fd"), SHAPES)
def test_matrix(gpu, dtype, name, gradient_name, up, fd, padding):
    layer = Layer(gpu.device, getattr(torch, dtype), up, fd, padding=padding, clamp=1.5)
    eps = torch.finfo(layer.x.dtype).eps
    x, exact_x = layer.x.clone().requires_grad_(), layer.x.double().requires_grad_()
    want = layer.exact(exact_x)
    dy = calls.noise(*want.shape, dtype=x.dtype, seed=1)

    plain = layer.value()
    gpu.assert_last_kernel(f"filtered_lrelu_matrix_{name}_")
    y = layer.value(x)
    gpu.assert_last_kernel(f"filtered_lrelu_matrix_write_{name}_")
    (dx,) = torch.autograd.grad(y, x, dy)
    gpu.assert_last_kernel(f"filtered_lrelu_matrix_read_{gradient_name}_")

    assert (plain.double() - want).abs().max() < 4 * eps
    assert (y.double() - want).abs().max() < 4 * eps
    # Rounding moves a few samples across a kink, which costs the gradient half of its digits.
    assert error(dx, torch.autograd.grad(want, exact_x, dy.double())[0]) < eps**0.5


@pytest.mark.parametrize("gpu", ["turing"], indirect=True)
def test_turing_has_the_float16_matrix_kernels(gpu):
    for shape, padding in zip(SHAPES, PADDINGS):
        test_matrix(gpu, "float16", *shape, padding)
    test_intermediates_that_overflow_float16_do_not_show(gpu, *SHAPES[2])
    Layer(gpu.device, torch.bfloat16, 2, (12,)).value()
    gpu.assert_last_kernel("filtered_lrelu_streaming")


@pytest.mark.parametrize(("_", "__", "up", "fd"), SHAPES)
def test_matrix_and_streaming_kernels_read_each_others_records(gpu, _, __, up, fd):
    judge.check(tuned_case("float16", up, fd, PADDINGS[2], flip_filter=True), gpu.device)


@pytest.mark.parametrize(("_", "__", "up", "fd"), SHAPES)
def test_intermediates_that_overflow_float16_do_not_show(gpu, _, __, up, fd):
    layer = Layer(gpu.device, torch.float16, up, fd, scale=21000)
    assert (layer.x + layer.operands["b"][:, None, None]).isinf().any()
    assert error(layer.value(), layer.exact()) < 0.02  # the clamp makes it nearly a step function


@pytest.mark.parametrize(("name", "_", "up", "fd"), SHAPES)
def test_a_block_that_takes_many_tiles_keeps_them_apart(gpu, name, _, up, fd):
    """Each plane is one tile with a bias of its own, and every seventh overflows and is redone."""
    is_real = gpu.device == "cuda"
    multiprocessors = torch.cuda.get_device_properties(0).multi_processor_count if is_real else 1
    planes = 100 * multiprocessors + 1
    x = calls.noise(1, planes, 32 // up, 32 // up).clamp(-3, 3)
    x[:, ::7] *= 21000
    x = x.half().to(gpu.device)
    b = x[0, :, 0, 0].contiguous()
    filters = lowpass(6 * up).to(gpu.device), lowpass(*fd).to(gpu.device)

    def run(x, b):
        return stylegan_ops.filtered_lrelu(x, *filters, b, up, 2, PADDINGS[0], clamp=256)

    whole = run(x, b)
    gpu.assert_last_kernel(f"filtered_lrelu_matrix_{name}_")
    few = 30 * multiprocessors  # which get a block each
    parts = [run(*part) for part in zip(x.split(few, 1), b.split(few))]
    assert (x + b[:, None, None]).isinf().any()
    assert torch.equal(whole, torch.cat(parts, 1))


@pytest.mark.parametrize("bad", [float("nan"), float("inf")])
@pytest.mark.parametrize(("_", "__", "up", "fd"), SHAPES)
def test_a_nan_stays_near_its_place(gpu, _, __, up, fd, bad):
    layer = Layer(gpu.device, torch.float16, up, fd, clamp=None)
    x = layer.x.clone()
    x[0, 1, 60 // up, 40 // up] = bad
    places = torch.nonzero(~layer.value(x).isfinite())
    assert set(places[:, 1].tolist()) == {1}
    assert (places[:, 2:] - torch.tensor([30, 20])).abs().max() <= 48


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
@pytest.mark.parametrize(("_", "__", "up", "fd"), SHAPES[::3])
def test_on_the_cpu_a_nan_passes_the_clamp_as_in_plain_pytorch(dtype, _, __, up, fd):
    layer = Layer("cpu", dtype, up, fd, clamp=0.5)
    layer.x[0, 1, 7, 9] = float("nan")
    fu, x = layer.operands["fu"], layer.x
    resample = functools.partial(stylegan_ops.upfirdn2d, x, lowpass(4, 4), padding=2)
    for call in (
        layer.value,
        resample,
        functools.partial(resample, up=2),
        functools.partial(stylegan_ops.upfirdn2d, x, fu, down=2),
    ):
        assert call().isnan().any()
        assert torch.equal(call().isnan(), call(impl="ref").isnan())


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize(("_", "__", "up", "fd"), SHAPES)
def test_rounded_taps_keep_the_brightness(gpu, dtype, _, __, up, fd):
    """An error of the same sign in every layer would add up over a network."""
    layer = Layer(gpu.device, getattr(torch, dtype), up, fd)
    x = layer.x + 8
    for y in layer.value(x), layer.value(x.clone().requires_grad_()):
        drift = y.double().mean() / layer.exact(x).mean() - 1
        assert abs(drift) < torch.finfo(x.dtype).eps / 50


@pytest.mark.parametrize("scale", [1e-5, 1, 300])
@pytest.mark.parametrize(("_", "__", "up", "fd"), SHAPES)
def test_the_error_is_little_more_than_that_of_rounding_the_result(gpu, _, __, up, fd, scale):
    layer = Layer(gpu.device, torch.float16, up, fd, scale=scale)
    want = layer.exact()
    assert error(layer.value(), want) < 2.5 * error(want.half(), want)


@pytest.mark.usefixtures("precise")
def test_the_precise_switch_rounds_only_the_result(gpu):
    layer = Layer(gpu.device, torch.float16, 2, (12,))
    want = layer.exact()
    assert error(layer.value(), want) < 1.01 * error(want.half(), want)
    gpu.assert_last_kernel("filtered_lrelu_streaming")


@pytest.mark.parametrize("dtype", [*HALVES, "float32"])
@pytest.mark.parametrize("padding", [0, [3, -2, -1, 5]])
def test_pointwise(gpu, dtype, padding):
    options = {"b": (3,), "fu": (1, 1), "padding": padding, "clamp": 1}
    judge.check(judge.case("filtered_lrelu", dtype, x=(2, 3, 37, 45), **options), gpu.device)
    gpu.assert_last_kernel("filtered_lrelu_pointwise")


@pytest.mark.parametrize("dtype", [*HALVES, "float32", "float64"])
@pytest.mark.parametrize(
    "options",
    [
        {"fu": (5,), "fd": (3, 7), "up": 3, "down": 2, "padding": [4, 1, -2, 3]},
        {"fu": (2, 3), "fd": (8,), "up": 2, "down": 1, "padding": 2, "flip_filter": True},
        {"fd": (2, 2), "up": 4, "down": 3},  # some samples are skipped
    ],
)
def test_general(gpu, dtype, options):
    case = judge.case("filtered_lrelu", dtype, x=(1, 2, 27, 31), b=(2,), clamp=0.8, **options)
    judge.check(case, gpu.device)
    gpu.assert_last_kernel("filtered_lrelu_general")


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_filters_beyond_shared_memory_take_separate_passes(gpu, dtype):
    options = {"b": (2,), "fu": (90,), "fd": (85,), "up": 2, "padding": 85, "clamp": 0.1}
    judge.check(judge.case("filtered_lrelu", dtype, x=(1, 2, 9, 8), **options), gpu.device)
    gpu.assert_last_kernel("upfirdn2d_general")
