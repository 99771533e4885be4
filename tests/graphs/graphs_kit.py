"""Counts captures and replays, and compares a replayed module with an eager one."""

import types
import weakref

import graphs_standin
import torch
import torch.fx.experimental.symbolic_shapes  # Or the first backward pass would, and go unwatched.
from layers_kit import assert_close

from stylegan_ops import graphed, settings
from stylegan_ops.graphs import cuda, forward, kinds, memory, replayer, trial

# So many calls end with the first replay of a backward pass. Its forward pass is on its second.
WARM = trial.EAGER_RUNS + 2


def watch(device, monkeypatch):
    if device == "cpu":
        graphs_standin.install(monkeypatch.setattr)
    seen = types.SimpleNamespace(captures=0, replays=0, messages=[])
    capture = cuda.capture

    def counting(*arguments):
        replay = capture(*arguments)
        seen.captures += 1

        def counted():
            seen.replays += 1
            replay()

        return counted

    monkeypatch.setattr(cuda, "capture", counting)
    monkeypatch.setattr(settings, "report", seen.messages.append)
    monkeypatch.setattr(settings, "tell", seen.messages.append)
    monkeypatch.setattr(kinds.Threads, "last", None)
    monkeypatch.setattr(kinds.Threads, "changed_at", -1e9)
    monkeypatch.setattr(memory, "_pools", weakref.WeakSet())
    monkeypatch.setattr(memory, "_eager_peaks", {})
    monkeypatch.setattr(memory, "_most_pooled", {})
    monkeypatch.setattr(forward, "MICROSECONDS_PER_STEP", 1e6)  # The tests' networks are tiny.
    seen.said = lambda text: any(text in message for message in seen.messages)
    return seen


def kinds_of(module):
    (found,) = (each for key, each in replayer._replayers.items() if key[0] == id(module))
    return found.kinds


GAIN = 1.0


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(4, 5), torch.nn.Linear(5, 3)
        self.register_buffer("offset", torch.randn(3))
        self.strength, self.gains = 0.5, [1.0, 2.0]

    def forward(self, x, noisy=False, scale=1):
        hidden = self.first(x)
        if noisy:
            hidden = hidden + torch.randn_like(hidden)
        y = self.second(hidden.tanh() * self.strength) * self.gains[1] * scale * GAIN
        return y + self.offset if self.training else y - self.offset


def compare(device, program, make=Net, tolerance=1e-5):
    """Run `program(module, draw)` from one seed with and without graphs. `draw` gives inputs."""
    results = []
    for prepare in graphed, lambda module: module:
        torch.manual_seed(0)
        module = prepare(make().to(device))
        result = program(module, lambda rows=2: torch.randn(rows, 4, device=device))
        results.append([result, torch.rand(3, device=device)])
    assert_close(*results, tolerance)


def step(module, x, **options):
    """A forward and a backward pass. Returns the result and all gradients."""
    y = module(x, **options)
    sources = [t for t in (x, *module.parameters(), *module.buffers()) if t.requires_grad]
    if not y.requires_grad:
        return [y]
    return [y.detach(), *torch.autograd.grad(y.float().sin().sum(), sources, allow_unused=True)]


def warm(module, draw, calls=WARM, **options):
    return [step(module, draw(), **options) for _ in range(calls)]
