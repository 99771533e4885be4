"""The CPU's own kernel for the 4x4 blur: its edges, its last block and its last rows."""

import pytest
import torch
from harness import judge
from harness.calls import noise
from hypothesis import given
from hypothesis import strategies as st

import stylegan_ops


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@given(rng=st.randoms(use_true_random=False))
def test_any_size_and_small_padding(dtype, rng):
    x = rng.randint(1, 2), rng.randint(1, 3), rng.randint(8, 15), rng.randint(19, 70)
    padding = [rng.randint(-2, 4) for _ in range(4)]
    options = {"padding": padding, "flip_filter": rng.random() < 0.5, "gain": -1.5}
    layout = rng.choice(["contiguous", "cropped", "offset"])
    judge.check(judge.case("upfirdn2d", dtype, layout, x=x, f=(4, 4), **options), "cpu")


def test_bands_of_any_height_give_the_same_bits():
    x, f = noise(1, 1, 1001, 803), noise(4, 4)
    before, results = torch.get_num_threads(), []
    try:
        for threads in 1, 2, 7:
            torch.set_num_threads(threads)
            results.append(stylegan_ops.upfirdn2d(x, f, padding=1))
    finally:
        torch.set_num_threads(before)
    assert all(torch.equal(y, results[0]) for y in results[1:])
