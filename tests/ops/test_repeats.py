"""A call like an earlier one skips the checks and reuses its plan. Nothing may go stale."""

import weakref
from unittest import mock

import numpy
import pytest
import torch
from harness import oracle
from harness.calls import KERNELS, OPERATORS, Layer, close, gradients, layer_and_input, noise

import stylegan_ops
from stylegan_ops.native import fields
from stylegan_ops.ops import arguments, plans


@pytest.fixture(autouse=True)
def no_plans():
    plans.forget()


@pytest.mark.parametrize("op", OPERATORS[:-1])
def test_a_repeat_is_neither_checked_nor_packed_again(op, device):
    gradients(*layer_and_input(op, device))
    layer, x = Layer(op, seed=2).to(device), noise(2, 3, 7, 9, device=device, seed=2)
    with mock.patch.object(fields.Layout, "pack") as pack:
        with mock.patch.object(arguments, "real") as check:
            got = gradients(layer, x)
    assert not pack.called and not check.called
    close(got, gradients(layer.exact, x))


def test_a_call_of_several_steps_is_checked_once_too(device):
    """A discriminator's skip connection: it shrinks x by one operator, and convolves by another."""
    f = stylegan_ops.setup_filter([1, 3, 3, 1]).to(device)

    def skip(seed, **options):
        x = noise(2, 3, 8, 8, device=device, seed=seed)
        weight = noise(5, 3, 1, 1, device=device, seed=seed)
        return stylegan_ops.modulated_conv2d(
            x, weight, None, demodulate=False, f=f, down=2, **options
        )

    skip(1)
    with mock.patch.object(arguments, "real") as check:
        got = skip(2)
    assert not check.called
    close(got, skip(2, impl="ref"))


@pytest.mark.parametrize("op", KERNELS)
def test_a_call_that_differs_in_one_thing_gets_its_own_answer(op, device):
    layer, x = layer_and_input(op, device, shape=(3, 3, 8, 8))
    for other in (
        x,
        x.transpose(2, 3),
        x.transpose(0, 1),
        x.double(),
        x[:2],
        x[..., :1].expand_as(x),
    ):
        for _ in range(2):
            close(layer(other), layer.exact(other))
    for name in layer.names:
        value = getattr(layer, name).detach()
        for changed in (value.double(), torch.stack([value, -value], -1)[..., 1], None):
            for _ in range(2):
                close(layer(x, **{name: changed}), layer.exact(x, **{name: changed}))
    with torch.no_grad():
        assert not layer(x.requires_grad_()).requires_grad
    assert layer(x).requires_grad


def test_a_list_or_a_tensor_changed_in_place(device):
    layer, x = layer_and_input("upfirdn2d", device)
    padding, gain = [1, 1], torch.tensor(1.0)
    for step in range(3):
        padding[0] += step
        layer.f.mul_(2)
        close(layer(x, padding=padding), layer.exact(x, padding=padding))
        close(layer(x, gain=gain.mul_(2)), layer.exact(x, gain=gain.item()))


def test_one_filter_in_both_places_and_then_two(device):
    x, one, other = (
        noise(*s, device=device, seed=n) for n, s in enumerate([(1, 2, 9, 9), [4], [4]])
    )
    for fu, fd in [(one, one), (other, other), (one, other), (other, one), (one, one)]:
        close(stylegan_ops.filtered_lrelu(x, fu, fd), oracle.filtered_lrelu(x, fu, fd))


def test_ever_new_calls_keep_no_tensor_and_a_bounded_number_of_plans():
    with mock.patch.object(plans, "MOST_PLANS", 5):
        for gain in range(2, 20):
            x = torch.ones(1)
            assert stylegan_ops.bias_act(x, gain=gain).item() == gain
            assert 0 < len(plans.PLANS) <= 5
    alive = weakref.ref(x)
    del x
    assert alive() is None


@pytest.mark.parametrize(
    "wrap", [lambda v: v, lambda v: [v, 0], numpy.asarray], ids=["scalar", "list", "array"]
)
def test_numpy_values_with_the_same_bytes(wrap):
    x = torch.ones(1, 1, 4, 4)
    for value, width in 2 * [(numpy.int8(-1), 2), (numpy.uint8(255), 514)]:
        assert stylegan_ops.upfirdn2d(x, None, padding=wrap(value)).shape[3] == width


def test_a_number_and_its_bits_as_another_type():
    x, one = torch.ones(1), numpy.float32(1.5)
    for gain in 2 * [one, one.view(numpy.int32)]:
        assert stylegan_ops.bias_act(x, gain=gain).item() == float(gain)
    with pytest.raises(TypeError, match="gain must be a number"):
        stylegan_ops.bias_act(x, gain=one.tobytes())


def test_minus_zero_does_not_depend_on_what_came_before():
    def reciprocals(gains):
        plans.forget()
        return [(1 / stylegan_ops.bias_act(torch.ones(1), gain=gain)).item() for gain in gains]

    assert reciprocals([0.0, -0.0]) == reciprocals([-0.0, 0.0])[::-1]


def test_the_number_of_threads_is_read_at_every_call():
    x = torch.ones(1)
    with mock.patch.object(torch, "get_num_threads", return_value=1) as count:
        for _ in range(3):
            stylegan_ops.bias_act(x, gain=2)
    assert count.call_count == 3
