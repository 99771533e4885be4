"""Each GPU kernel of upfirdn2d, on shapes that span several of its tiles.

The last launch of a check is the second derivative, which has the forward call's parameters.
"""

import pytest
from harness import judge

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
