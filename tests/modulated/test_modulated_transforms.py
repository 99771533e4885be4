"""torch.func, forward mode, checkpoints, and tensors that are not plain memory."""

import pytest
import torch
from harness.calls import close, gradients, noise, r1_gradients
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils.checkpoint import checkpoint

pytestmark = pytest.mark.filterwarnings("error:There is a performance drop")


def test_vmap_gives_per_sample_gradients(layer, x):
    def loss(parameters, image):
        return torch.func.functional_call(layer, parameters, image[None]).pow(2).sum()

    got = torch.func.vmap(torch.func.grad(loss), (None, 0))(dict(layer.named_parameters()), x)
    for index, image in enumerate(x):
        want = gradients(layer.exact, image[None], *layer.parameters())[2:]
        close([gradient[index] for gradient in got.values()], want, 1e-4)


def test_vmap_over_each_tensor_alone(layer, x):
    given = layer.tensors(x)
    for name, value in given.items():
        values = torch.stack([value, 0.3 - value / 2])
        got = torch.func.vmap(lambda value, name=name: layer(**{**given, name: value}))(values)
        close(list(got), [layer.exact(**{**given, name: value}) for value in values])


def test_jacobians(layer, x):
    styles = layer.arguments(x)["styles"]

    def corner(function):
        return lambda styles: function(x, styles=styles)[0, :3, 0, 0]

    want = torch.autograd.functional.jacobian(corner(layer.exact), styles)
    close(torch.func.jacrev(corner(layer))(styles), want)
    close(torch.func.jacfwd(corner(layer))(styles), want)
    close(torch.autograd.functional.jacobian(corner(layer), styles, vectorize=True), want)


def test_a_tangent_on_each_tensor_alone(layer, x):
    given = {name: value.detach() for name, value in layer.tensors(x).items()}
    for name, value in given.items():
        with forward_ad.dual_level():
            tangent = noise(*value.shape, device=x.device, seed=7)
            duals = {**given, name: forward_ad.make_dual(value, tangent)}
            close(*[forward_ad.unpack_dual(f(**duals)).tangent for f in (layer, layer.exact)])


def test_a_tangent_that_arrives_only_in_backward(layer, x):
    y, sources = layer(x.requires_grad_()), [x, layer.weight]
    v = noise(*y.shape, device=x.device, seed=7)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(y.detach(), v)
        got = torch.autograd.grad(y, sources, dual, retain_graph=True)
        tangents = [forward_ad.unpack_dual(gradient).tangent for gradient in got]
        close(tangents, torch.autograd.grad(y, sources, v))


def test_an_incoming_gradient_of_lazy_zeros(layer, x):
    (dx,) = torch.autograd.grad(layer(x.requires_grad_()).sgn().sum(), x)
    assert torch.equal(dx, torch.zeros_like(x))


def test_inference_mode(layer, x):
    with torch.inference_mode():
        made_there = x.clone()
        close(layer(made_there), layer.exact(x))
    close(gradients(layer, x), gradients(layer.exact, x))


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(reentrant, layer, x):
    checkpoint(layer, x.requires_grad_(), use_reentrant=reentrant).pow(2).sum().backward()
    got = [x.grad] + [parameter.grad for parameter in layer.parameters()]
    close(got, gradients(layer.exact, x, *layer.parameters())[1:])


def test_checkpointing_under_a_gradient_penalty(layer, x):
    got = r1_gradients(lambda x: checkpoint(layer, x, use_reentrant=False), x)
    close(got, r1_gradients(layer.exact, x))


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_meta_and_fake_tensors_get_the_real_shape_and_strides(layout, layer, x):
    x = x.half().contiguous(memory_format=layout)
    real = layer(x)
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        fake, fake_gradient = gradients(layer, mode.from_tensor(x))
    meta, meta_gradient = gradients(layer.to("meta"), x.to("meta"))
    for y in (fake, meta):
        assert (y.shape, y.stride(), y.dtype) == (real.shape, real.stride(), real.dtype)
    assert fake_gradient.shape == meta_gradient.shape == x.shape


class Tagged(torch.Tensor):
    pass


def test_subclasses_are_kept(layer, x):
    y = layer(x.as_subclass(Tagged))
    assert type(y) is Tagged
    close(y.as_subclass(torch.Tensor), layer.exact(x))
    y = layer(TwoTensor(x, -x))
    close([y.a, y.b], [layer.exact(x), layer.exact(-x)])


def test_other_defaults_for_new_tensors(layer, x):
    want = gradients(layer.exact, x, layer.weight)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.device("meta"):
            got = gradients(layer, x, layer.weight)
    finally:
        torch.set_default_dtype(torch.float32)
    close(got, want)
