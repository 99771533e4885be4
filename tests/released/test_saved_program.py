"""A program that `torch.export` saved with release 0.1.0 still loads, runs and differentiates."""

from pathlib import Path

import pytest
import torch
from harness import oracle, processes
from harness.calls import close, noise

import stylegan_ops  # noqa: F401  (it registers the operators)

PROGRAM = Path(__file__).with_name("program-0.1.0.pt2")
REGISTERED = {"bias_act", "bias_act_gradient", "upfirdn2d"}
REGISTERED |= {"filtered_lrelu", "filtered_lrelu_record", "filtered_lrelu_replay"}


def exact(x, b, f, dy):
    """The oracle's answers to the calls in save_program.py."""
    activated = oracle.bias_act(x, b, act="lrelu", alpha=0.1, gain=2, clamp=1.5)
    upsampled = oracle.upfirdn2d(x, f, up=2, padding=[6, 5, 7, 4], gain=4)
    filtered = oracle.filtered_lrelu(x, f, f, b, 2, 2, [10, 11, 9, 12], 2, 0.1, 0.5)
    gradient, filtered_gradient = (
        torch.autograd.grad(y, x, oracle.wide(dy), create_graph=True)[0]
        for y in (activated, filtered)
    )
    return activated, upsampled, filtered, gradient, filtered, filtered_gradient


def test_each_result_and_its_gradients(device):
    program = torch.export.load(PROGRAM)
    targets = [str(node.target).split(".") for node in program.graph.nodes]
    assert {target[1] for target in targets if target[0] == "stylegan_ops"} == REGISTERED

    x, dy = (noise(4, 3, 7, 9, device=device, seed=seed).requires_grad_() for seed in (1, 2))
    b = noise(3, device=device, seed=3).requires_grad_()
    f = noise(12, device=device, seed=4).abs() / 10
    sources = [(x, b), (x,), (x, b), (dy,), (x, b), (dy,)]
    for *ys, leaves in zip(program.module()(x, b, f, dy), exact(x, b, f, dy), sources, strict=True):
        close(*ys)
        close(*[torch.autograd.grad(y.pow(2).sum(), leaves, retain_graph=True) for y in ys])


@pytest.mark.parametrize("imports", ["torch, stylegan_ops", "stylegan_ops, torch"])
def test_importing_the_package_is_enough(imports):
    """As that release's documentation promised."""
    example = "torch.ones(2, 3, 7, 9), torch.ones(3), torch.ones(12), torch.ones(2, 3, 7, 9)"
    load = f"torch.export.load({str(PROGRAM)!r}).module()"
    done = processes.python("-c", f"import {imports}; print(len({load}({example})))")
    assert done.stdout.split() == ["6"]
