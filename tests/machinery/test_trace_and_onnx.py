"""Tracers get plain PyTorch, so that what they write runs without this package."""

import warnings

import pytest
import torch
from harness import oracle, processes, torchscript
from harness.calls import close, noise
from harness.networks import NETWORKS

import stylegan_ops

LOAD = f"""
import sys
sys.modules["stylegan_ops"] = None
import torch
torch.save({torchscript.LOAD}("traced.pt")(torch.load("x.pt")), "y.pt")
"""


def test_a_trace_runs_without_this_package(network, device, tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("error", torch.jit.TracerWarning)
        traced = torchscript.trace(network, noise(2, 3, 9, 11, device=device))
    traced.save(str(tmp_path / "traced.pt"))
    x = noise(4, 3, 12, 7, device=device, seed=1)
    torch.save(x, tmp_path / "x.pt")
    processes.python("-c", LOAD, cwd=tmp_path, NVIDIA_TF32_OVERRIDE=0)
    close(torch.load(tmp_path / "y.pt"), network(x))


class Activations(torch.nn.Module):
    def forward(self, x):
        return sum(stylegan_ops.bias_act(x, act=act, clamp=2) for act in oracle.ACTIVATIONS)


class Modulated(torch.nn.Module):
    """StyleGAN2's convolution, whose weight takes its shape from the resampled images."""

    def forward(self, x):
        y = stylegan_ops.upsample2d(x, torch.ones(4, 4, device=x.device))
        batch, channels, height, width = y.shape
        weight = x.mean([2, 3]).reshape(batch, channels, 1, 1)
        return torch.conv2d(y.reshape(1, -1, height, width), weight, groups=batch)


def test_onnx_keeps_track_of_static_shapes(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    path, x = str(tmp_path / "model.onnx"), noise(2, 3, 8, 8, seed=1)
    torch.onnx.export(Modulated(), (noise(2, 3, 8, 8),), path, input_names=["x"], dynamo=False)
    (y,) = onnxruntime.InferenceSession(path).run(None, {"x": x.numpy()})
    close(torch.from_numpy(y), Modulated()(x))


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("build", [*NETWORKS.values(), Activations])
def test_onnx_with_a_dynamic_batch(build, dynamo, device, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    network, path = build().to(device).eval(), str(tmp_path / "model.onnx")
    if dynamo:
        options = {"dynamic_shapes": ({0: torch.export.Dim("batch")},)}
    else:
        options = {"dynamic_axes": {"x": {0: "batch"}}}
    example = noise(2, 3, 9, 11, device=device).contiguous(memory_format=torch.channels_last)
    torch.onnx.export(network, (example,), path, input_names=["x"], dynamo=dynamo, **options)
    x = noise(5, 3, 9, 11, seed=1)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    (y,) = session.run(None, {"x": x.numpy()})
    close(torch.from_numpy(y), network(x.to(device)))
