"""torch.fx sees each public function as one node."""

import pickle

import numpy
import pytest
import torch
from harness.calls import OPERATORS, close, layer_and_input

import stylegan_ops
from stylegan_ops.compat import nvlabs, rosinality

fx = pytest.importorskip("torch.fx")


@pytest.mark.parametrize("op", OPERATORS)
def test_a_traced_layer_computes_the_same_and_can_be_pickled(op, device):
    layer, x = layer_and_input(op, device)
    traced = fx.symbolic_trace(torch.nn.Sequential(layer))
    close(pickle.loads(pickle.dumps(traced))(x), layer.exact(x))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: stylegan_ops.bias_act(x, act="lrelu", gain=numpy.sqrt(2)),
        lambda x: stylegan_ops.upfirdn2d(x, None, padding=[x.shape[3] // 2, 0]),
        lambda x: nvlabs.bias_act.bias_act(x, clamp=0.5),
        lambda x: nvlabs.grid_sample_gradfix.grid_sample(x, x[..., :2]),
        lambda x: rosinality.fused_leaky_relu(x),
        lambda x: rosinality.upfirdn2d(x, x[0, 0], pad=(4, 4)),
    ],
)
def test_traced_sizes_numpy_scalars_and_the_compat_functions(function):
    x = layer_and_input("bias_act")[1]
    assert torch.equal(fx.symbolic_trace(function)(x), function(x))
