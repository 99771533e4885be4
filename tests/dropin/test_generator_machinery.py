"""A whole generator under the drop-in, through torch's compilers, exporters and transforms."""

import importlib.util
import inspect
import sys

import pytest
import torch
from dropin_kit import enter, isolated, make_unknown, output
from harness import torchscript


def needs(*modules):
    missing = [name for name in modules if not importlib.util.find_spec(name)]
    return pytest.mark.skipif(bool(missing), reason="needs " + ", ".join(missing))


def generator(repository):
    enter(repository)
    from model import Generator

    torch.manual_seed(0)
    return Generator().eval()


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    assert (actual - expected).abs().max() < 1e-4 * expected.abs().max()


@needs("torch.compiler")
@pytest.mark.parametrize("wrappers", ["known", "unknown"])
@isolated
def test_compile(eager, device, wrappers):
    if wrappers == "unknown":
        make_unknown(eager / "op/fused_act.py", eager / "op/upfirdn2d.py")
    model = generator(eager).to(device)
    compiled = torch.compile(model, fullgraph=wrappers == "known", backend="aot_eager")
    z = torch.randn(3, 8, device=device, requires_grad=True)
    actual, expected = compiled(z), model(z)
    assert_close(actual, expected)
    assert_close(*(torch.autograd.grad(y.pow(2).sum(), z)[0] for y in (actual, expected)))


@needs("torch.compiler", "numpy")
@isolated
def test_compile_with_the_numpy_gains_of_nvlabs_networks(lazy):
    import numpy

    enter(lazy)
    from torch_utils.ops import bias_act

    def layer(x, gain=numpy.sqrt(2)):  # noqa: B008
        return bias_act.bias_act(x, act="lrelu", gain=gain * 0.5, clamp=gain)

    x = torch.linspace(-9, 9, 12)[None]
    assert_close(torch.compile(layer, backend="eager")(x), layer(x))


@isolated
def test_a_trace_runs_without_stylegan_ops(eager):
    model, z = generator(eager), torch.randn(3, 8)
    torchscript.trace(model, torch.randn(2, 8)).save(str(eager / "traced.pt"))
    torch.save(z, str(eager / "z.pt"))
    program = (
        "import sys; sys.modules['stylegan_ops'] = None; import torch\n"
        f"torch.save({torchscript.LOAD}('traced.pt')(torch.load('z.pt')), 'y.pt')"
    )
    output(sys.executable, "-c", program, cwd=eager)
    assert_close(torch.load(str(eager / "y.pt")), model(z))


HAS_TWO_EXPORTERS = "dynamic_shapes" in inspect.signature(torch.onnx.export).parameters


@needs("onnx", "onnxruntime", "onnxscript")
@pytest.mark.parametrize("exporter", ["torchscript", "dynamo"][: 1 + HAS_TWO_EXPORTERS])
@isolated
def test_onnx_export_with_a_dynamic_batch(eager, exporter):
    import onnxruntime

    model, path = generator(eager), str(eager / "generator.onnx")
    if exporter == "dynamo":
        options = {"dynamic_shapes": [{0: torch.export.Dim("batch")}]}
    else:
        options = {"dynamic_axes": {"z": {0: "batch"}}, "opset_version": 13}
    if HAS_TWO_EXPORTERS:
        options["dynamo"] = exporter == "dynamo"
    torch.onnx.export(model, (torch.randn(2, 8),), path, input_names=["z"], **options)
    z = torch.randn(5, 8)
    (image,) = onnxruntime.InferenceSession(path).run(None, {"z": z.numpy()})
    assert_close(torch.from_numpy(image), model(z))


@needs("onnx", "onnxruntime")
@isolated
def test_onnx_export_keeps_the_shapes_that_grouped_convolutions_need(eager):
    import onnxruntime

    model, path, z = generator(eager), str(eager / "generator.onnx"), torch.randn(2, 8)
    expected = model(z)
    type(model.to_rgb).is_grouped = True
    options = {"dynamo": False} if HAS_TWO_EXPORTERS else {}
    torch.onnx.export(model, (torch.randn(2, 8),), path, input_names=["z"], **options)
    (image,) = onnxruntime.InferenceSession(path).run(None, {"z": z.numpy()})
    assert_close(torch.from_numpy(image), expected)


@needs("torch.func")
@isolated
def test_torch_func(eager):
    model = generator(eager)
    z, tangent = torch.randn(3, 8, requires_grad=True), torch.randn(3, 8)
    (gradient,) = torch.autograd.grad(model(z).pow(2).sum(), z)
    per_sample = torch.func.vmap(torch.func.grad(lambda z: model(z[None]).pow(2).sum()))
    assert_close(per_sample(z), gradient)
    _, slope = torch.func.jvp(lambda z: model(z).pow(2).sum(), (z,), (tangent,))
    assert_close(slope, (gradient * tangent).sum())
