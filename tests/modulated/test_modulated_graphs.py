"""Compilers, exporters and tracers."""

import io
import warnings

import pytest
import torch
from harness.calls import close, gradients, noise
from modulated_kit import SHAPE, Layer
from torch.export import Dim
from torch.fx.experimental.proxy_tensor import make_fx

TOLERANCE = 1e-4  # five layers deep


@pytest.fixture(autouse=True)
def forget_compiled_code():
    torch.compiler.reset()


def batch_of(size, device="cpu"):
    return noise(size, *SHAPE[1:], device=device, seed=size)


def same_gradients(function, network, x):
    parameters = list(network.parameters())
    close(gradients(function, x, *parameters), gradients(network.exact, x, *parameters), TOLERANCE)


def test_a_whole_graph_compiles(network, x):
    same_gradients(torch.compile(network, backend="aot_eager", fullgraph=True), network, x)


def test_one_graph_serves_every_shape(device):
    layer = Layer("stylegan2").to(device)
    compiled = torch.compile(layer, backend="aot_eager", fullgraph=True, dynamic=True)
    for shape in [(2, 16, 9, 11), (4, 16, 12, 7), (5, 16, 33, 8)]:
        with torch._dynamo.config.patch(error_on_recompile=True):
            same_gradients(compiled, layer, noise(*shape, device=device))


@pytest.mark.slow
def test_inductor(x):
    layer = Layer("up").to(x.device)
    with torch.no_grad():
        close(torch.compile(layer, fullgraph=True)(x), layer.exact(x))


def test_a_bad_argument_keeps_its_message_when_compiled():
    with pytest.raises(ValueError, match="up must be"):
        torch.compile(Layer("up"), backend="eager")(batch_of(2), up=0)


@pytest.mark.parametrize("strict", [False, True])
def test_export_with_a_dynamic_batch(strict, network, x):
    dynamic = ({0: Dim("batch", max=65535)},)  # torch's limit for cuDNN
    program = torch.export.export(network, (x,), dynamic_shapes=dynamic, strict=strict)
    file = io.BytesIO()
    torch.export.save(program, file)
    x = batch_of(5, x.device)
    close(gradients(torch.export.load(file).module(), x), gradients(network.exact, x), TOLERANCE)


def test_a_trace_holds_only_torchs_operators_and_takes_any_batch(network, x):
    with warnings.catch_warnings():
        warnings.simplefilter("error", torch.jit.TracerWarning)
        traced = torch.jit.trace(network, x)
    kinds = {node.kind() for node in traced.inlined_graph.nodes()}
    assert {kind.split("::")[0] for kind in kinds} == {"aten", "prim"}
    assert "prim::PythonOp" not in kinds
    x = batch_of(5, x.device)
    close(traced(x), network.exact(x), TOLERANCE)


@pytest.mark.parametrize("dynamo", [False, True])
def test_onnx_with_a_dynamic_batch(dynamo, network, x, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    path = str(tmp_path / "model.onnx")
    if dynamo:
        options = {"dynamic_shapes": ({0: Dim("batch", max=65535)},)}
    else:
        options = {"dynamic_axes": {"x": {0: "batch"}}}
    torch.onnx.export(network.eval(), (x,), path, input_names=["x"], dynamo=dynamo, **options)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    for x in map(batch_of, (1, 5)):
        (y,) = session.run(None, {"x": x.numpy()})
        close(torch.from_numpy(y), network.exact(x), TOLERANCE)


def test_fx(network, x):
    other = x.flip(0)
    want = network.exact(other)
    close(make_fx(network)(x)(other), want, TOLERANCE)
    close(torch.func.functionalize(network)(other), want, TOLERANCE)
    close(torch.fx.symbolic_trace(network)(other), want, TOLERANCE)
