"""Each test runs on the GPU with real graphs, and on the CPU with a stand-in for them."""

import sys
from pathlib import Path

import pytest
import torch

sys.path.append(str(Path(__file__).resolve().parents[1] / "layers"))

_NEED_A_NEW_TORCH = ["test_ordering.py", "test_policy.py", "test_replays.py"]
collect_ignore = [] if hasattr(torch, "func") else _NEED_A_NEW_TORCH


@pytest.fixture
def graphs(device, monkeypatch):
    """Counts captures and replays, and holds the reasons given for running eagerly."""
    import graphs_kit

    return graphs_kit.watch(device, monkeypatch)
