"""A traced network under `graphed`. The layers that a trace has taken in are never seen to run."""

import sys
from pathlib import Path

import fork_habits as habits
import pytest
import torch
from forks_kit import assert_alike, random
from spellings import Styled

from stylegan_ops import graphed
from stylegan_ops.dropin import tracing
from stylegan_ops.ops import plans
from stylegan_ops.reads.redirect import copy_of
from stylegan_ops.recognition.candidates import Evidence

sys.path += [str(Path(__file__).resolve().parents[1] / name) for name in ("graphs", "layers")]
pytestmark = pytest.mark.skipif(not hasattr(torch, "func"), reason="graphs need a newer torch")


class Network(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.styled, self.last = Styled("bias act gain", 2), habits.Base()

    def forward(self, x, latent):
        return self.last(self.styled(x, latent)[..., :3])


own_forward = copy_of(Network.forward)
tracing.attach(Network.forward, Evidence.STYLEGAN)


def test_a_replay_follows_what_only_the_trace_has_read(device, monkeypatch, request):
    import graphs_kit

    graphs = graphs_kit.watch(device, monkeypatch)
    request.addfinalizer(plans.forget)
    network = graphed(Network().to(device))
    x, latent = random(2, 3, 2, 2, device=device), random(2, 5, device=device)
    for gain in 2.0, 7.0:
        monkeypatch.setattr(habits, "GAIN", gain)
        before = graphs.replays
        with torch.no_grad():
            for _ in range(10):
                assert_alike([network(x, latent)], [own_forward(network, x, latent)])
        assert graphs.replays > before, graphs.messages
