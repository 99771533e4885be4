"""Derivatives against finite differences, and autograd's rules."""

import pytest
import torch
from harness import oracle
from harness.calls import KERNELS, OPERATORS, close, gradients, layer_and_input, noise
from torch.autograd import gradcheck, gradgradcheck

import stylegan_ops


def as_function(layer, x, names):
    def function(x, *values):
        return layer(x, **dict(zip(names, values)))

    leaves = [x] + [getattr(layer, name) for name in names]
    return function, [leaf.detach().requires_grad_() for leaf in leaves]


@pytest.mark.parametrize("op", OPERATORS)
def test_finite_differences(op, device):
    layer, x = layer_and_input(op, device, torch.float64, (1, 3, 2, 3))
    function, leaves = as_function(layer, x, [name for name, _ in layer.named_parameters()])
    assert gradcheck(function, leaves, nondet_tol=1e-12)
    assert gradgradcheck(function, leaves, nondet_tol=1e-12)


@pytest.mark.parametrize("clamp", [None, 0.6])
@pytest.mark.parametrize("act", oracle.ACTIVATIONS)
def test_finite_differences_of_each_activation(act, clamp, device):
    layer, x = layer_and_input("bias_act", device, torch.float64, (2, 3, 2))
    layer.options = {"act": act, "clamp": clamp, "gain": 1.3}
    assert gradcheck(*as_function(layer, x, ["b"]))
    assert gradgradcheck(*as_function(layer, x, ["b"]))


def third_derivative(function, x):
    x = x.detach().requires_grad_()
    y = function(x)
    for _ in range(3):
        (y,) = torch.autograd.grad(y.sin().sum(), x, create_graph=True)
    return y


@pytest.mark.parametrize(
    "op, changes",
    [(op, {}) for op in OPERATORS] + [("bias_act", {"act": act}) for act in oracle.ACTIVATIONS],
)
def test_third_derivatives(op, changes, device):
    layer, x = layer_and_input(op, device, torch.float64)
    layer.options.update(changes)
    close(third_derivative(layer, x), third_derivative(layer.exact, x), 1e-9)


@pytest.mark.parametrize("op", OPERATORS[1:])
def test_a_filter_that_requires_grad_gets_its_gradient(op, device):
    layer, x = layer_and_input(op, device)
    filters = [f.requires_grad_() for f in layer.buffers()]
    close(gradients(layer, x, *filters), gradients(layer.exact, x, *filters))


@pytest.mark.parametrize("op", ["bias_act", "filtered_lrelu"])
def test_the_bias_alone_may_require_grad(op, device):
    layer, x = layer_and_input(op, device)
    close(*[torch.autograd.grad(f(x).pow(2).sum(), layer.b) for f in (layer, layer.exact)])


@pytest.mark.parametrize(
    "op, changes",
    [(op, {}) for op in OPERATORS if op != "bias_act"]
    + [("bias_act", {"act": "linear", "clamp": None, "gain": gain}) for gain in (1, 2)]
    + [("conv2d_resample", {"up": 1, "down": 2}), ("conv2d_resample", {"up": 1})],
)
def test_a_result_may_be_changed_in_place(op, changes, device):
    layer, x = layer_and_input(op, device)
    layer.options.update(changes)
    z = noise(1, device=device).requires_grad_()
    got = gradients(lambda x: layer(x).add_(z).mul_(2), x, z)
    close(got, gradients(lambda x: (layer.exact(x) + z.cpu()) * 2, x, z))


def test_changing_a_saved_result_is_an_error_not_a_wrong_gradient(device):
    y = stylegan_ops.bias_act(noise(2, 3, device=device).requires_grad_(), act="tanh")
    with pytest.raises(RuntimeError, match="inplace"):
        y.add_(1).sum().backward()


@pytest.mark.parametrize("op", KERNELS)
def test_no_history_is_kept_unless_needed(op, device):
    layer, x = layer_and_input(op, device)
    with torch.no_grad():
        assert not layer(x.requires_grad_()).requires_grad
    assert not layer.requires_grad_(False)(x.detach()).requires_grad


@pytest.mark.parametrize("op", KERNELS)
def test_backward_twice_over_a_retained_graph(op, device):
    layer, x = layer_and_input(op, device)
    loss = layer(x.requires_grad_()).pow(2).sum()
    first, again = (torch.autograd.grad(loss, x, retain_graph=True)[0] for _ in range(2))
    assert torch.equal(first, again)
