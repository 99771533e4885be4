"""torch.func, forward mode, and tensors that are not plain memory."""

import copy
import pickle

import pytest
import torch
from harness import oracle
from harness.calls import KERNELS, close, gradients, layer_and_input, noise, r1_gradients
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils.checkpoint import checkpoint

import stylegan_ops

pytestmark = pytest.mark.filterwarnings("error:There is a performance drop")


@pytest.fixture
def x(device):
    return noise(2, 3, 5, 6, device=device)


def tangent_by_reverse_mode(function, x, v):
    return torch.autograd.functional.jvp(function, x, v)[1]


def test_grad(network, x):
    close(torch.func.grad(lambda x: network(x).pow(2).sum())(x), gradients(network, x)[1])


def test_vmap_gives_per_sample_gradients(network, x):
    def loss(parameters, image):
        return torch.func.functional_call(network, parameters, image[None]).pow(2).sum()

    got = torch.func.vmap(torch.func.grad(loss), (None, 0))(dict(network.named_parameters()), x)
    for index, image in enumerate(x):
        want = gradients(network, image[None], *network.parameters())[2:]
        close([gradient[index] for gradient in got.values()], want, 1e-4)


@pytest.mark.parametrize("op", KERNELS)
def test_vmap_over_the_bias_and_filters(op, device):
    layer, x = layer_and_input(op, device)
    x = x.contiguous(memory_format=torch.channels_last)
    for name in layer.names:
        values = torch.stack([getattr(layer, name) * scale for scale in (1, -0.5)])
        got = torch.func.vmap(lambda value, name=name: layer(x, **{name: value}))(values)
        close(list(got), [layer.exact(x, **{name: value}) for value in values])


def test_jacobians(network, x):
    def function(x):
        return network(x)[0, :, 0, :2]

    want = torch.autograd.functional.jacobian(function, x)
    close(torch.func.jacrev(function)(x), want)
    close(torch.func.jacfwd(function)(x), want)
    close(torch.autograd.functional.jacobian(function, x, vectorize=True), want)


def test_jvp_and_duals(network, x):
    v = x.flip(0)
    want = tangent_by_reverse_mode(network, x, v)
    close(torch.func.jvp(network, (x,), (v,))[1], want)
    with forward_ad.dual_level():
        close(forward_ad.unpack_dual(network(forward_ad.make_dual(x, v))).tangent, want)


@pytest.mark.parametrize("op", KERNELS)
def test_a_tangent_on_the_bias_or_a_filter_alone(op, device):
    layer, x = layer_and_input(op, device)
    for name in layer.names:
        value = getattr(layer, name).detach()
        with forward_ad.dual_level():
            dual = {name: forward_ad.make_dual(value, value.flip(0))}
            close(*[forward_ad.unpack_dual(f(x, **dual)).tangent for f in (layer, layer.exact)])


@pytest.mark.parametrize("op", KERNELS)
def test_a_tangent_that_arrives_only_in_backward(op, device):
    layer, x = layer_and_input(op, device)
    y = layer(x.requires_grad_())
    v = noise(*y.shape, device=device)
    with forward_ad.dual_level():
        (dx,) = torch.autograd.grad(y, x, forward_ad.make_dual(y.detach(), v), retain_graph=True)
        close(forward_ad.unpack_dual(dx).tangent, torch.autograd.grad(y, x, v)[0])


@pytest.mark.parametrize("act", oracle.ACTIVATIONS)
def test_the_hessian_of_each_activation(act, device):
    def hessian(module):
        return torch.func.hessian(lambda t: module.bias_act(t, act=act, clamp=1.5).pow(2).sum())

    t = noise(7, device=device)
    close(hessian(stylegan_ops)(t), hessian(oracle)(t))


def test_functionalize_and_make_fx(network, x):
    close(torch.func.functionalize(network)(x), network(x))
    close(make_fx(network)(x)(x.flip(0)), network(x.flip(0)))


def test_inference_mode(network, x):
    with torch.inference_mode():
        made_there = x.clone()
        y = network(made_there)
    close(y, network(x))
    with torch.no_grad():
        close(network(made_there), y)


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(reentrant, network, x):
    checkpoint(network, x.requires_grad_(), use_reentrant=reentrant).pow(2).sum().backward()
    got = [x.grad] + [parameter.grad for parameter in network.parameters()]
    close(got, gradients(network, x, *network.parameters())[1:])


def test_checkpointing_under_a_gradient_penalty(network, x):
    got = r1_gradients(lambda x: checkpoint(network, x, use_reentrant=False), x)
    close(got, r1_gradients(network, x))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("op", KERNELS)
def test_meta_and_fake_tensors_get_the_real_shape_and_strides(op, layout, device):
    layer, x = layer_and_input(op, device, torch.float16)
    x = x.contiguous(memory_format=layout)
    real = layer(x)
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        fake, fake_gradient = gradients(layer, mode.from_tensor(x))
    meta, meta_gradient = gradients(layer.to("meta"), x.to("meta"))
    for y in (fake, meta):
        assert (y.shape, y.stride(), y.dtype) == (real.shape, real.stride(), real.dtype)
    assert (fake.device, meta.device.type) == (real.device, "meta")
    assert fake_gradient.shape == meta_gradient.shape == x.shape


class Tagged(torch.Tensor):
    pass


def test_a_subclass_is_kept(network, x):
    y = network(x.as_subclass(Tagged))
    assert type(y) is Tagged
    close(y.as_subclass(torch.Tensor), network(x))


def test_a_wrapper_subclass_without_storage(network, x):
    y = network(TwoTensor(x, -x))
    close([y.a, y.b], [network(x), network(-x)])


def test_copies_and_pickles(network, x):
    for twin in (copy.deepcopy(network), pickle.loads(pickle.dumps(network))):
        close(twin(x), network(x))


def test_other_defaults_for_new_tensors(network, x):
    want = gradients(network, x)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.device("meta"):
            got = gradients(network, x)
    finally:
        torch.set_default_dtype(torch.float32)
    close(got, want)
