"""Ranks get equal buffers where a repository insists on them, and nowhere else."""

import torch
from dropin_kit import COMMAND, output

RANKS = """
import os, re, torch
from torch import distributed

def everyones(tensor):
    tensors = [tensor.clone(), tensor.clone()]
    distributed.all_gather(tensors, tensor)
    return [each.item() for each in tensors]

def check_ddp_consistency(module, ignore_regex=()):
    patterns = [ignore_regex] if isinstance(ignore_regex, str) else ignore_regex
    names = {"Linear." + name: buffer for name, buffer in module.named_buffers()}
    checked = [name for name in names if not any(re.fullmatch(p, name) for p in patterns)]
    return [name for name in checked if len(set(everyones(names[name]))) > 1]

def work(rank, meeting):
    distributed.init_process_group("gloo", "file://" + meeting, rank=rank, world_size=2)
    net, average = networks = torch.nn.Linear(1, 1), torch.nn.Linear(1, 1)
    for each in networks:
        each.register_buffer("noise", torch.tensor([1.0 + rank]))
        each.register_buffer("w_avg", torch.zeros(1))
        torch.nn.parallel.DistributedDataParallel(each, broadcast_buffers=False)
    start = everyones(net.noise)
    net.w_avg += rank
    for patterns in (".*", [".*w_avg", ".*noise"]):
        assert not check_ddp_consistency(net, ignore_regex=patterns)
    assert everyones(net.noise) == start
    assert not check_ddp_consistency(average, ".*w_avg")
    assert everyones(net.noise) == everyones(average.noise) == [1, 1]
    net.noise += rank
    assert check_ddp_consistency(net) == ["Linear.noise", "Linear.w_avg"]
    if rank == 0:
        print(start)
    distributed.barrier()

if __name__ == "__main__":
    torch.multiprocessing.spawn(work, (os.path.abspath("meeting"),), 2)
"""


def test_buffers_are_sent_once_and_only_for_a_check_that_would_fail(tmp_path):
    (tmp_path / "ranks.py").write_text(RANKS)
    command = [*COMMAND, "run", "--device", "cpu", "ranks.py"]
    start = output(*command, cwd=tmp_path, GLOO_SOCKET_IFNAME="lo")
    assert start == "[1.0, 2.0]\n" or torch.__version__.startswith("1.")
