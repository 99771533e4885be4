"""Each write to the graphs' random state comes after all earlier ones, whatever their streams.

On a GPU a missing wait shows only now and then. These streams keep track of what they come after.
"""

import contextlib
import types

import pytest
import torch

from stylegan_ops.graphs import cuda

DEVICE = torch.device("cuda", 0)


class Stream:
    def __init__(self):
        self.comes_after = set()

    def record_event(self):
        return frozenset(self.comes_after)

    def wait_event(self, event):
        self.comes_after |= event


@pytest.fixture
def gpu(monkeypatch):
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
    monkeypatch.setattr(cuda, "_begin", begin)
    monkeypatch.setattr(cuda, "_last_turns", {})
    return gpu


def captured():
    pool = cuda.Pool(DEVICE)
    with pool.capturing():
        return pool.capture(lambda: None)[0]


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
    assert gpu.is_ordered == [True] * 5
