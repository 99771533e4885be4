"""Our use of torch's CUDA interface, against stand-ins for its streams and graphs."""

import contextlib
import threading
import types

import pytest
import torch
from harness.installs import a_cubin
from harness.processes import isolated

import standin
import stylegan_ops
from stylegan_ops.graphs import cuda
from stylegan_ops.graphs.errors import NotCapturable
from stylegan_ops.native import devices
from stylegan_ops.ops import registry

DEVICE = torch.device("cuda", 0)


class Stream:
    """On a GPU a missing wait shows only now and then. This keeps track of what it comes after."""

    def __init__(self):
        self.comes_after = set()

    def record_event(self, event=None):
        event = types.SimpleNamespace() if event is None else event
        event.comes_after = frozenset(self.comes_after)
        return event

    def wait_event(self, event):
        self.comes_after |= event.comes_after


@pytest.fixture
def gpu(monkeypatch):
    return stand_in(monkeypatch)


def stand_in(monkeypatch):
    """`is_ordered` gets a flag for each write. torch writes as a capture or a replay begins."""
    gpu = types.SimpleNamespace(stream=Stream(), is_ordered=[])

    def write():
        count = len(gpu.is_ordered)
        gpu.is_ordered.append(gpu.stream.comes_after == set(range(count)))
        gpu.stream.comes_after.add(count)

    def begin(pool):
        write()
        return types.SimpleNamespace(replay=write, capture_end=lambda: None)

    @contextlib.contextmanager
    def on(stream):
        earlier, gpu.stream = gpu.stream, stream
        yield
        gpu.stream = earlier

    monkeypatch.setattr(torch.cuda, "stream", on)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: gpu.stream)
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)
    monkeypatch.setattr(torch.cuda, "graph_pool_handle", object)
    monkeypatch.setattr(cuda, "_side_stream", lambda device: Stream())
    monkeypatch.setattr(cuda, "_raw_stream", None)
    monkeypatch.setattr(cuda, "_begin", begin)
    monkeypatch.setattr(cuda, "_last_turns", {})
    return gpu


def captured():
    return cuda.capture(DEVICE, cuda.new_pool(), lambda: None)


def test_a_replay_follows_its_capture(gpu):
    captured()()
    assert gpu.is_ordered == [True, True]


def test_a_capture_follows_the_replays_of_another_graph(gpu):
    captured()()
    captured()
    assert gpu.is_ordered == [True, True, True]


def test_replays_on_two_streams_follow_one_another(gpu):
    replay = captured()
    for stream in 2 * [Stream(), Stream()]:
        with torch.cuda.stream(stream):
            replay()
            replay()
    assert gpu.is_ordered == [True] * 9


@isolated
def test_our_launches_are_captured_on_the_captures_stream(driver_path):
    """The driver refuses what a capture forbids, even as each operator is first loaded."""
    driver, patch = standin.StandIn(driver_path, [a_cubin()[0]]), pytest.MonkeyPatch()
    gpu, side = stand_in(patch), Stream()

    def begin(pool):
        driver.library.standin_capture(1)
        return types.SimpleNamespace(
            replay=None, capture_end=lambda: driver.library.standin_capture(0)
        )

    def differentiate(operator):
        sample = next(iter(registry.samples(operator)))
        given = {name: torch.ones(shape) for name, shape in sample.tensors.items()}
        x = given.pop("x").requires_grad_()
        y = getattr(stylegan_ops, operator)(x, **given, **sample.options)
        torch.autograd.grad(y, x, y.detach())

    patch.setattr(cuda, "_begin", begin)
    patch.setattr(cuda, "_side_stream", lambda device: side)
    patch.setattr(cuda, "_in_turn", lambda *arguments: None)
    with standin.tensors_on(0):
        devices.current_stream = lambda device: id(gpu.stream)
        for operator in registry.OPERATORS:
            before = len(driver.events("launch"))
            cuda.capture(DEVICE, None, lambda: differentiate(operator))  # noqa: B023
            streams = [event["stream"] for event in driver.events("launch")[before:]]
            assert len(streams) >= 2 and set(streams) == {id(side)}
    assert driver.library.standin_capture_mode() == 0


@pytest.mark.parametrize(
    "version, draws_numbers, has_thread, reason",
    [
        ((1, 12), True, False, "ignore a new seed"),
        ((1, 12), False, False, None),
        ((1, 13), True, False, None),
        ((2, 0), False, True, "other threads"),
        ((2, 1), True, True, None),
    ],
)
def test_what_an_old_torch_would_get_wrong(monkeypatch, version, draws_numbers, has_thread, reason):
    monkeypatch.setattr(cuda, "_VERSION", version)
    monkeypatch.setattr(torch.cuda, "get_allocator_backend", lambda: "native")
    monkeypatch.setattr(threading, "enumerate", lambda: [threading.Thread()] * has_thread)
    with pytest.raises(NotCapturable, match=reason) if reason else contextlib.nullcontext():
        cuda.check_capture(draws_numbers)


def _ends_for_a_device(device):
    return "ended"


def _ends_for_a_pool(device, pool):
    return "ended"


@pytest.mark.parametrize(
    "version, name, end, is_released",
    [
        ((2, 0), "none", None, False),
        ((2, 1), "_cuda_endAllocateCurrentStreamToPool", _ends_for_a_device, True),
        ((2, 7), "_cuda_endAllocateCurrentStreamToPool", _ends_for_a_pool, True),
        ((2, 11), "_cuda_endAllocateToPool", _ends_for_a_pool, True),
        ((2, 14), "_cuda_endAllocateToPool", _ends_for_a_pool, False),
    ],
)
def test_a_failed_capture_gives_up_its_pool_once(monkeypatch, version, name, end, is_released):
    seen = []
    functions = {
        f"_C.{name}": lambda *arguments: seen.append(end(*arguments)),
        "_C._cuda_releasePool": lambda device, pool: seen.append("released"),
    }
    monkeypatch.setattr(cuda, "_VERSION", version)
    monkeypatch.setattr(cuda, "find", functions.get)
    cuda._abandon(DEVICE, (0, 1))
    assert seen == ["ended", "released"] * is_released
