import numpy as np
import pytest
import torch
from harness import oracle
from harness.calls import close
from hypothesis import given, settings
from hypothesis import strategies as st

from stylegan_ops import setup_filter

taps = st.integers(1, 9)
rows = st.integers(1, 4).flatmap(
    lambda n: st.lists(st.lists(taps, min_size=n, max_size=n), min_size=1, max_size=9)
)


@settings(max_examples=100)
@given(
    f=st.one_of(taps, st.lists(taps, min_size=1, max_size=12), rows),
    convert=st.sampled_from([lambda f: f, np.array, torch.tensor]),
    normalize=st.booleans(),
    flip_filter=st.booleans(),
    gain=st.sampled_from([1, 4, 0.3]),
    separable=st.sampled_from([None, False, True]),
)
def test_any_filter(device, f, convert, normalize, flip_filter, gain, separable):
    separable = separable and np.ndim(f) < 2
    options = {
        "normalize": normalize,
        "flip_filter": flip_filter,
        "gain": gain,
        "separable": separable,
    }
    got = setup_filter(convert(f), device=torch.device(device), **options)
    assert (got.dtype, got.device.type) == (torch.float32, device)
    close(got, oracle.setup_filter(f, **options), 1e-6)


@pytest.mark.parametrize(
    "f, shape", [(None, (1, 1)), (2.0, (1, 1)), ([1] * 7, (7, 7)), ([1] * 8, (8,))]
)
def test_the_rank_is_the_one_in_checkpoints(f, shape):
    assert setup_filter(f).shape == shape


def test_the_networks_blur():
    assert (setup_filter([1, 3, 3, 1]) * 64).tolist() == np.outer(*[[1, 3, 3, 1]] * 2).tolist()


def test_the_argument_is_left_alone():
    f = torch.ones(8)
    setup_filter(f, gain=4)
    assert f.tolist() == [1] * 8


@pytest.mark.parametrize(
    "f, options, name",
    [
        ([], {}, "f"),
        (torch.ones(2, 2, 2), {}, "f"),
        ([[1, 2], [3, 4]], {"separable": True}, "separable"),
        ([1, -1], {}, "normalize"),
        ([1] * 8, {"gain": -1}, "gain"),
    ],
)
def test_bad_arguments(f, options, name):
    with pytest.raises(ValueError, match=rf"\b{name}\b"):
        setup_filter(f, **options)
