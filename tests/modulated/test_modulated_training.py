"""Mixed precision, determinism, threads, streams and CUDA graphs."""

import concurrent.futures

import pytest
import torch
from harness.calls import close, gradients, noise, r1_gradients
from harness.processes import isolated
from modulated_kit import KINDS, SHAPE, Layer, Network


@pytest.mark.parametrize("impl", ["cuda", "ref"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_autocast_gives_the_dtype_of_a_convolution(dtype, impl, layer, x):
    layer.options.update(act="linear", clamp=None)
    parameters = list(layer.parameters())
    assert layer(x, impl=impl).dtype == torch.float32
    with torch.autocast(x.device.type, dtype):
        got = gradients(lambda x: layer(x, impl=impl), x, *parameters)
        assert layer(x.double(), impl=impl).dtype == torch.float64
    assert [t.dtype for t in got] == [dtype] + [torch.float32] * (1 + len(parameters))
    close(got, gradients(layer.exact, x, *parameters), 8 * torch.finfo(dtype).eps)
    assert layer(x, impl=impl).dtype == torch.float32


def test_only_the_backward_pass_under_autocast(layer, x):
    loss = layer(x.requires_grad_()).pow(2).sum()
    with torch.autocast(x.device.type):
        got = torch.autograd.grad(loss, [x, layer.weight])
    assert [t.dtype for t in got] == [torch.float32] * 2
    close(got, gradients(layer.exact, x, layer.weight)[1:], 2e-2)


def test_autocast_with_a_scaler_through_a_double_backward(network, x):
    def step(is_mixed):
        scaler = torch.amp.GradScaler(x.device.type, init_scale=16, enabled=is_mixed)
        optimizer = torch.optim.SGD(network.parameters(), lr=0)
        optimizer.zero_grad()
        with torch.autocast(x.device.type, torch.float16, enabled=is_mixed):
            y = network(x.requires_grad_())
        score = y.float().pow(2).sum() / 256
        (slope,) = torch.autograd.grad(scaler.scale(score), x, create_graph=True)
        scaler.scale(score + (slope / scaler.get_scale()).pow(2).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        assert scaler.get_scale() == (16 if is_mixed else 1), "the scaler met an overflow"
        return torch.cat([parameter.grad.flatten() for parameter in network.parameters()])

    close(step(True), step(False), 3e-2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize("kind", ["stylegan2", "up", "to_rgb"])
def test_deterministic_mode_repeats_bit_for_bit(kind, dtype, device, monkeypatch):
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    side = 16 if device == "cpu" else 128
    layer = Layer(kind).to(device)
    x = noise(4, 16, side, side, device=device, dtype=dtype)
    if kind == "up":
        layer.noise.data = noise(2 * side, 2 * side, device=device)

    def function(x):
        return layer(x) / side

    torch.use_deterministic_algorithms(True)
    try:
        first, again = (
            gradients(function, x, *layer.parameters()) + r1_gradients(function, x, layer.weight)
            for _ in range(2)
        )
    finally:
        torch.use_deterministic_algorithms(False)
    assert all(map(torch.equal, first, again))


def test_threads_with_the_same_shapes_and_their_own_tensors(device):
    def repeat(seed):
        layer, x = Layer("up", seed).to(device), noise(*SHAPE, device=device, seed=seed)
        want = gradients(layer.exact, x, layer.weight)
        for _ in range(5):
            close(gradients(layer, x, layer.weight), want)

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(repeat, range(4)))


# float16 takes the tensor-core kernels. cuDNN's gradients may differ in their last bits.
on_gpu = pytest.mark.parametrize("dtype, tolerance", [(torch.float32, 1e-4), (torch.float16, 1e-2)])


@pytest.mark.gpu
@on_gpu
@pytest.mark.parametrize("kind", ["stylegan2", "to_rgb"])
def test_two_streams_at_once_with_different_weights(kind, dtype, tolerance):
    layers = [Layer(kind, seed).cuda() for seed in (1, 2)]
    x = noise(8, 16, 64, 64, device="cuda", dtype=dtype)
    want = [gradients(lambda x, layer=layer: layer(x) / 64, x, layer.weight) for layer in layers]
    streams, got = [torch.cuda.Stream() for _ in layers], []
    torch.cuda.synchronize()
    for _ in range(5):
        for layer, stream in zip(layers, streams):
            with torch.cuda.stream(stream):
                late = torch.zeros_like(x)
                torch.cuda._sleep(10**6)  # a launch on any other stream would read the zeros
                late.copy_(x)
                got.append(gradients(lambda x, layer=layer: layer(x) / 64, late, layer.weight))
    torch.cuda.synchronize()
    close(got, want * 5, tolerance)


@pytest.mark.gpu
@on_gpu
@isolated
def test_a_cuda_graph_captures_the_very_first_call(dtype, tolerance):
    network, x = Network().cuda(), noise(*SHAPE, device="cuda", dtype=dtype)
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):  # torch can't start autograd, cuDNN or cuBLAS under capture
        gradients(lambda x: torch.conv2d(x, x).flatten(1) @ x[:, :, 0, 0], x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        results = gradients(lambda x: network(x) / 8, x, *network.parameters())
    results = [result.detach() for result in results]
    for seed in (1, 2):
        x.copy_(noise(*x.shape, seed=seed))
        network[1].weight.data.add_(0.1)
        graph.replay()
        close(results, gradients(lambda x: network(x) / 8, x, *network.parameters()), tolerance)


@pytest.mark.gpu
@on_gpu
@pytest.mark.parametrize("kind", KINDS)
def test_nothing_waits_for_the_gpu(kind, dtype, tolerance):
    layer, x = Layer(kind).cuda(), noise(*SHAPE, device="cuda", dtype=dtype)
    layer.options.update(act="linear", clamp=None)
    torch.cuda.set_sync_debug_mode("error")
    try:
        got = gradients(lambda x: layer(x) / 8, x, layer.weight)
        r1_gradients(layer, x, layer.weight)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    close(got, gradients(lambda x: layer.exact(x) / 8, x, layer.weight), tolerance)
