"""Forks of the known families, whose operators are rebound and whose layers are no longer known."""

import collections
import sys
from pathlib import Path

import pytest
import torch

from stylegan_ops.families.common import counts
from stylegan_ops.families.traced import replaced
from stylegan_ops.reads.redirect import redirect_of

sys.path.append(str(Path(__file__).resolve().parents[1] / "layers"))
import layers_kit as kit

IN_GROUPS = """\
        x = (self.blur(input) if self.downsample else input).flatten(0, 1)[None]
        if self.upsample:
            weight = kernels.transpose(1, 2).flatten(0, 1)
            y = torch.conv_transpose2d(x, weight, stride=2, groups=len(input))
            return self.blur(y.view(len(input), -1, *y.shape[2:]))
        stride, padding = (2, 0) if self.downsample else (1, self.padding)
        y = torch.conv2d(x, kernels.flatten(0, 1), None, stride, padding, groups=len(input))
        return y.view(len(input), -1, *y.shape[2:])
        pairs = zip("""
EDITS = {
    "nvlabs2": ("1e-8", "1e-3", "SynthesisLayer"),
    "nvlabs3": ("1e-8", "1e-3", "modulated_conv2d"),
    "rosinality": ("        pairs = zip(", IN_GROUPS, "StyledConv"),
}


@pytest.mark.parametrize("family", EDITS)
def test_an_edited_layer_is_traced_through_the_rebound_operators(family, device, tmp_path):
    old, new, target = EDITS[family]
    text = (kit.REPOSITORIES / f"{family}.py").read_text()
    assert old in text
    (tmp_path / f"{family}.py").write_text(text.replace(old, new))
    outcomes = []
    for rebound in False, True:
        network = kit.generator(family, device, rebound=rebound, folder=tmp_path)
        latents = kit.latents(2, device).requires_grad_()
        torch.manual_seed(0)
        image = network(latents, noise_mode="random")
        outcomes.append((image, torch.autograd.grad(image.pow(2).sum(), latents)))
    kit.assert_close(*outcomes)

    module = kit.source_of(network)
    functions = [getattr(each, "forward", each) for each in vars(module).values()]
    redirects = [redirect_of(each) for each in functions if hasattr(each, "__code__")]
    holders = [getattr(each.ours, "__self__", ()) for each in redirects if each]
    assert any("modulated" in program.kinds for programs in holders for program in programs)
    edited = getattr(getattr(module, target), "forward", getattr(module, target))
    assert id(edited.__code__) not in replaced.LAYERS


def test_a_hand_written_convolution_is_not_given_up_for_an_unproved_one(tmp_path):
    """The test network's loop over images is beyond the traces."""
    text = (kit.REPOSITORIES / "rosinality.py").read_text()
    (tmp_path / "rosinality.py").write_text(text.replace("weight + image", "weight - image"))
    network = kit.generator("rosinality", folder=tmp_path)
    network(kit.latents(2), noise_mode="random")
    programs = redirect_of(kit.source_of(network).StyledConv.forward).ours.__self__
    assert {each.refusal.partition(" (")[0] for each in programs} == {
        "it has no modulated convolution"
    }


def test_what_holds_hand_written_layers_keeps_its_code():
    module = kit.source_of(kit.generator("nvlabs2"))
    assert id(module.Conv2dLayer.forward.__code__) in replaced.LAYERS
    assert redirect_of(module.Discriminator.forward) is None


def test_counting_changes_no_result_and_says_why_a_layer_fell_back(monkeypatch):
    monkeypatch.setattr(counts, "_tallies", {"earlier": collections.Counter()})
    monkeypatch.setenv("STYLEGAN_OPS_VERBOSE", "1")
    images = []
    for rebound in False, True:
        network = kit.generator("rosinality", rebound=rebound)
        network.conv1.conv.register_forward_hook(lambda *_: None)
        images.append(network(kit.latents(2), noise_mode="const"))
    kit.assert_close(*images)
    assert any(line.endswith("its ModulatedConv2d has a hook") for line in counts.table())
