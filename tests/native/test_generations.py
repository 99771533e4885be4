"""Which kernels and grids each generation of GPU gets, with its limits on the stand-in driver."""

from unittest import mock

import pytest
import torch
from harness.processes import isolated

import stylegan_ops
from standin import StandIn, tensors_on
from stylegan_ops.native import build_info, images, tensor_cores
from stylegan_ops.native.devices import Kernels
from stylegan_ops.ops import torch_internals

MULTIPROCESSORS = 40  # of every stand-in GPU
# The blocks of tiles, and of the upsampling kernel, that fit on one of them in float16.
RESIDENT = {75: (2, 1), 80: (2, 2), 86: (1, 1), 89: (1, 1), 90: (1, 2), 100: (2, 2), 120: (1, 1)}

needs_all = pytest.mark.skipif(
    build_info.read()["tag"] != "universal", reason="needs the universal wheel"
)


def last_launch(driver, device, dtype, channels, side, **options):
    x, weight = (
        torch.zeros(1, channels, side, side, dtype=dtype),
        torch.zeros(channels, channels, 3, 3),
    )
    with tensors_on(device):
        stylegan_ops.modulated_conv2d(x, weight, torch.zeros(1, channels), padding=1, **options)
    return driver.events("launch")[-1]


@needs_all
@isolated
def test_a_grid_has_as_many_blocks_as_run_at_once(driver_path):
    driver = StandIn(driver_path, list(RESIDENT))
    for device, (sm, resident) in enumerate(RESIDENT.items()):
        tiles = last_launch(driver, device, torch.float16, 8, 256)
        upsampling = last_launch(driver, device, torch.float16, 8, 208, up=2, f=torch.ones(4, 4))
        way = "warpgroups" if sm == 90 else "tiles"
        assert tiles["kernel"] == f"modulated_{way}_aligned_32_f16"
        assert tiles["grid"][0] == MULTIPROCESSORS * resident[0], device
        assert upsampling["kernel"] == "modulated_upsampling_f16"
        assert 0.85 < upsampling["grid"][0] / (MULTIPROCESSORS * resident[1]) <= 1, device


@needs_all
@isolated
def test_each_generation_takes_the_ways_that_its_tensor_cores_suit(driver_path):
    ways = {
        (61, torch.float16, 8): "pass_planar",
        (70, torch.float16, 8): "pass_to_planes",
        (75, torch.float16, 8): "tiles",
        (75, torch.float32, 8): "pass_planar",
        (80, torch.float32, 64): "tiles",
        (86, torch.float32, 32): "tiles",
        (86, torch.float32, 64): "pass_to_planes",  # TF32 is no faster than float32 there
        (120, torch.float32, 64): "pass_to_planes",
    }
    driver = StandIn(driver_path, [sm for sm, _, _ in ways])
    with mock.patch.object(torch_internals, "convolves_in_tf32", lambda x: True):
        for device, ((_, dtype, channels), way) in enumerate(ways.items()):
            launch = last_launch(driver, device, dtype, channels, 16, act="lrelu")
            assert launch["kernel"].startswith("modulated_" + way), (device, launch)


@pytest.mark.parametrize(
    "name, has_them",
    [
        ("Tesla T4", True),
        ("NVIDIA GeForce RTX 2060", True),
        ("NVIDIA TITAN RTX", True),
        ("Quadro RTX 4000", True),
        ("NVIDIA GeForce GTX 1660 Ti", False),
        ("NVIDIA GeForce MX450", False),
        ("Quadro T2000 with Max-Q Design", False),
        ("NVIDIA T400 4GB", False),
    ],
)
def test_some_turing_cards_have_no_tensor_cores(name, has_them):
    kernels = Kernels("modulated_conv2d", 0, 1, {"sm": 75}, images.Gpu(name, 75, (12, 0)))
    assert tensor_cores.serve_libraries(kernels, torch.float16) == has_them
    assert tensor_cores.serve_our_kernels(kernels, torch.float16) == has_them
