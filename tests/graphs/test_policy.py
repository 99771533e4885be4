"""When a call is captured, when it stays eager, and what that costs in memory and attempts."""

import gc
import random
import weakref

import layers_kit
import numpy
import pytest
import torch
from graphs_kit import WARM, Net, compare, step, warm
from layers_kit import assert_close, latents
from test_convergence import train

from stylegan_ops import graphed
from stylegan_ops.graphs import cuda, replayer


def _counts(net, y):
    net.strength += 0.125
    return y


def _returns_an_ancestor(net, y):
    return y.sin(), y


REFUSALS = {
    "waits for the GPU": lambda net, y: y * y.sum().item(),
    "random numbers on the host": lambda net, y: y * random.random(),
    "numbers on the host": lambda net, y: y * numpy.random.rand(),
    "changes one of its attributes": _counts,
    "changes one of its weights or buffers": lambda net, y: y + net.offset.add_(1),
    "weights or buffers": lambda net, y: y + net.offset.data.add_(1),
    "returns a view": lambda net, y: net.offset[None],
    "returns a slice": lambda net, y: y[:, ::2],
    "from one of its results to another": _returns_an_ancestor,
    "object of type range": lambda net, y: (y, range(2)),
}


@pytest.mark.parametrize("reason", REFUSALS)
def test_what_a_graph_would_get_wrong_runs_eagerly(device, graphs, reason):
    class Odd(Net):
        def forward(self, x):
            return REFUSALS[reason](self, super().forward(x))

    def program(net, draw):
        random.seed(0)
        numpy.random.seed(0)
        return [net(draw()) for _ in range(3 * WARM)], net.state_dict()

    compare(device, program, Odd)
    assert graphs.said(reason) and not graphs.replays


def test_an_argument_that_is_changed_in_place(device, graphs):
    def program(net, draw):
        x = draw()
        return [net(x).clone() for _ in range(2 * WARM)], x

    compare(device, program, lambda: torch.nn.LeakyReLU(0.5, inplace=True))
    assert graphs.said("changes an argument in place")


def test_a_gradient_for_a_tensor_outside_the_module(device, graphs):
    def program(net, draw):
        outsiders.append(torch.ones(3, device=device, requires_grad=True))
        for _ in range(2 * WARM):
            net(draw()).sum().backward()
        return outsiders[-1].grad

    class Leaky(Net):
        def forward(self, x):
            return super().forward(x) * outsiders[-1]

    outsiders = []
    compare(device, program, Leaky)
    assert graphs.said("no argument or attribute")


def test_shapes_that_never_repeat_cost_no_capture_and_little_memory(device, graphs, monkeypatch):
    monkeypatch.setattr(replayer, "State", None)
    net = graphed(Net().to(device))
    for rows in range(1, 200):
        net(torch.ones(rows, 4, device=device))
    assert len(replayer._replayers[id(net)]._candidates) == 64


@torch.no_grad()
def test_the_least_recently_used_recording_makes_room(device, graphs):
    net = graphed(Net().to(device))
    for rows in 1, 2, 3, 4, 1, 5:
        warm(net, lambda: torch.ones(rows, 4, device=device))  # noqa: B023
    kept = replayer._replayers[id(net)].recordings.values()
    assert [len(recording.graphs.inputs[0]) for recording in kept] == [3, 4, 1, 5]


@torch.no_grad()
def test_a_module_that_keeps_changing_is_captured_ever_more_rarely(device, graphs):
    net, x = graphed(Net().to(device)), torch.ones(1, 4, device=device)
    for call in range(500):
        net.strength = call // 10
        net(x)
    assert 1 <= graphs.captures <= 8  # For 50 changes.


def test_recordings_of_moved_weights_are_freed(device, graphs):
    net = graphed(Net().to(device))
    for dtype in torch.float32, torch.float64:
        warm(net.to(dtype), lambda: torch.ones(1, 4, device=device, dtype=dtype))  # noqa: B023
    assert graphs.captures == 4 and len(replayer._replayers[id(net)].recordings) == 1


def test_recordings_are_freed_with_their_module(device, graphs):
    net = graphed(Net().to(device))
    warm(net, lambda: torch.ones(1, 4, device=device))
    (recording,) = map(weakref.ref, replayer._replayers[id(net)].recordings.values())
    gc.disable()
    try:
        del net
        assert recording() is None
    finally:
        gc.enable()


def test_out_of_memory_drops_the_graphs_for_good(device, graphs, monkeypatch):
    def fail(pool, function):
        raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")

    def program(net, draw):
        results = warm(net, draw)
        monkeypatch.setattr(cuda.Pool, "capture", fail)
        return results + warm(net, lambda: draw(3)) + warm(net, draw, 3 * WARM)

    compare(device, program)
    assert graphs.said("out of memory while capturing Net") and graphs.replays == 2


def test_no_capture_starts_while_another_thread_calls(device, graphs, monkeypatch):
    net, x = graphed(Net().to(device)), torch.ones(1, 4, device=device)
    monkeypatch.setattr(replayer._Threads, "last", -1)
    monkeypatch.setattr(replayer, "QUIET_SECONDS", 1000)
    warm(net, lambda: x)
    assert graphs.said("another thread") and not graphs.captures
    monkeypatch.setattr(replayer, "QUIET_SECONDS", 0)
    step(net, x)
    assert graphs.captures == 2


@pytest.fixture
def generator(device, monkeypatch):
    """Makes a family's generator, with `--graphs` on or off from then on."""

    def make(family, on):
        monkeypatch.setenv("STYLEGAN_OPS_GRAPHS", str(int(on)))
        return layers_kit.generator(family, device)

    return make


@pytest.mark.parametrize("family", layers_kit.FAMILIES)
def test_the_drop_in_replays_generators(family, device, graphs, generator):
    def program(G):
        torch.manual_seed(0)
        results = []
        for name, buffer in G.requires_grad_(False).named_buffers():
            buffer.requires_grad_("noise" in name)
        for noise_mode in "const", "random":
            for seed in range(WARM + 1):
                w = latents(1, device, seed).requires_grad_()
                results.append(step(G, w, noise_mode=noise_mode))
                if family == "nvlabs3":
                    G.input.transform[0, 2] += 0.1
        return results

    assert_close(*(program(generator(family, on)) for on in (True, False)))
    assert graphs.replays == 8


@torch.no_grad()
def test_the_drop_in_leaves_unknown_layers_and_patched_functions_to_run(device, graphs, generator):
    G, w = generator("nvlabs2", True), latents(1, device)
    before = warm(G, lambda: w, noise_mode="const")[-1]
    layers_kit.source_of(G).bias_act.activation_funcs["lrelu"]["def_alpha"] = 0.9
    assert graphs.replays == 1 and not torch.allclose(G(w, noise_mode="const"), *before)
    G.torgb.affine = torch.nn.Linear(8, 5).to(device)
    warm(G, lambda: w, 3 * WARM, noise_mode="const")
    assert graphs.said("torgb.affine (Linear) is not recognised") and graphs.captures == 1


@pytest.mark.parametrize("family", layers_kit.FAMILIES)
def test_training_with_graphs_goes_as_without(family, device, graphs, generator):
    (ours, our_moves), (theirs, their_moves) = (
        train(generator(family, on), layers_kit.discriminator(family, device), device)
        for on in (True, False)
    )
    assert ours == pytest.approx(theirs, rel=5e-3) and graphs.replays > 20
    assert_close(our_moves, their_moves, 5e-3, floor=0.01)
