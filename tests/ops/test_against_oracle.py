"""Values and two orders of derivatives, element by element."""

import fuzz
import pytest
import torch
from harness import draw, judge, memory, oracle
from hypothesis import given, settings
from hypothesis import strategies as st


@pytest.mark.parametrize("dtype", draw.DTYPES)
@pytest.mark.parametrize("op", draw.OPERATORS)
@given(rng=st.randoms(use_true_random=False))
def test_any_arguments(op, dtype, device, rng):
    skip_without_convolution(op, dtype, device)
    judge.check(draw.draw(rng, op, dtype), device)


def skip_without_convolution(op, dtype, device):
    if op == "conv2d_resample":
        x = torch.ones(1, 1, 2, 2, dtype=getattr(torch, dtype), device=device, requires_grad=True)
        try:
            torch.conv2d(x, x).backward()
            torch.conv_transpose2d(x, x)
        except RuntimeError:
            pytest.skip(f"this torch has no {dtype} convolution on {device}")


@pytest.mark.parametrize("dtype", draw.DTYPES)
@pytest.mark.parametrize("op", draw.KERNELS)
@settings(max_examples=15)
@given(rng=st.randoms(use_true_random=False))
def test_the_plain_pytorch_path(op, dtype, device, rng):
    judge.check(draw.draw(rng, op, dtype, impl="ref"), device)


@pytest.mark.parametrize("dtype", draw.DTYPES)
@pytest.mark.parametrize("act", oracle.ACTIVATIONS)
def test_each_activation(act, dtype, device):
    for layout in ("contiguous", "channels_last"):
        for options in ({}, {"gain": -0.7, "alpha": -0.3, "clamp": 0.5}):
            shapes = {"x": (2, 8, 9, 16), "b": (8,)}
            judge.check(judge.case("bias_act", dtype, layout, act=act, **shapes, **options), device)


NETWORK_CALLS = {
    "bias": ("bias_act", {"b": (8,), "act": "lrelu", "clamp": 256}),
    "to_rgb": ("bias_act", {"b": (8,), "clamp": 1}),
    "blur": ("upfirdn2d", {"f": (4, 4), "padding": 1, "gain": 4}),
    "up_4x4": ("upsample2d", {"f": (4, 4)}),
    "down_4x4": ("downsample2d", {"f": (4, 4)}),
    "up_12": ("upsample2d", {"f": (12,)}),
    "down_12": ("downsample2d", {"f": (12,), "padding": -3, "flip_filter": True}),
}
for name, fd in [("separable", (12,)), ("radial", (12, 12))]:
    for up, padding in [(2, [9, 8, 9, 8]), (4, [-6, -9, -6, -9])]:
        NETWORK_CALLS[f"{name}_up_{up}"] = (
            "filtered_lrelu",
            {
                "fu": (6 * up,),
                "fd": fd,
                "b": (8,),
                "up": up,
                "down": 2,
                "padding": padding,
                "clamp": 1,
            },
        )


@pytest.mark.parametrize("dtype", draw.DTYPES)
@pytest.mark.parametrize("name", NETWORK_CALLS)
def test_the_networks_calls(name, dtype, device):
    op, arguments = NETWORK_CALLS[name]
    for layout, size in [
        ("contiguous", (22, 72)),
        ("contiguous", (67, 21)),
        ("channels_last", (19, 37)),
    ]:
        judge.check(judge.case(op, dtype, layout, x=(1, 8, *size), **arguments), device)


@pytest.mark.parametrize("layout", memory.LAYOUTS)
@pytest.mark.parametrize("name", ["bias", "blur", "up_12", "radial_up_2"])
def test_any_layout_of_every_tensor_and_incoming_gradient(name, layout, device):
    op, arguments = NETWORK_CALLS[name]
    for dtype in ("float32", "float16"):
        judge.check(judge.case(op, dtype, layout, x=(2, 8, 12, 16), **arguments), device)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@given(rng=st.randoms(use_true_random=False))
def test_channels_last_with_pixels_of_many_vectors(dtype, device, rng):
    """The CPU has a kernel for these alone, and few of the fuzzer's cases reach it."""
    x = rng.randint(1, 2), rng.choice([64, 65, 131]), rng.randint(1, 9), rng.randint(1, 9)
    f = rng.randint(1, 5), rng.randint(1, 5)
    up, down = ([rng.randint(1, 3), rng.randint(1, 3)] for _ in range(2))
    before = rng.randint(-3, 7), rng.randint(-3, 7)
    padding = []
    for side, factor, taps, pad in zip(x[:1:-1], up, f[::-1], before):
        padding += [pad, max(rng.randint(-3, 7), taps - side * factor - pad)]
    options = {"up": up, "down": down, "padding": padding, "flip_filter": rng.random() < 0.5}
    case = judge.case("upfirdn2d", dtype, "channels_last", x=x, f=f, gain=-1.5, **options)
    judge.check(case, device)


@pytest.mark.parametrize("first", range(0, 400, 25))
def test_the_fuzzers_first_cases(first, device):
    for number in range(first, first + 25):
        case = fuzz.numbered(number)
        print(number, case)
        judge.check(case, device)
