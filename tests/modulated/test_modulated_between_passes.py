"""Gradients are those of the forward pass that ran, whatever happens before the backward pass."""

import pytest
import torch
from harness.calls import close, noise
from modulated_kit import Layer
from torch.utils.checkpoint import checkpoint

import stylegan_ops


def in_place(tensor):
    with torch.no_grad():
        tensor.mul_(-3).add_(1)


def through_data(tensor):
    tensor.data.mul_(-3).add_(1)


def swap(tensor):
    tensor.data = tensor.data.flatten().repeat(2)


def freeze(tensor):
    tensor.requires_grad_(not tensor.requires_grad)


def two_orders(y, leaves):
    """First derivatives with and without a history, and those of a penalty."""
    loss = y.pow(2).sum()
    first = torch.autograd.grad(loss, leaves, retain_graph=True)
    again = torch.autograd.grad(loss, leaves, create_graph=True)
    return [*first, *torch.autograd.grad(sum(g.pow(2).sum() for g in again), leaves)]


ROUTES = {
    "fused": {},
    "in steps": {"act": "swish"},
    "composed": {"memory_format": torch.channels_last},
    "reference": {"impl": "ref"},
}


@pytest.mark.parametrize("change", [in_place, through_data, swap, freeze])
@pytest.mark.parametrize("route", ROUTES)
def test_changing_every_small_tensor_between_the_passes(route, change, layer, x):
    options = dict(ROUTES[route])
    x = x.contiguous(memory_format=options.pop("memory_format", torch.contiguous_format))

    def results(change):
        leaves = layer.tensors(x)
        gain = leaves.pop("input_gain", None)
        constants = {"input_gain": gain, "f": getattr(layer, "f", None)}
        constants = {name: t.detach().clone() for name, t in constants.items() if t is not None}
        # A gradient can't be asked of a frozen or a reshaped leaf, so these are computed from ones.
        given = {name: leaf * 1 for name, leaf in leaves.items()}
        y = layer(**given, **constants, **options)
        small = [t for name, t in {**given, **constants}.items() if name != "x"]
        for tensor in small:
            change(tensor.detach_() if change is freeze else tensor)
        return two_orders(y, list(leaves.values()))

    close(results(change), results(lambda tensor: None), 1e-5)


@pytest.mark.parametrize("down, kernel", [(1, 3), (2, 3), (2, 1)])
def test_freezing_a_layer_for_the_inner_gradient_of_r1(down, kernel, x):
    def weight_gradient(freezes):
        weight = noise(8, 16, kernel, kernel, device=x.device).requires_grad_()
        f = stylegan_ops.setup_filter([1, 3, 3, 1], device=x.device)
        options = {"demodulate": False, "f": f, "down": down, "padding": kernel // 2}
        score = stylegan_ops.modulated_conv2d(x, weight, None, act="lrelu", **options).sum()
        if freezes:
            weight.requires_grad_(False)
            f.zero_()
        (slope,) = torch.autograd.grad(score, x, create_graph=True)
        weight.requires_grad_(True)
        slope.pow(2).sum().backward()
        return weight.grad

    x.requires_grad_()
    close(weight_gradient(True), weight_gradient(False), 1e-5)


@pytest.mark.filterwarnings("ignore:Using backward")
def test_freezing_the_images_after_the_forward_pass(x):
    layer = Layer("stylegan2").to(x.device)
    leaves = layer.tensors(x)
    loss = layer(**leaves).pow(2).sum()
    (want,) = torch.autograd.grad(loss, leaves["weight"], retain_graph=True)
    leaves["x"].requires_grad_(False)
    loss.backward(create_graph=True)
    close(leaves["weight"].grad, want, 1e-5)


@pytest.mark.parametrize("wrap", ["checkpoint", "hooks"])
def test_saved_tensors_may_be_recomputed_or_stored_otherwise(wrap, layer, x):
    leaves = layer.tensors(x)
    want = two_orders(layer(**leaves), list(leaves.values()))
    if wrap == "checkpoint":
        y = checkpoint(layer, use_reentrant=False, **leaves)
    else:

        def spread(tensor):
            return torch.stack([tensor.detach()] * 2, -1)[..., 1]

        with torch.autograd.graph.saved_tensors_hooks(spread, lambda tensor: tensor):
            y = layer(**leaves)
    close(two_orders(y, list(leaves.values())), want, 1e-5)


def test_bias_act_keeps_the_bias_of_a_swish(x):
    b = noise(16, device=x.device).requires_grad_()
    want = two_orders(stylegan_ops.bias_act(x.requires_grad_(), b, act="swish"), [x, b])
    y = stylegan_ops.bias_act(x, b, act="swish")
    in_place(b)
    close(two_orders(y, [x, b]), want, 1e-5)
