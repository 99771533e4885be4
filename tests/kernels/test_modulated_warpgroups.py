"""sm_90a's convolution: each of its kernels, on shapes that reach each of its branches."""

import pytest
import test_modulated_kernels as tiles
import torch
from test_modulated_kernels import LAYER, check, tf32  # noqa: F401

import stylegan_ops
from stylegan_ops.native import devices, tensor_cores
from stylegan_ops.ops.modulated_conv2d import own_convolvers, own_rules

pytestmark = [
    pytest.mark.parametrize(
        "gpu", ["hopper", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True
    ),
    pytest.mark.usefixtures("tf32", "warpgroups"),
]


@pytest.fixture
def warpgroups(gpu, monkeypatch):
    if not tensor_cores.serve_warpgroups(devices.kernels_of("modulated_conv2d", 0), torch.float16):
        pytest.skip("needs sm_90a's image")
    monkeypatch.setattr(own_rules, "_WARPGROUPS_PIXELS", 0)
    monkeypatch.setattr(own_rules, "_WARPGROUPS_COLUMNS", 1)


def use_block(monkeypatch, block):
    monkeypatch.setattr(own_convolvers.WarpgroupTiles, "_block", lambda *_: block)


@pytest.mark.parametrize("block", [32, 56, 64, 88, 104, 128])
def test_each_block_with_even_padding(gpu, monkeypatch, block):
    use_block(monkeypatch, block)
    check(gpu, "float16", (1, 18, 7, 12), block - 3, 3, wanted=("x",), padding=2)
    gpu.assert_kernels(f"modulated_warpgroups_even_{block}_f16")


@pytest.mark.parametrize("dtype, suffix", [("float16", "f16"), ("float32", "f32")])
@pytest.mark.parametrize("block", [32, 64, 128])
def test_each_block_with_padding_one(gpu, monkeypatch, block, dtype, suffix):
    use_block(monkeypatch, block)
    options = {"noise": (7, 8), "b": (block - 3,), "wanted": ("x",), **LAYER}
    check(gpu, dtype, (1, 11, 7, 8), block - 3, 3, tf32=dtype == "float32", padding=1, **options)
    gpu.assert_kernels(f"modulated_warpgroups_aligned_{block}_{suffix}")


@pytest.mark.parametrize("padding, height, width", [(0, 19, 70), (2, 15, 66), (2, 3, 2)])
def test_rows_and_planes_that_start_anywhere_in_a_vector(gpu, padding, height, width):
    options = {"normalize": "rms", "input_gain": (), "flip_weight": padding == 2, "b": (7,)}
    check(gpu, "float16", (2, 6, height, width), 7, 3, padding=padding, **options)
    gpu.assert_kernels("modulated_warpgroups")


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_layer_of_several_tiles_blocks_and_laps_of_the_ring(gpu, monkeypatch, dtype):
    use_block(monkeypatch, 32)
    options = {"noise": (2, 1, 17, 72), "noise_gain": (1,), "b": (35,), "wanted": ("x",), **LAYER}
    check(gpu, dtype, (2, 17, 17, 72), 35, 3, tf32=dtype == "float32", padding=1, **options)
    gpu.assert_kernels("modulated_warpgroups_aligned_32")


@pytest.mark.parametrize(
    "x, outputs, plain", [((2, 60, 5, 72), 40, False), ((1, 66, 41, 8), 128, True)]
)
def test_the_weight_gradient_over_strips_blocks_and_laps(gpu, monkeypatch, x, outputs, plain):
    monkeypatch.setattr(own_rules, "_PIXELS_PER_RATIO", 1)
    check(gpu, "float16", x, outputs, 3, wanted=("x", "weight"), plain=plain, padding=1)
    gpu.assert_kernels("modulated_warpgroups_weight_gradient_f16")


@pytest.mark.parametrize(
    "x, outputs, options",
    [
        ((2, 35, 3, 136), 9, {"f": (4,), "noise": (2, 1, 6, 272), "noise_gain": (), "b": (9,)}),
        ((1, 70, 30, 8), 35, {"f": (4,), "flip_weight": False, "noise": (60, 16), **LAYER}),
        ((1, 35, 3, 8), 5, {"f": (4, 4)}),  # It is not separable, and so left to the other kernel.
    ],
)
def test_upsampling_over_strips_blocks_and_parts(gpu, x, outputs, options):
    check(gpu, "float16", x, outputs, 3, wanted=("x",), up=2, padding=1, **options)
    gpu.assert_kernels("modulated_warpgroups_upsampling_f16")


def test_an_image_that_ends_within_a_vector_is_left_to_the_other_tiles(gpu):
    check(gpu, "float16", (1, 3, 3, 6), 3, 3, padding=2)
    gpu.assert_kernels("modulated_tiles_even")


def test_padded_rows(gpu):
    tiles.test_padded_rows_change_neither_a_result_nor_its_derivatives(gpu)
    gpu.assert_kernels("modulated_warpgroups_even")


@pytest.mark.parametrize("dtype, padding", [(torch.float16, 2), (torch.float32, 1)])
@pytest.mark.parametrize("value", [float("inf"), float("nan")])
def test_what_is_not_finite_stays_as_it_is_and_where_it_is(gpu, dtype, padding, value):
    x, weight = torch.ones(1, 2, 6, 12), torch.ones(3, 2, 3, 3)
    x[0, 0, 2, -1] = x[0, 1, 5, 4] = value
    given = x.to(gpu.device, dtype), weight.to(gpu.device), None
    y = stylegan_ops.modulated_conv2d(*given, demodulate=False, padding=padding)
    want = torch.conv2d(x.double(), weight.double(), padding=padding)
    torch.testing.assert_close(y.cpu().double(), want, equal_nan=True)
    gpu.assert_kernels("modulated_warpgroups")
