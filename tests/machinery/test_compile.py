"""torch.compile and torch.export, which see registered operators."""

import io

import numpy as np
import pytest
import torch
from harness import oracle
from harness.calls import KERNELS, close, gradients, layer_and_input, noise
from harness.networks import Public
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch.autograd import forward_ad
from torch.export import Dim
from torch.testing._internal.two_tensor import TwoTensor

import stylegan_ops


@pytest.fixture(autouse=True)
def forget_compiled_code():
    torch.compiler.reset()


def recorded_calls(function, *arguments):
    """Every call of a registered operator of ours, forward and backward, with real arguments."""
    calls = []

    class Recorder(torch.fx.Interpreter):
        def call_function(self, target, args, kwargs):
            if getattr(target, "namespace", None) == "stylegan_ops":
                calls.append((target, args))
            return super().call_function(target, args, kwargs)

    backend = aot_autograd(fw_compiler=lambda graph, _: make_boxed_func(Recorder(graph).run))
    y = torch.compile(function, backend=backend, fullgraph=True)(*arguments)
    if y.requires_grad:
        y.sum().backward()
    return calls


@pytest.mark.parametrize(
    "op, train, names",
    [
        ("bias_act", True, ["bias_act", "bias_act_gradient"]),
        ("upfirdn2d", True, ["upfirdn2d", "upfirdn2d"]),
        ("filtered_lrelu", False, ["filtered_lrelu"]),
        ("filtered_lrelu", True, ["filtered_lrelu_record", "filtered_lrelu_replay"]),
    ],
)
def test_the_registered_operators_are_used_and_pass_opcheck(op, train, names, device):
    layer, x = layer_and_input(op, device)
    x = x.contiguous(memory_format=torch.channels_last).requires_grad_(train)
    calls = recorded_calls(layer.requires_grad_(train), x)
    assert [target.__name__ for target, _ in calls] == [name + ".default" for name in names]
    for target, (first, *rest) in calls:
        rest = [value.detach() if torch.is_tensor(value) else value for value in rest]
        torch.library.opcheck(target, (first.detach().clone().requires_grad_(), *rest))
        planar = first.detach().contiguous()
        torch.library.opcheck(target, (planar, *rest), test_utils="test_faketensor")


def test_one_graph_serves_every_shape(network, device):
    compiled = torch.compile(network, backend="aot_eager", fullgraph=True, dynamic=True)
    for shape in [(2, 3, 9, 11), (4, 3, 12, 7), (5, 3, 33, 8)]:
        x, parameters = noise(*shape, device=device), list(network.parameters())
        with torch._dynamo.config.patch(error_on_recompile=True):
            close(gradients(compiled, x, *parameters), gradients(network, x, *parameters))


@pytest.mark.slow
@pytest.mark.parametrize("dynamic", [False, True])
def test_inductor(dynamic, device):
    layers = [layer_and_input(op, device)[0] for op in KERNELS]
    network = torch.nn.Sequential(*layers)
    compiled = torch.compile(network, fullgraph=True, dynamic=dynamic)
    layout = torch.contiguous_format if dynamic else torch.channels_last
    x = noise(2, 3, 9, 11, device=device).contiguous(memory_format=layout)
    parameters = list(network.parameters())
    close(gradients(compiled, x, *parameters), gradients(network, x, *parameters))


def test_every_activation_and_changing_scalars(device):
    def function(x, b, gain, clamp):
        options = {"gain": gain, "clamp": clamp, "alpha": -0.3}
        return sum(stylegan_ops.bias_act(x, b, act=act, **options) for act in oracle.ACTIVATIONS)

    compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
    x, b = noise(4, 3, device=device), noise(3, device=device).requires_grad_()
    for scalars in [(1.5, 2.0), (0.5, 0.7), (2, 1)]:
        close(*[gradients(lambda x: f(x, b, *scalars), x, b) for f in (compiled, function)])  # noqa: B023


@pytest.mark.parametrize("op", KERNELS)
def test_what_needs_plain_pytorch_compiles_too(op, device):
    layer, x = layer_and_input(op, device)
    filters = [f.requires_grad_() for f in layer.buffers()]
    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True)
    close(gradients(compiled, x, *filters), gradients(layer.exact, x, *filters))
    close(compiled(x, impl="ref"), layer.exact(x))

    gradient = torch.func.grad(lambda x: layer(x).pow(2).sum())
    compiled = torch.compile(gradient, backend="aot_eager", fullgraph=True)
    close(compiled(x), gradients(layer.exact, x)[1])


@pytest.mark.parametrize("op", KERNELS)
def test_a_tangent_or_a_wrapper_subclass_inside_compiled_code(op, device):
    layer, x = layer_and_input(op, device)

    def tangent(function, x):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x.flip(0)))).tangent

    with torch.no_grad():
        compiled = torch.compile(tangent, backend="eager", fullgraph=True)
        close(compiled(layer, x), tangent(layer.exact, x))
        y = torch.compile(layer, backend="aot_eager", fullgraph=True)(TwoTensor(x, -x))
        close([y.a, y.b], [layer(x), layer(-x)])


@pytest.mark.parametrize("op", KERNELS)
def test_compiled_autograd_over_an_eager_forward(op, device):
    layer, x = layer_and_input(op, device)
    loss = layer(x.requires_grad_()).pow(2).sum()
    with torch._dynamo.config.patch(compiled_autograd=True):
        torch.compile(lambda: loss.backward(), backend="aot_eager")()
    close(x.grad, gradients(layer.exact, x)[1])


def test_a_bad_argument_keeps_its_message_when_compiled():
    layer, x = layer_and_input("upfirdn2d")
    with pytest.raises(ValueError, match="up must be"):
        torch.compile(layer, backend="eager")(x, up=0)


@pytest.mark.parametrize("strict", [False, True])
def test_export_with_dynamic_shapes(strict, network, device):
    dynamic = ({0: Dim("batch"), 2: Dim.DYNAMIC, 3: Dim.DYNAMIC},)
    example = noise(2, 3, 9, 11, device=device)
    program = torch.export.export(network, (example,), dynamic_shapes=dynamic, strict=strict)
    assert "stylegan_ops.upfirdn2d" in str(program.graph)
    file = io.BytesIO()
    torch.export.save(program, file)
    x = noise(5, 3, 12, 7, device=device, seed=1)
    close(gradients(torch.export.load(file).module(), x), gradients(network, x))


def test_a_program_exported_without_gradients_can_be_differentiated(device):
    network, x = Public().to(device), noise(2, 3, 9, 11, device=device)
    with torch.no_grad():
        program = torch.export.export(network, (x,))
    close(gradients(program.module(), x), gradients(network, x))


def test_numpy_scalars_as_the_networks_keep_them(device):
    layer, x = layer_and_input("bias_act", device)
    layer.options.update(gain=np.sqrt(2), clamp=np.float64(1.5))
    close(
        gradients(torch.compile(layer, backend="aot_eager", fullgraph=True), x), gradients(layer, x)
    )


@pytest.mark.parametrize("op", KERNELS)
def test_an_exported_program_refuses_another_dtype_or_device(op, device):
    layer, x = layer_and_input(op, device)
    module = torch.export.export(layer, (x,)).module()
    with pytest.raises(TypeError, match="int64"):
        module(x.long())
    if device != "cpu":
        with pytest.raises(ValueError, match="x is on cpu"):
            module(x.cpu())
    close(module(x), layer.exact(x))
