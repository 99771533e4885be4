"""Each test runs on the GPU with real graphs, and on the CPU with a stand-in for them."""

import sys
from pathlib import Path

import pytest
import torch

from stylegan_ops.ops import plans

sys.path.append(str(Path(__file__).resolve().parents[1] / "layers"))

# The others need a new torch.
collect_ignore_glob = [] if hasattr(torch, "func") else ["test_[!d]*.py"]


@pytest.fixture
def graphs(device, monkeypatch):
    """Counts captures and replays, and holds the reasons given for running eagerly."""
    import graphs_kit

    yield graphs_kit.watch(device, monkeypatch)
    plans.forget()  # The stand-in's launches end with it.
