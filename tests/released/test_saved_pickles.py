"""Pickles of release 0.2.0 that name our private modules still open, and compute the same."""

import pickle
from pathlib import Path

import pytest
import torch
from harness import oracle
from harness.calls import close, noise
from save_pickles import every_function

import stylegan_ops

NETWORK, GRAPH = (Path(__file__).with_name(f"{name}-0.2.0.pkl") for name in ("network", "graph"))


@pytest.mark.parametrize("load", [stylegan_ops.load_network, pickle.load])
def test_a_network_that_was_loaded_and_saved_again(load):
    with NETWORK.open("rb") as file:
        network = load(file)["G_ema"]
    x = noise(2, 3, 4, 4)
    close(network(x), oracle.bias_act(x, torch.tensor([-1.0, 0, 1]), act="lrelu", clamp=2))
    assert (network.options.clamp, network.init_args) == (2, (3,))


def test_a_graph_of_torch_fx(device):
    shapes = (2, 3, 6, 6), (3,), (4,), (3, 3, 3, 3)
    operands = [noise(*shape, device=device, seed=seed) for seed, shape in enumerate(shapes)]
    graph = pickle.loads(GRAPH.read_bytes())
    for saved, now in zip(graph(*operands), every_function(*operands), strict=True):
        assert torch.equal(saved, now)
