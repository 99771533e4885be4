"""Each rank gets its `--local_rank`, however it is started."""

import importlib.util
import socket

import pytest
from dropin_kit import COMMAND, output

TRAIN = """
import argparse, os
parser = argparse.ArgumentParser()
parser.add_argument("--local_rank", type=int, default=0)
parser.add_argument("data")
assert parser.parse_args(["other"]).local_rank == 0
with open("rank" + os.environ.get("LOCAL_RANK", ""), "w") as file:
    file.write(str(parser.parse_args().local_rank))
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "train.py").write_text(TRAIN)
    return tmp_path


@pytest.mark.parametrize("launcher", ["torch.distributed.launch", "torch.distributed.run"])
def test_both_launchers(project, launcher):
    if not importlib.util.find_spec(launcher):
        pytest.skip(f"this torch has no {launcher}")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    options = ["--nproc_per_node=2", "--master_addr=127.0.0.1", f"--master_port={port}"]
    output(*COMMAND, "run", "-m", launcher, *options, "train.py", "data", cwd=project)
    assert {path.name: path.read_text() for path in project.glob("rank*")} == {
        "rank0": "0",
        "rank1": "1",
    }


def test_a_rank_that_is_given_counts(project):
    output(*COMMAND, "run", "train.py", "data", "--local_rank", "5", cwd=project, LOCAL_RANK="1")
    assert (project / "rank1").read_text() == "5"
