"""When a call is captured, when it stays eager, and what that costs in memory and attempts."""

import gc
import weakref

import pytest
import torch
from graphs_kit import WARM, Net, compare, kinds_of, step, warm

from stylegan_ops import graphed
from stylegan_ops.graphs import cuda, kinds, memory, trial

REFUSALS = {
    "waits for the GPU": lambda net, y: y * y.sum().item(),
    "returns a view": lambda net, y: net.offset[None],
    "returns a slice": lambda net, y: y[:, ::2],
    "list or dict that it did not make": lambda net, y: (y, net.gains),
    "new leaf": lambda net, y: y.detach().requires_grad_(),
    "object of type range": lambda net, y: (y, range(2)),
}


@pytest.mark.parametrize("reason", REFUSALS)
def test_what_a_graph_would_get_wrong_runs_eagerly(device, graphs, reason):
    ending = REFUSALS[reason]

    class Odd(Net):
        def forward(self, x):
            return ending(self, super().forward(x))

    def program(net, draw):
        return [net(draw()) for _ in range(3 * WARM)], net.state_dict()

    compare(device, program, Odd)
    assert graphs.said(reason) and not graphs.replays


@pytest.mark.parametrize("is_used", [False, True])
def test_a_large_tensor_on_the_host_matters_only_if_it_is_used(
    device, graphs, monkeypatch, is_used
):
    class Holding(Net):
        def forward(self, x):
            table = getattr(self, "tables".lower())[0]
            return super().forward(x) + (table[:3].to(x) if is_used else 0)

    def program(net, draw):
        net.tables, results = [torch.zeros(5000, dtype=torch.float64)], []
        for _ in range(2 * WARM):
            net.tables[0].data += 1
            results += step(net, draw())
        return results

    is_on = cuda.is_on
    monkeypatch.setattr(cuda, "is_on", lambda at, t: is_on(at, t) and t.dtype != torch.float64)
    compare(device, program, Holding)
    assert graphs.said("tables, which is not on its GPU") == is_used != bool(graphs.replays)


def test_an_argument_that_is_changed_in_place(device, graphs):
    def program(net, draw):
        x = draw()
        return [net(x).clone() for _ in range(2 * WARM)], x

    compare(device, program, lambda: torch.nn.LeakyReLU(0.5, inplace=True))
    assert graphs.said("changes an argument in place")


def test_a_gradient_for_a_tensor_outside_the_module(device, graphs):
    def program(net, draw):
        outsiders.append((torch.ones(3, device=device, requires_grad=True),))
        for _ in range(2 * WARM):
            net(draw()).sum().backward()
        return outsiders[-1][0].grad

    class Leaky(Net):
        def forward(self, x):
            return super().forward(x) * outsiders[-1][0]

    outsiders = []
    compare(device, program, Leaky)
    assert graphs.said("no argument or attribute")


def test_shapes_that_never_repeat_cost_no_capture_and_little_memory(device, graphs, monkeypatch):
    monkeypatch.setattr(trial.Trial, "watch", None)
    net = graphed(Net().to(device))
    for rows in range(1, 200):
        net(torch.ones(rows, 4, device=device))
    assert len(kinds_of(net).trials) == 64


@torch.no_grad()
def test_the_least_recently_used_recording_makes_room(device, graphs, monkeypatch):
    monkeypatch.setattr(kinds, "MOST_GRAPHS", 4)
    net = graphed(Net().to(device))
    for rows in 1, 2, 3, 4, 1, 5:
        warm(net, lambda: torch.ones(rows, 4, device=device))  # noqa: B023
    kept = kinds_of(net).recordings.values()
    assert [len(recording.graph.arguments[0]) for (recording,) in kept] == [3, 4, 1, 5]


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
    assert graphs.captures == 4 and len(kinds_of(net).recordings) == 1


def test_recordings_are_freed_with_their_module(device, graphs):
    net = graphed(Net().to(device))
    warm(net, lambda: torch.ones(1, 4, device=device))
    (pool, _) = map(weakref.ref, memory._pools)
    gc.disable()
    try:
        del net
        assert pool() is None and not list(memory._pools)
    finally:
        gc.enable()


def test_out_of_memory_drops_the_graphs_for_good(device, graphs, monkeypatch):
    def fail(device, pool, work):
        raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")

    def program(net, draw):
        results = warm(net, draw)
        monkeypatch.setattr(cuda, "capture", fail)
        return results + warm(net, lambda: draw(3)) + warm(net, draw, 3 * WARM)

    compare(device, program)
    assert graphs.said("ran out of memory") and graphs.replays == 3


def test_no_capture_starts_while_another_thread_calls(device, graphs, monkeypatch):
    net, x = graphed(Net().to(device)), torch.ones(1, 4, device=device)
    monkeypatch.setattr(kinds.Threads, "last", -1)
    monkeypatch.setattr(kinds, "QUIET_SECONDS", 1000)
    warm(net, lambda: x)
    assert graphs.said("another thread") and not graphs.captures
    monkeypatch.setattr(kinds, "QUIET_SECONDS", 0)
    step(net, x)
    assert graphs.captures == 1


@pytest.fixture
def card(monkeypatch):
    """Has 1,000 bytes. Each capture reserves 100, and the program's own peak is `card["peak"]`."""
    card, capture = {"peak": 0, "pooled": 0, "idle": 0}, cuda.capture

    def reserving(*arguments):
        card["pooled"] += 100
        return capture(*arguments)

    def read(device):
        return cuda.Memory(0, card["pooled"] + card["idle"], card["peak"] + card["pooled"], 1000)

    monkeypatch.setattr(cuda, "capture", reserving)
    monkeypatch.setattr(cuda, "memory", read)
    return card


@torch.no_grad()
@pytest.mark.parametrize("peak, is_kept", [(700, True), (850, False)])
def test_no_graph_is_kept_that_leaves_the_program_too_little(device, graphs, card, peak, is_kept):
    card["peak"] = peak
    compare(device, lambda net, draw: warm(net, draw, 3 * WARM))
    assert graphs.captures == 1 and bool(graphs.replays) == is_kept != graphs.said("too little")


@torch.no_grad()
def test_graphs_are_dropped_once_the_programs_own_peak_grows(device, graphs, card):
    net, x = graphed(Net().to(device)), torch.ones(1, 4, device=device)
    warm(net, lambda: x)
    card["peak"] = 900
    warm(net, lambda: x, 300)
    assert graphs.said("too little") and not list(memory._pools)


@torch.no_grad()
@pytest.mark.parametrize(
    "peak, idle, releases", [(100, 10, []), (100, 20, [0, 100, 100]), (600, 0, [0, 100, 100])]
)
def test_the_cache_is_emptied_for_a_graph_if_much_of_it_is_idle_or_memory_is_short(
    device, graphs, card, monkeypatch, peak, idle, releases
):
    """Before each capture, and before the second kind's last eager run. Not for a new kind."""
    card.update(peak=peak, idle=idle)
    found = []
    monkeypatch.setattr(cuda, "release_memory", lambda: found.append(card["pooled"]))
    net = graphed(Net().to(device))
    for rows in 1, 2:
        warm(net, lambda: torch.ones(rows, 4, device=device))  # noqa: B023
    net(torch.ones(3, 4, device=device))
    assert found == releases


def test_phases_share_their_memory_and_calls_that_overlap_do_not(device, graphs):
    def program(nets, draw):
        G, D = map(graphed if type(nets) is not torch.nn.Sequential else lambda net: net, nets)
        results = []
        for _ in range(2 * WARM):
            for trained in G, D:
                nets.requires_grad_(False).zero_grad()
                trained.requires_grad_()
                images = G(draw())
                D(torch.cat([images, images[:, :1]], 1)).sin().sum().backward()
                results.append([weight.grad for weight in trained.parameters()])
        counts.append(len(memory._pools))
        return results

    counts = []
    compare(device, program, lambda: torch.nn.Sequential(Net(), Net()))
    assert graphs.captures == 7 and counts[0] == 3  # G's activations, D's, and all else.
