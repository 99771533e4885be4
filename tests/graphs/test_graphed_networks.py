"""`--graphs` finds the largest modules that can be captured, in whatever holds a StyleGAN layer."""

import random
import sys

import layers_kit as kit
import pytest
import torch
from graphs_kit import WARM, Net, step, warm
from layers_kit import assert_close, latents
from test_convergence import train

from stylegan_ops.dropin import graphing, tracing
from stylegan_ops.graphs import forward
from stylegan_ops.reads.redirect import redirect_of


@pytest.fixture
def compare(graphs, monkeypatch):
    """Runs a program from one seed without `--graphs`, and then with it."""
    monkeypatch.setattr(torch.nn.Module, "__call__", torch.nn.Module.__call__)

    def run(program, *tolerances):
        results = []
        for prepare in int, graphing.start:
            prepare()
            torch.manual_seed(0)
            random.seed(0)
            results.append([program(), random.random()])
        assert_close(*results, *tolerances)
        return sorted({text.split(" in ")[0][9:] for text in graphs.messages if "captured" in text})

    return run


@pytest.mark.parametrize("rebound", [True, False])
@pytest.mark.parametrize("family", kit.FAMILIES)
def test_generators_are_replayed_recognised_or_not(family, rebound, device, graphs, compare):
    def program():
        G, results = kit.generator(family, device, rebound=rebound), []
        for name, buffer in G.requires_grad_(False).named_buffers():
            buffer.requires_grad_("noise" in name)
        for noise_mode in "const", "random":
            # A backward pass that runs torch.nn's Python, as a GPU's may, is watched once more.
            for seed in range(WARM + 1):
                w = latents(1, device, seed).requires_grad_()
                results.append(step(G, w, noise_mode=noise_mode))
                if family == "nvlabs3":
                    G.input.transform[0, 2] += 0.1
        return results

    compare(program)
    assert graphs.captures == 4 and graphs.replays >= 8, graphs.messages


@pytest.mark.parametrize("family", kit.FAMILIES)
def test_training_goes_as_without_graphs(family, device, graphs, compare):
    def program():
        losses, moves = train(
            kit.generator(family, device), kit.discriminator(family, device), device
        )
        return torch.tensor(losses), moves

    compare(program, 5e-3, 0.01)
    assert graphs.replays > 80 and not graphs.said("changed"), graphs.messages


def _edit_a_table(source, patch):
    patch.setitem(source.bias_act.activation_funcs["lrelu"], "def_alpha", 0.9)


def _patch_a_helper(source, patch):
    convolve = source.modulated_conv2d
    patch.setattr(source, "modulated_conv2d", lambda *args, **kwargs: -convolve(*args, **kwargs))


def _patch_torch(source, patch):
    patch.setattr(torch.Tensor, "t", lambda weight: -weight.T)


@torch.no_grad()
@pytest.mark.parametrize("change", [_edit_a_table, _patch_a_helper, _patch_torch])
def test_a_patch_to_what_a_rebound_layer_stands_for(change, device, graphs, compare):
    def program():
        G, w = kit.generator("nvlabs2", device), latents(1, device)
        before = warm(G, lambda: w, noise_mode="const")
        with pytest.MonkeyPatch.context() as patch:
            change(kit.source_of(G), patch)
            after = G(w, noise_mode="const")
        assert not torch.allclose(after, *before[-1])
        return before, after

    compare(program)
    assert graphs.said("has changed")


GAIN = 1.0


@torch.no_grad()
@pytest.mark.parametrize("place", ["a helper's global", "torch's layer"])
def test_a_patch_to_what_a_traced_layer_has_inlined(place, device, graphs, compare):
    class Scaled(torch.nn.Module):
        def forward(self, x):
            return x * GAIN

    class ModulatedConv(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.affine, self.scaled = torch.nn.Linear(8, 3), Scaled()
            self.weight = torch.nn.Parameter(torch.randn(4, 3, 3, 3))

        def forward(self, x, w):
            x = x * self.scaled(self.affine(w))[:, :, None, None]
            return torch.nn.functional.conv2d(x, self.weight, padding=1)

    def program():
        net, x, w = ModulatedConv().to(device), torch.randn(2, 3, 8, 8), torch.randn(2, 8)
        results = [net(x.to(device), w.to(device)) for _ in range(WARM)]
        with pytest.MonkeyPatch.context() as patch:
            if place == "torch's layer":
                patch.setattr(torch.nn.functional, "linear", lambda x, weight, _: x @ weight.t())
            else:
                patch.setitem(globals(), "GAIN", 2.0)
            return results, net(x.to(device), w.to(device))

    tracing._consider(ModulatedConv)
    assert compare(program) == ["ModulatedConv"] and graphs.said("has changed")
    assert "modulated" in next(iter(redirect_of(ModulatedConv.forward).ours.__self__)).kinds


class Restorer(torch.nn.Module):
    def __init__(self, device):
        super().__init__()
        self.encoder, self.decoder = Net().to(device), kit.generator("rosinality", device)
        self.is_loud = False

    def forward(self, x):
        if self.is_loud:
            print("restoring")
        return self.decoder(self.encoder(x).repeat(1, 11)[:, :32].view(-1, 4, 8))


@torch.no_grad()
@pytest.mark.parametrize("is_loud, captured", [(False, ["Restorer"]), (True, ["Net", "Synthesis"])])
def test_the_largest_pure_modules_are_captured(is_loud, captured, device, graphs, compare, capsys):
    def program():
        net, loss = Restorer(device), torch.nn.Sequential(torch.nn.Tanh())
        net.is_loud = is_loud
        x = torch.randn(2, 4, device=device)
        return [loss(net(x)) for _ in range(3 * WARM)], capsys.readouterr().out

    assert compare(program) == captured
    assert graphs.said("(forward) uses print") == is_loud


@torch.no_grad()
def test_a_networks_own_hooks_run_around_its_graph(device, graphs, compare):
    def program():
        G, seen = kit.generator("nvlabs2", device), []
        G.register_forward_pre_hook(lambda _, inputs: inputs[0] * 2)
        G.register_forward_hook(lambda _, inputs, image: seen.append(image))
        return warm(G, lambda: latents(1, device)), seen, list(vars(G))

    assert compare(program) == ["SynthesisNetwork"]


@torch.no_grad()
def test_a_module_that_would_gain_nothing_gets_no_graph(device, graphs, compare, monkeypatch):
    monkeypatch.setattr(forward, "MICROSECONDS_PER_STEP", 0.01)
    assert not compare(lambda: warm(kit.generator("nvlabs2", device), lambda: latents(1, device)))
    assert graphs.said("would save no time")


def test_style_mixing_draws_on_the_host_and_replays_the_layers(device, graphs, compare):
    def program():
        G, results = kit.load("rosinality").Generator().to(device), []
        for _ in range(4 * WARM):
            styles = list(torch.randn(2, 3, 8, device=device))
            image, ws = G(styles, return_latents=True)
            results.append(torch.autograd.grad(image.square().sum(), [ws, *G.style.parameters()]))
        return results

    compare(program)
    assert graphs.said("random.randint") and graphs.said("captured the backward pass of Generator")


@torch.no_grad()
def test_the_rare_calls_without_mixing_share_that_graph(device, graphs, compare):
    def program():
        G = kit.load("rosinality").Generator().to(device)
        counts = [2, 2, 2, 1] * 3 * WARM
        return [G(list(torch.randn(count, 3, 8, device=device)))[0] for count in counts]

    assert compare(program) == ["Generator", "Sequential"]
    assert graphs.captures == 2


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_tracers_see_the_network_itself(device, graphs, compare):
    def program():
        G, w = kit.generator("nvlabs2", device), latents(1, device)
        warm(G, lambda: w, noise_mode="const")
        with kit.importing():
            return torch.compile(G, backend="eager", fullgraph=True)(w, noise_mode="const")

    compare(program)
    assert graphs.replays == 3


@torch.no_grad()
def test_odd_modules_run_as_ever(device, graphs, compare):
    class Unhashable(torch.nn.Tanh):
        __hash__ = None

    def program():
        scripted = torch.jit._script.script(torch.nn.Tanh())
        G, w = kit.generator("nvlabs2", device), latents(1, device)
        both = torch.nn.Sequential(G, scripted)
        return [Unhashable()(both(w)) for _ in range(3 * WARM)]

    assert compare(program) == ["SynthesisNetwork"]


def test_the_option_starts_it(monkeypatch):
    monkeypatch.setattr(torch.nn.Module, "__call__", torch.nn.Module.__call__)
    monkeypatch.setenv("STYLEGAN_OPS_GRAPHS", "1")
    kit.load("nvlabs2")
    assert torch.nn.Module.__call__.__globals__ is vars(sys.modules[graphing.__name__])
