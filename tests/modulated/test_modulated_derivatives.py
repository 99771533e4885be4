"""Derivatives against finite differences, autograd's rules, and the work that is left out."""

import pytest
import torch
from harness.calls import close, gradients, noise
from modulated_kit import Layer
from torch.autograd import gradcheck, gradgradcheck

from stylegan_ops.compat.nvlabs import conv2d_gradfix


def test_finite_differences(layer, x):
    leaves = layer.double().tensors(x.double())

    def function(*values):
        return layer(**dict(zip(leaves, values)))

    for check in gradcheck, gradgradcheck:
        assert check(function, list(leaves.values()), fast_mode=True, nondet_tol=1e-12)


def test_third_derivatives(layer, x):
    def third(function):
        leaves = layer.tensors(x.double())
        results = [function(**leaves)]
        for _ in range(3):
            loss = sum(result.sin().mean().cpu() for result in results)
            results = torch.autograd.grad(loss, list(leaves.values()), create_graph=True)
        return results

    layer.double()
    close(third(layer), third(layer.exact), 1e-9)


@pytest.mark.parametrize("kind", ["up", "down"])
def test_a_filter_that_requires_grad_gets_its_gradient(kind, x):
    layer = Layer(kind).to(x.device)
    f = layer.f.requires_grad_()
    close(gradients(layer, x, f), gradients(layer.exact, x, f))


def test_each_tensor_alone_may_require_grad(layer, x):
    leaves = layer.tensors(x)
    for name, leaf in leaves.items():
        given = {**{other: t.detach() for other, t in leaves.items()}, name: leaf}
        close(*[torch.autograd.grad(f(**given).pow(2).sum(), leaf) for f in (layer, layer.exact)])


def convolutions_in(action):
    """How many convolutions of any kind `action` computes, on the CPU."""
    with torch.profiler.profile(record_shapes=True) as profile:
        action()
    count = 0
    for event in profile.events():
        if event.name == "aten::convolution_backward":
            count += sum(event.concrete_inputs[-1][:2])  # which of dx and dw it is asked for
        elif event.name == "aten::convolution":
            count += 1
    return count


@pytest.mark.parametrize("others_require_grad", [False, True])
@pytest.mark.parametrize(
    "wanted, convolutions",
    [("b noise noise_gain", 0), ("x", 1), ("weight", 1), ("x styles", 1), ("x weight styles", 2)],
)
def test_only_the_gradients_asked_for_are_computed(wanted, convolutions, others_require_grad):
    layer = Layer("stylegan2")
    leaves = layer.tensors(noise(2, 16, 6, 8))
    for name, leaf in leaves.items():
        leaf.requires_grad_(others_require_grad or name in wanted.split())
    loss, sources = layer(**leaves).sum(), [leaves[name] for name in wanted.split()]
    assert convolutions_in(lambda: torch.autograd.grad(loss, sources)) == convolutions


def test_a_path_length_penalty_under_no_weight_gradients(layer, x):
    def penalty_gradients(function):
        leaves = layer.tensors(x)
        loss = function(**leaves).pow(2).sum()
        with conv2d_gradfix.no_weight_gradients():
            (lengths,) = torch.autograd.grad(loss, leaves["styles"], create_graph=True)
        lengths.pow(2).sum().backward()
        return [lengths] + [leaves[name].grad for name in ("x", "weight", "styles")]

    close(penalty_gradients(layer), penalty_gradients(layer.exact))


def test_no_history_is_kept_unless_needed(layer, x):
    with torch.no_grad():
        assert not layer(x.requires_grad_()).requires_grad
    assert not layer.requires_grad_(False)(x.detach()).requires_grad


def test_backward_twice_over_a_retained_graph(layer, x):
    loss = layer(x.requires_grad_()).pow(2).sum()
    close(*[torch.autograd.grad(loss, [x, layer.weight], retain_graph=True) for _ in range(2)])


def test_a_result_without_activation_or_clamp_may_be_changed_in_place(layer, x):
    """NVlabs' layers and their forks add to it."""
    layer.options.update(act="linear", clamp=None)
    got = gradients(lambda x: layer(x).add_(1).mul_(2), x, layer.weight)
    close(got, gradients(lambda x: (layer.exact(x) + 1) * 2, x, layer.weight))


def test_changing_a_saved_result_is_an_error_not_a_wrong_gradient(x):
    y = Layer("stylegan2").to(x.device)(x)
    with pytest.raises(RuntimeError, match="inplace"):
        y.add_(1).sum().backward()


def test_a_second_derivative_leaves_none_where_plain_pytorch_does(layer, x):
    """An optimiser with momentum steps on a gradient of zeros, and not on None."""

    def reached(**options):
        leaves = layer.tensors(x)
        y = layer(**leaves, **options)
        (slope,) = torch.autograd.grad(y.sum(), leaves["x"], create_graph=True)
        slope.pow(2).sum().backward()
        return {name for name, leaf in leaves.items() if leaf.grad is not None}

    assert reached() == reached(impl="ref")
