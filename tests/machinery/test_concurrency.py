"""Threads, processes, streams and CUDA graphs."""

import concurrent.futures
import multiprocessing
import sys
import threading

import pytest
import torch
from harness.calls import KERNELS, Layer, close, gradients, layer_and_input, noise
from harness.processes import isolated

from stylegan_ops.ops import plans


def check_every_kernel(device="cpu", shape=(2, 3, 7, 9), seed=1):
    for op in KERNELS:
        layer, x = Layer(op, seed).to(device), noise(*shape, device=device, seed=seed)
        close(layer(x), layer.exact(x))


LARGE = (4, 3, 150, 150)  # work for several threads


@pytest.mark.parametrize("op", KERNELS)
def test_any_number_of_cpu_threads_gives_the_same_bits(op):
    layer, x = layer_and_input(op, shape=(7, 3, 401, 397))
    before, results = torch.get_num_threads(), []
    try:
        for threads in 1, 2, 5, 16, 300:
            torch.set_num_threads(threads)
            results.append(layer(x))
    finally:
        torch.set_num_threads(before)
    assert all(torch.equal(y, results[0]) for y in results[1:])


@isolated
def test_eight_threads_make_their_first_call_at_once(device):
    torch.set_num_threads(3)
    barrier = threading.Barrier(8)

    def first_call(seed):
        barrier.wait()
        check_every_kernel(device, LARGE, seed)

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(first_call, range(8)))


@isolated
def test_threads_share_plans_while_they_are_made_and_dropped(device):
    """Above all for free-threaded Python. With a GIL, threads switch as often as it allows."""
    sys.setswitchinterval(1e-6)
    plans.MOST_PLANS = 4

    def repeat(seed):
        layers = [Layer(op, seed).to(device) for op in KERNELS]
        images = [noise(1, 3, 5, width, device=device, seed=seed) for width in (5, 6)]
        calls = [(layer, x, gradients(layer.exact, x)) for layer in layers for x in images]
        for layer, x, want in calls * 10:
            close(gradients(layer, x), want)

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(repeat, range(8)))


def wait_then_check(barrier, device):
    barrier.wait()
    check_every_kernel(device)


@isolated
def test_eight_processes_make_their_first_call_at_once(device):
    context = multiprocessing.get_context("fork")
    arguments = context.Barrier(8), device
    workers = [context.Process(target=wait_then_check, args=arguments) for _ in range(8)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0] * 8


class Resampled(torch.utils.data.Dataset):
    def __init__(self, layer, x):
        self.layer, self.x = layer.requires_grad_(False), x

    def __len__(self):
        return 2

    def __getitem__(self, threads_less_one):
        # torch's own OpenMP threads don't survive a fork, so only our kernel gets more than one.
        torch.set_num_threads(threads_less_one + 1)
        y = self.layer(self.x)
        torch.set_num_threads(1)
        return y


@pytest.mark.parametrize("op", KERNELS)
@isolated
def test_a_forked_worker_after_the_parent_used_the_kernels(op):
    torch.set_num_threads(3)
    layer, x = layer_and_input(op, shape=LARGE)
    want = layer(x)
    loader = torch.utils.data.DataLoader(
        Resampled(layer, x), None, num_workers=2, multiprocessing_context="fork", timeout=60
    )
    close(list(loader), [want, want])


@pytest.mark.gpu
def test_a_fresh_thread_whose_only_cuda_call_is_ours():
    for op in KERNELS:
        layer, x = layer_and_input(op, "cuda")
        layer(x)  # leaves a block in torch's cache, so that the thread need not allocate
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            close(pool.submit(layer, x).result(), layer.exact(x))


@pytest.mark.gpu
@pytest.mark.parametrize("op", KERNELS)
def test_two_streams_at_once_with_different_filters(op):
    layers = [Layer(op, seed).cuda() for seed in (1, 2)]
    x = noise(8, 3, 200, 200, device="cuda")
    want = [gradients(layer, x) for layer in layers]
    streams, got = [torch.cuda.Stream() for _ in layers], []
    torch.cuda.synchronize()
    for _ in range(10):
        for layer, stream in zip(layers, streams):
            with torch.cuda.stream(stream):
                late = torch.zeros_like(x)
                torch.cuda._sleep(10**6)  # a launch on any other stream would read the zeros
                got.append(gradients(layer, late.copy_(x)))
    torch.cuda.synchronize()
    close(got, want * 10, 0)


@pytest.mark.gpu
@isolated
def test_a_cuda_graph_captures_the_very_first_call():
    network = torch.nn.Sequential(*map(Layer, KERNELS)).cuda()
    x = noise(2, 3, 20, 20, device="cuda")
    gradients(torch.sin, x)  # starts autograd's thread, which torch does not do under capture
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = gradients(network, x, *network.parameters())
    for seed in (1, 2):
        x.copy_(noise(*x.shape, seed=seed))
        network[1].f.mul_(0.9)
        graph.replay()
        close(results, gradients(network, x, *network.parameters()), 0)


@pytest.mark.gpu
@pytest.mark.parametrize("op", KERNELS)
def test_nothing_waits_for_the_gpu(op):
    layer, x = layer_and_input(op, "cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        got = gradients(layer, x)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    close(got, gradients(layer.exact, x))


@pytest.mark.gpu
def test_tensors_on_the_second_gpu_while_the_first_is_current():
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs; tests/native has the same on the stand-in driver")
    check_every_kernel("cuda:1")
    assert torch.cuda.current_device() == 0
