"""What only a real GPU shows, and what happens without one."""

import gc

import pytest
import torch
from layers_kit import assert_close

from stylegan_ops import graphed, settings

on_gpu = pytest.mark.parametrize("device", [pytest.param("cuda", marks=pytest.mark.gpu)])


def linear(device="cpu", size=4):
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(size, size), torch.nn.Tanh()).to(device)


def test_off_cuda_it_says_so_once_and_runs_eagerly(capsys, monkeypatch):
    monkeypatch.setattr(settings, "_said", set())
    net, x = graphed(linear()), torch.ones(1, 4)
    assert_close([net(x) for _ in range(6)], [linear()(x)] * 6)
    assert capsys.readouterr().err.count("running without CUDA graphs") == 1


def test_graphed_takes_modules_and_may_be_repeated():
    net = graphed(linear())
    kind = type(net)
    assert type(graphed(net)) is kind and repr(net) == repr(linear())
    with pytest.raises(TypeError, match="got function"):
        graphed(linear)
    net.forward = torch.sin
    with pytest.raises(TypeError, match="attribute of that name"):
        graphed(net)


@on_gpu
def test_each_stream_has_its_own_graph(device, graphs):
    net, plain = graphed(linear(device, 1024)), linear(device, 1024)
    inputs, results = torch.randn(12, 512, 1024, device=device), []
    streams = [torch.cuda.Stream(), torch.cuda.Stream()]
    torch.cuda.synchronize()
    with torch.no_grad():
        for index, x in enumerate(inputs):
            with torch.cuda.stream(streams[index % 2]):
                results.append(net(x))
        torch.cuda.synchronize()
        assert_close(results, [plain(x) for x in inputs])
    assert (graphs.captures, graphs.replays) == (2, 6)


class LateNoise(torch.nn.Module):
    def forward(self, x):
        large = x.new_ones(8192, 8192)
        return x + (large @ large)[0, 0] * 0 + torch.randn_like(x)  # After some 20 ms.


@torch.no_grad()
def late_noise(net, streams):
    x, results = torch.zeros(4, device="cuda"), []
    torch.manual_seed(1)
    torch.cuda.synchronize()
    for stream in 6 * streams:
        with torch.cuda.stream(stream):
            results.append(net(x))
    torch.cuda.synchronize()
    return results


@on_gpu
def test_noise_is_right_on_two_streams_at_once(device, graphs):
    streams = [torch.cuda.Stream(), torch.cuda.Stream()]
    assert_close(late_noise(graphed(LateNoise()), streams), late_noise(LateNoise(), streams))
    assert graphs.replays == 6


@on_gpu
@torch.no_grad()
def test_moving_to_another_device_and_back(device, graphs):
    net, x = graphed(linear(device)), torch.ones(1, 4)
    others = ["cpu", *(f"cuda:{index}" for index in range(1, torch.cuda.device_count()))]
    for place in [device, *others, device]:
        net.to(place)[0].bias.add_(1)
        expected = torch.tanh(net[0](x.to(place)))
        assert_close([net(x.to(place)) for _ in range(30)], [expected] * 30)
    assert graphs.captures == len(others) + 1


@on_gpu
@torch.no_grad()
def test_a_call_inside_the_programs_own_capture(device, graphs):
    net, x = graphed(linear(device)), torch.ones(1, 4, device=device)
    for _ in range(5):
        net(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = net(x)
    x.mul_(3)
    graph.replay()
    assert_close([y, net(x)], [linear(device)(x)] * 2)
    assert graphs.said("a graph of its own")


@on_gpu
@pytest.mark.parametrize("fault", ["wait", "memory", "exception"])
def test_a_failed_capture_leaves_cuda_working(device, graphs, fault, monkeypatch):
    from stylegan_ops.graphs import cuda

    class Noisy(torch.nn.Linear):
        def forward(self, x):
            return super().forward(x) + torch.randn_like(x)

    def faulty(work):
        work()
        y = torch.ones(1, device=device)
        if fault == "exception":
            raise KeyError(fault)
        y.item() if fault == "wait" else y.new_empty(2**45)

    def program(net):
        torch.manual_seed(1)
        return [net(torch.randn(1, 4, device=device)).detach() for _ in range(6)]

    plain, capture = Noisy(4, 4).to(device), cuda.capture
    expected = program(plain)
    with monkeypatch.context() as patches:
        patches.setattr(cuda, "capture", lambda *args: capture(*args[:2], lambda: faulty(args[2])))
        assert_close(program(graphed(plain)), expected)
    assert graphs.said("ran out of memory" if fault == "memory" else "capture failed")
    assert_close(program(graphed(linear(device))), program(linear(device)))
    assert graphs.replays == 3


@on_gpu
def test_gpu_memory_returns_with_the_module(device, graphs):
    def reserved_after_a_life():
        net = graphed(linear(device, 1024))
        for _ in range(5):
            net(torch.ones(4096, 1024, device=device)).sum().backward()
        del net
        gc.collect()
        torch.cuda.empty_cache()
        return torch.cuda.memory_reserved()

    first = reserved_after_a_life()
    assert max(reserved_after_a_life() for _ in range(3)) <= first and graphs.captures == 8
