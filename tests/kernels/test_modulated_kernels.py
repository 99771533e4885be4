"""Each GPU kernel of modulated_conv2d, on shapes that reach each of its branches."""

from unittest import mock

import pytest
import torch
from harness import judge

import stylegan_ops
from stylegan_ops.native import devices, tensor_cores
from stylegan_ops.ops import torch_internals
from stylegan_ops.ops.modulated_conv2d import apply, folding, library_convolvers, own_rules, rules
from stylegan_ops.ops.modulated_conv2d.spec import Operands, Options

NARROW = ["float16", "bfloat16"]
ON_TURING = pytest.mark.parametrize("gpu", ["turing"], indirect=True)
LAYER = {"act": "lrelu", "clamp": 2}


def check(gpu, dtype, x, outputs, kernel, wanted=None, tf32=False, plain=False, **options):
    weight = judge.Input((outputs, x[1], kernel, kernel), "float32", "contiguous")
    styles = {"styles": None, "demodulate": False} if plain else {"styles": x[:2]}
    case = judge.case("modulated_conv2d", dtype, x=x, weight=weight, **styles, **options)
    wanted = wanted or tuple(name for name in case.inputs if name not in ("f", "input_gain"))
    judge.check(case._replace(wanted=wanted, penalised=("x",), allows_tf32=tf32), gpu.device)


@pytest.fixture
def tf32(gpu, monkeypatch):
    if gpu.driver:
        monkeypatch.setattr(torch_internals, "convolves_in_tf32", lambda x: True)


@pytest.fixture
def no_tiles(monkeypatch):
    monkeypatch.setattr(rules, "TILES_FORWARD", 0)
    monkeypatch.setattr(rules, "TILES_BACKWARD", 0)
    monkeypatch.setattr(own_rules, "_UPSAMPLING_RATIO", 0)


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize("outputs, block", [(20, 32), (59, 64)])
def test_tiles_with_padding_one(gpu, dtype, outputs, block):
    noise = {"noise": (2, 1, 17, 40), "noise_gain": (1,), "b": (outputs,)}
    check(gpu, dtype, (2, 19, 17, 40), outputs, 3, padding=1, normalize="max", **noise, **LAYER)
    gpu.assert_kernels(f"modulated_tiles_aligned_{block}", "modulated_tiles_weight_gradient_al")


@pytest.mark.parametrize("dtype, padding", [("float16", 2), ("bfloat16", 0)])
@pytest.mark.parametrize("outputs, block", [(67, 32), (33, 64)])
def test_tiles_with_even_padding(gpu, dtype, padding, outputs, block):
    options = {"normalize": "rms", "input_gain": (), "flip_weight": padding == 2}
    check(gpu, dtype, (2, 35, 10, 36), outputs, 3, padding=padding, **options)
    gpu.assert_kernels(f"modulated_tiles_even_{block}", "modulated_tiles_weight_gradient_even")


def test_padded_rows_change_neither_a_result_nor_its_derivatives(gpu):
    def results(may_pad_rows):
        torch.manual_seed(0)
        x, weight, styles = (
            torch.randn(n).to(gpu.device) for n in [(2, 5, 2, 18), (7, 5, 3, 3), (2, 5)]
        )
        x = x.half().requires_grad_()
        y = apply(
            Operands(x, weight, styles.requires_grad_()),
            Options(padding=2, may_pad_rows=may_pad_rows),
        )
        (dx,) = torch.autograd.grad(y.sin().sum(), x, retain_graph=True)
        (ds,) = torch.autograd.grad(y.sin().sum(), styles, create_graph=True)
        return y, dx, ds, torch.autograd.grad(ds.sum(), x)[0]

    padded, dense = results(True), results(False)
    assert (padded[0].stride(2), dense[0].stride(2)) == (32, 20)
    assert all(map(torch.equal, padded, dense))


def test_tiles_with_one_weight_for_all_images(gpu):
    check(gpu, "float16", (3, 8, 9, 8), 8, 3, plain=True, padding=1, b=(8,), **LAYER)
    gpu.assert_kernels("modulated_tiles_aligned_32", "modulated_tiles_weight_gradient_aligned")


@pytest.mark.parametrize("outputs, block", [(20, 32), (59, 64)])
@pytest.mark.usefixtures("tf32")
def test_tiles_in_tf32(gpu, outputs, block):
    options = {"noise": (17, 36), "b": (outputs,), **LAYER}
    check(gpu, "float32", (2, 11, 17, 36), outputs, 3, tf32=True, padding=1, **options)
    gpu.assert_kernels(f"modulated_tiles_aligned_{block}_f32", "modulated_tiles_weight_gradient_al")


@pytest.mark.parametrize(
    "dtype, x, outputs, options",
    [
        (
            "float16",
            (2, 19, 5, 64),
            37,
            {"noise": (2, 1, 10, 128), "noise_gain": (), "b": (37,), **LAYER},
        ),
        ("float16", (3, 5, 6, 32), 9, {"flip_weight": False, "b": (9,), "f": (4,), "alpha": 1}),
        ("float32", (2, 27, 7, 28), 20, {"noise": (14, 56), "input_gain": (27,), **LAYER}),
        ("float16", (1, 3, 1, 8), 3, {"plain": True, "f": (4,)}),
    ],
)
@pytest.mark.usefixtures("tf32")
def test_upsampling(gpu, dtype, x, outputs, options):
    options = {"up": 2, "f": (4, 4), "padding": 1, "tf32": dtype == "float32", **options}
    check(gpu, dtype, x, outputs, 3, wanted=("x",), **options)
    gpu.assert_kernels("modulated_upsampling")


@pytest.mark.parametrize(
    "x, outputs, options",
    [
        (
            (9, 260, 4, 4),
            3,
            {"padding": 1, "noise": (9, 1, 4, 4), "noise_gain": (), "b": (3,), **LAYER},
        ),
        (
            (3, 9, 4, 2),
            5,
            {"padding": 1, "up": 2, "f": (4, 4), "flip_weight": False, "noise": (8, 4)},
        ),
        ((2, 5, 6, 8), 2, {"padding": [2, 0, 1, 3], "up": 2, "f": (3,), "b": (2,), "act": "relu"}),
        ((2, 5, 2, 2), 1, {"padding": [2, 1], "flip_weight": False, "input_gain": (2, 5)}),
        ((2, 5, 3, 4), 4, {"up": 2, "normalize": "rms", "weight_gain": 0.3}),
    ],
)
def test_small_images(gpu, x, outputs, options):
    check(gpu, "float32", x, outputs, 3, **options)
    gpu.assert_kernels("modulated_small")


@ON_TURING
def test_turing_has_the_float16_kernels(gpu):
    test_tiles_with_padding_one(gpu, "float16", 20, 32)
    test_tiles_with_even_padding(gpu, "float16", 2, 33, 64)
    test_upsampling(gpu, "float16", (2, 19, 5, 32), 9, {"noise": (10, 64), "b": (9,), **LAYER})


@ON_TURING
@pytest.mark.usefixtures("tf32")
def test_turing_takes_other_ways_for_other_dtypes(gpu):
    for dtype in ("bfloat16", "float32"):
        check(gpu, dtype, (2, 8, 8, 8), 8, 3, tf32=dtype == "float32", padding=1, b=(8,), **LAYER)
    gpu.assert_kernels("modulated_pass_planar_bf16", "modulated_pass_planar_f32")


@pytest.mark.parametrize("dtype", [*NARROW, "float32"])
@pytest.mark.parametrize("inputs, outputs, side", [(37, 3, 6), (9, 4, 50), (3, 21, 6), (1, 9, 50)])
def test_thin(gpu, dtype, inputs, outputs, side):
    options = {"demodulate": False, "b": (outputs,), "noise": (side, side), "weight_gain": 0.3}
    check(gpu, dtype, (2, inputs, side, side), outputs, 1, clamp=2, **options)
    gpu.assert_kernels("modulated_thin_to_few", "modulated_thin_from", "modulated_thin_weight")


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("epilogue", [{}, {"b": (21,), **LAYER}])
@pytest.mark.parametrize("inputs", [5, 13, 16, 27])
def test_matrices(gpu, plain, epilogue, inputs):
    check(gpu, "float16", (2, inputs, 8, 12), 21, 1, plain=plain, **epilogue)
    gpu.assert_kernels("modulated_pack", "modulated_output_gradients")


def test_matrices_image_by_image(gpu, monkeypatch):
    monkeypatch.setattr(library_convolvers, "_LARGE_IMAGE", 0)
    with mock.patch.object(torch, "mm", wraps=torch.mm) as multiply:
        check(gpu, "float16", (3, 13, 8, 12), 21, 1)
    assert multiply.called


def test_one_large_image_takes_no_more_memory_than_its_result(gpu, monkeypatch):
    monkeypatch.setattr(library_convolvers, "_LARGE_IMAGE", 0)
    check(gpu, "float16", (1, 13, 8, 12), 21, 1)
    x, weight = (torch.ones(n, device=gpu.device) for n in [(1, 13, 8, 12), (21, 13, 1, 1)])
    y = stylegan_ops.modulated_conv2d(x.half(), weight, x[:, :, 0, 0])
    assert y.untyped_storage().nbytes() == 2 * y.numel()


@pytest.mark.parametrize("dtype", [*NARROW, "float32"])
@pytest.mark.parametrize("resampling", [{}, {"up": 2, "f": (4, 4)}, {"down": 2, "f": (4, 4)}])
@pytest.mark.usefixtures("tf32", "no_tiles")
def test_shared_weights_in_channels_last(gpu, dtype, resampling):
    size = [n * resampling.get("up", 1) // resampling.get("down", 1) for n in (12, 20)]
    options = {"noise": (2, 1, *size), "noise_gain": (), "b": (37,), "input_gain": (2, 11)}
    x = (2, 11, 12, 20)
    check(
        gpu, dtype, x, 37, 3, tf32=dtype == "float32", padding=1, **resampling, **options, **LAYER
    )
    passes = [f"modulated_pass_to_{to}_gradient" for to in ("pixels", "planes")]
    gpu.assert_kernels("modulated_factors", "modulated_final_sums", *passes)
    gpu.assert_kernels("modulated_pass_blur" if "up" in resampling else "modulated_pass_to_planes")


@pytest.mark.parametrize("batch, plain", [(1, False), (2, True)])
@pytest.mark.usefixtures("no_tiles")
def test_shared_weights_without_scales(gpu, batch, plain):
    check(gpu, "float16", (batch, 5, 8, 8), 9, 3, plain=plain, padding=1, down=2, f=(4, 4))
    gpu.assert_kernels("modulated_pass_to_pixels", "modulated_pass_to_planes")


@pytest.mark.parametrize(
    "dtype, size, kernel",
    [("float32", (50, 90), "planar"), ("float16", (7, 9), "single"), ("float64", (6, 8), "single")],
)
@pytest.mark.parametrize("act", ["linear", "lrelu"])
def test_shared_weights_in_planes(gpu, dtype, size, kernel, act):
    check(gpu, dtype, (9, 2, *size), 3, 3, padding=1, noise=size, noise_gain=(), b=(3,), act=act)
    gpu.assert_kernels("modulated_pass_" + kernel)


def test_images_that_start_off_a_vector(gpu):
    x = judge.Input((2, 8, 9, 8), "float16", "offset")
    noise = judge.Input((9, 8), "float32", "offset")
    case = judge.case(
        "modulated_conv2d",
        "float16",
        x=x,
        weight=(8, 8, 3, 3),
        styles=(2, 8),
        noise=noise,
        padding=1,
    )
    judge.check(case._replace(gradient_layout="offset"), gpu.device)
    gpu.assert_kernels("modulated_tiles_aligned")


@pytest.mark.parametrize("flip_weight", [False, True])
@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("resampling", [{"up": 2}, {"down": 2}, {"up": 3}, {"down": 3}])
def test_small_float32_images_are_folded(gpu, resampling, batch, flip_weight):
    options = {"f": (4, 4), "padding": 1, "flip_weight": flip_weight, "b": (7,), **LAYER}
    with mock.patch.object(folding, "prepare", wraps=folding.prepare) as prepare:
        check(gpu, "float32", (batch, 5, 7, 10), 7, 3, **resampling, **options)
    kernels = devices.kernels_of("modulated_conv2d", 0)
    assert prepare.called == tensor_cores.serve_libraries(kernels, torch.float32)
