"""Under `--device cpu`, what names CUDA runs on the CPU, and on our kernels."""

import copy
import io
import pickle
import socket
import threading
import time
import zipfile
from unittest import mock

import torch
from dropin_kit import COMMAND, execute, isolated, output

import stylegan_ops
from stylegan_ops.native import library


@isolated
def test_tensors_and_modules():
    stylegan_ops.install(device="cpu")
    stylegan_ops.install(device="cpu")
    x, cuda = torch.ones(2), torch.device("cuda", 1)
    results = [
        *(x.cuda(), x.cuda(1, non_blocking=True), x.cuda(x.get_device()), x.pin_memory()),
        *(x.to("cuda:0"), x.to(cuda, torch.float32), x.to(0), x.to(device="cuda")),
        *(torch.ones(2, device=0), torch.ones_like(x, device=cuda), x.new_ones(2, device="cuda")),
        *(torch.tensor([1.0, 1.0], device="cuda"), torch.ones(2, pin_memory=True)),
        *(torch.cuda.FloatTensor([1, 1]), x.double().type("torch.cuda.FloatTensor")),
        x.double().type(torch.cuda.FloatTensor),
    ]
    assert all(type(y) is torch.Tensor and y.dtype == x.dtype and y.equal(x) for y in results)
    assert x.to(torch.float64).dtype == torch.float64 and x.to(x.long()).dtype == torch.int64
    model = torch.nn.DataParallel(torch.nn.Linear(2, 1).cuda().to(cuda).to(0), device_ids=[0])
    optimizer = torch.optim.Adam(model.parameters())
    for batch in torch.utils.data.DataLoader([x, x], pin_memory=True):
        copy.deepcopy(model)(batch.cuda()).sum().backward()
        optimizer.step()
    torch.set_default_tensor_type("torch.cuda.DoubleTensor")
    assert torch.ones(1).dtype == torch.float64


@isolated
def test_our_kernels_run_in_every_thread():
    stylegan_ops.install(device="cpu")
    results = []

    def work():
        x = torch.full([1, 2], -1.0, device="cuda")
        results.append(stylegan_ops.bias_act(x, torch.zeros(2).cuda(), act="lrelu", gain=1))

    native = library.load()
    with mock.patch.object(native, "sgo_bias_act", wraps=native.sgo_bias_act) as kernel:
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    assert kernel.call_count == 1 and torch.allclose(results[0], torch.tensor(-0.2))


@isolated
def test_random_numbers():
    earlier = torch.Generator()
    stylegan_ops.install(device="cpu")
    expected = torch.randn(3, generator=earlier.manual_seed(5))
    generator = torch.Generator(device="cuda").manual_seed(5)
    assert torch.randn(3, generator=generator, device="cuda").equal(expected)
    assert isinstance(generator, torch.Generator) and isinstance(earlier, torch.Generator)
    torch.cuda.manual_seed_all(5)
    state = torch.cuda.get_rng_state()
    assert torch.randn(3, device="cuda").equal(expected)
    torch.cuda.set_rng_state(state)
    assert torch.randn(3).equal(expected)


@isolated
def test_events_streams_and_questions():
    stylegan_ops.install(device="cpu")
    torch.cuda.set_device(1)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    side = torch.cuda.Stream()
    clock = mock.patch.object(time, "perf_counter", side_effect=[2.0, 2.5])
    with torch.cuda.device(0), torch.cuda.stream(side), clock:
        start.record(torch.cuda.current_stream("cuda"))
        end.record()
    torch.cuda.current_stream().wait_stream(side)
    end.synchronize(), torch.cuda.synchronize(), torch.cuda.reset_peak_memory_stats()
    assert start.elapsed_time(end) == 500 and torch.cuda.max_memory_allocated("cuda") == 0
    assert not torch.cuda.is_available() and torch.cuda.device_count() == 1
    assert torch.cuda.is_available()  # As scripts do that have no way for the CPU.


def saved_on_a_gpu(tensor):
    plain, result = io.BytesIO(), io.BytesIO()
    torch.save(tensor, plain)
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(result, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"\3\0\0\0cpu", b"\6\0\0\0cuda:1"))
    assert b"cuda:1" in result.getvalue()
    return result.getvalue()


@isolated
def test_checkpoints(tmp_path):
    stylegan_ops.install(device="cpu")
    x = torch.arange(3.0)
    for place in (
        None,
        "cuda",
        torch.device("cuda:0"),
        {"cuda:1": "cuda:0"},
        lambda s, _: s.cuda(0),
    ):
        assert torch.load(io.BytesIO(saved_on_a_gpu(x)), map_location=place).equal(x)
    torch.jit.trace(torch.nn.Linear(3, 1), x).save(str(tmp_path / "traced.pt"))
    assert torch.jit.load(str(tmp_path / "traced.pt"), "cuda").cuda()(x).shape == (1,)


def scriptable(x):
    return x + torch.ones(2)


@isolated
def test_torchs_own_machinery_still_works():
    stylegan_ops.install(device="cpu")
    assert torch.jit.script(scriptable)(torch.ones(2)).tolist() == [2, 2]
    assert pickle.loads(pickle.dumps(torch.zeros)) is torch.zeros
    if hasattr(torch, "set_default_device"):
        with torch.device("meta"):
            assert torch.ones(1).is_meta
        with torch.device("cuda"):
            assert torch.ones(1).item() == 1


RANKS = """
import sys, torch
def work(rank):
    address = "tcp://127.0.0.1:" + sys.argv[1]
    torch.distributed.init_process_group("nccl", address, rank=rank, world_size=2)
    model = torch.nn.Linear(1, 1).cuda(rank)
    parallel = torch.nn.parallel.DistributedDataParallel(model, [rank], output_device=rank)
    parallel(torch.full([1], 1.0 + rank, device=rank)).backward()
    assert model.weight.grad.item() == 1.5
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
if __name__ == "__main__":
    torch.multiprocessing.spawn(work, nprocs=2)
"""


def test_ranks_in_child_processes(tmp_path):
    (tmp_path / "ranks.py").write_text(RANKS)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [*COMMAND, "run", "--device", "cpu", "ranks.py", port]
    output(*command, cwd=tmp_path, GLOO_SOCKET_IFNAME="lo")


def test_it_is_never_automatic_but_is_advised(tmp_path):
    (tmp_path / "draw.py").write_text("import torch\ntorch.ones(1).cuda()")
    result = execute(*COMMAND, "run", "draw.py", cwd=tmp_path, CUDA_VISIBLE_DEVICES="")
    assert result.returncode == 1 and "--device cpu" in result.stderr.splitlines()[-1]
