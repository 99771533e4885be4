"""A stand-in for CUDA graphs, and a way to compare a replayed module with an eager one."""

import contextlib
import types

import torch
from layers_kit import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_map_only

from stylegan_ops import graphed, settings
from stylegan_ops.graphs import cuda, replayer
from stylegan_ops.graphs.errors import NotCapturable

WARM = replayer.EAGER_CALLS + 1  # So many calls end with the first replay.


class _Tape(TorchDispatchMode):
    """Like a graph, this runs no Python again, and keeps reading and writing the same memory."""

    def __init__(self):
        super().__init__()
        self.steps = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function is torch.ops.aten._local_scalar_dense.default:
            raise RuntimeError("operation not permitted when stream is capturing")
        result = function(*args, **(kwargs or {}))
        self.steps.append((function, tree_map_only(torch.Tensor, _memory, (args, kwargs, result))))
        return result

    def replay(self):
        with torch.inference_mode(False), torch.no_grad(), torch.autocast("cpu", enabled=False):
            for function, (args, kwargs, results) in self.steps:
                fresh = function(*args, **(kwargs or {}))
                for old, new in zip(tree_flatten(results)[0], tree_flatten(fresh)[0]):
                    if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                        old.copy_(new)


def _memory(tensor):
    """The tensor's bytes, without its history or its version counter."""
    view = tensor.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride()
    return torch.empty(0, dtype=tensor.dtype).set_(*view)


class _Pool:
    def __init__(self, device):
        self.rehearsing, self.capturing = _NoWaits, contextlib.nullcontext

    def capture(self, function):
        with torch.random.fork_rng([]), _Tape() as tape:
            return tape.replay, function()


class _NoWaits(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function is torch.ops.aten._local_scalar_dense.default:
            raise NotCapturable("it waits for the GPU")
        return function(*args, **(kwargs or {}))


def _stand_in(monkeypatch):
    host_states = replayer._host_random_states
    monkeypatch.setattr(replayer, "_host_random_states", lambda: host_states()[:2])
    monkeypatch.setattr(cuda, "Pool", _Pool)
    monkeypatch.setattr(cuda, "place", lambda device: (0, 0))
    monkeypatch.setattr(cuda, "random_state", lambda device: torch.get_rng_state())
    monkeypatch.setattr(cuda, "set_random_state", lambda state, device: torch.set_rng_state(state))


def watch(device, monkeypatch):
    if device == "cpu":
        _stand_in(monkeypatch)
    seen = types.SimpleNamespace(captures=0, replays=0, messages=[])
    capture = cuda.Pool.capture

    def counting(pool, function):
        replay, results = capture(pool, function)
        seen.captures += 1

        def counted():
            seen.replays += 1
            replay()

        return counted, results

    monkeypatch.setattr(cuda.Pool, "capture", counting)
    monkeypatch.setattr(settings, "report", seen.messages.append)
    monkeypatch.setattr(settings, "tell", seen.messages.append)
    monkeypatch.setattr(replayer._Threads, "last", None)
    monkeypatch.setattr(replayer._Threads, "changed_at", -1e9)
    seen.said = lambda text: any(text in message for message in seen.messages)
    return seen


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
