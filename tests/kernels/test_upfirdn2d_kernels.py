"""Each GPU kernel of upfirdn2d, on shapes that span several of its tiles.

The last launch of a check is the second derivative, which has the forward call's parameters.
"""

import pytest
import torch
from harness import judge

from stylegan_ops.ops import filters

NARROW = ["float16", "bfloat16", "float32"]
FACTORS = {"blur": {}, "up": {"up": 2}, "down": {"down": 2}}


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize("factors", FACTORS)
@pytest.mark.parametrize("padding", [[2, 1, 2, 1], [1, 1, 3, -2], [-3, 9, -4, 12]])
@pytest.mark.parametrize(
    ("access", "layout", "shape"),
    [
        ("rows", "contiguous", (2, 3, 45, 37)),
        ("rows", "contiguous", (1, 2, 150, 416)),  # enough threads for several batches each
        ("rows", "contiguous", (1, 2, 5, 2401)),  # too wide to be staged
        ("interleaved", "channels_last", (2, 8, 41, 19)),
        ("strided", "channels_last", (2, 3, 23, 14)),
        ("strided", "sliced", (1, 2, 9, 11)),
    ],
)
def test_window(gpu, dtype, factors, padding, access, layout, shape):
    f = (4,) if padding[0] == 1 else (4, 4)
    options = dict(FACTORS[factors], padding=padding, gain=1.5, flip_filter=padding[0] < 0)
    judge.check(judge.case("upfirdn2d", dtype, layout, x=shape, f=f, **options), gpu.device)
    if access == "rows" and dtype == "float32":
        access = "planar"
    elif access == "rows":
        width = shape[3] * options.get("up", 1) + padding[0] + padding[1] - 3
        access = "staged" if factors != "down" and width % 16 and width < 2304 else "packed"
    gpu.assert_last_kernel(f"upfirdn2d_{access}_{factors}")


@pytest.mark.parametrize("dtype", NARROW)
@pytest.mark.parametrize("factors", ["up", "down"])
@pytest.mark.parametrize(
    ("padding", "layout"), [([6, 5, 6, 5], "contiguous"), ([-1, 8, 7, 0], "channels_last")]
)
def test_separable(gpu, dtype, factors, padding, layout):
    options = dict(FACTORS[factors], padding=padding, gain=-2)
    case = judge.case("upfirdn2d", dtype, layout, x=(1, 2, 43, 139), f=(12,), **options)
    judge.check(case, gpu.device)
    gpu.assert_last_kernel(f"upfirdn2d_separable_{factors}")


@pytest.mark.parametrize("dtype", [*NARROW, "float64"])
@pytest.mark.parametrize("layout", ["contiguous", "channels_last"])
@pytest.mark.parametrize("f", [(3, 5), (5,), (17,)])  # the last takes two passes
def test_general(gpu, dtype, layout, f):
    options = {"up": [3, 1], "down": [2, 3], "padding": [4, -1, 7, 2]}
    judge.check(
        judge.case("upfirdn2d", dtype, layout, x=(2, 3, 14, 11), f=f, **options), gpu.device
    )
    gpu.assert_last_kernel("upfirdn2d_general")


@pytest.mark.parametrize(
    "dtype, shape, padding, kernel",
    [
        (torch.float32, (2, 3, 44, 38), 0, "planar_up_and_add"),
        (torch.float32, (1, 2, 9, 15), [1, 0, 3, -1], "planar_up_and_add"),
        (torch.float64, (1, 2, 9, 15), 0, "general"),
    ],
)
def test_a_branch_has_the_derivatives_of_an_image_that_is_read_twice(
    gpu, dtype, shape, padding, kernel
):
    def derivatives(branch):
        torch.manual_seed(0)
        x, f = torch.randn(shape).to(gpu.device, dtype), torch.rand(4, 4).to(gpu.device) / 8
        trunk, shrunk = branch(x.requires_grad_(), f, 2, padding)
        (dx,) = torch.autograd.grad(trunk.sin().sum() + shrunk.cos().sum(), x, create_graph=True)
        return trunk, shrunk, dx, torch.autograd.grad(dx.square().sum(), x)[0]

    want = derivatives(lambda x, *more: (x, filters.downsample2d(x, *more, impl="ref")))
    for found, right in zip(derivatives(filters.downsample2d_on_branch), want):
        assert torch.allclose(found, right, atol=1e-5)
    gpu.assert_kernels(f"upfirdn2d_{kernel}")
