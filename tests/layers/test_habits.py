"""Random habits, done to each family's network with and without rebinding, have the same effect."""

from unittest import mock

import habits
import layers_kit as kit
import pytest
import torch
from layers_kit import assert_close

NETWORKS = [(family, kit.generator) for family in kit.FAMILIES]
NETWORKS += [("nvlabs2", kit.discriminator), ("rosinality", kit.discriminator)]
every_network = pytest.mark.parametrize("family, make", NETWORKS)

SCENES = 14


def call(network, batch, device, noise_mode):
    """Returns the input, the loss and the result."""
    if type(network).__name__ == "Discriminator":
        x = (
            torch.linspace(0, 50, batch * 192)
            .sin()
            .view(batch, 3, 8, 8)
            .to(device)
            .requires_grad_()
        )
        y = network(x)
    else:
        x = kit.latents(batch, device).requires_grad_()
        y = network(x, noise_mode=noise_mode)
    return x, y.sin().sum(), y


def play(network, device, seed, chosen):
    with habits.Scene(network, seed) as scene:
        for habit in chosen(scene):
            habit(scene)
        torch.manual_seed(seed)
        x, loss, y = call(network, 1 + seed % 2, device, scene.random.choice(["const", "random"]))
    loss.backward()
    gradients = {name: each.grad for name, each in network.named_parameters()}
    return y, x.grad, gradients, scene.seen, torch.rand(2, device=device)


def compare(family, make, device, seed, chosen):
    ours, theirs = (
        play(make(family, device, rebound=r), device, seed, chosen) for r in (True, False)
    )
    assert_close(ours, theirs, 3e-4)


@every_network
@pytest.mark.parametrize("seed", range(SCENES))
def test_some_habits_at_once(family, make, device, seed):
    seed += 100 * NETWORKS.index((family, make))
    compare(family, make, device, seed, lambda scene: scene.random.sample(habits.BEFORE_FORWARD, 3))


@pytest.mark.parametrize("family", kit.FAMILIES)
@pytest.mark.parametrize("seed", range(2))
def test_a_hook_on_the_affine_layer_may_replace_the_weight(family, device, seed):
    compare(family, kit.generator, device, seed, lambda scene: [habits.edit_a_weight_from_a_hook])


@every_network
def test_each_function_of_the_repository_or_of_torch_may_be_patched(family, make):
    networks = [make(family, rebound=rebound) for rebound in (True, False)]
    for seed in range(40):
        habit = habits.patch_torch if seed % 2 else habits.patch_a_function
        ours, theirs = (
            play(each, "cpu", seed, lambda _, habit=habit: [habit]) for each in networks
        )
        assert_close(ours, theirs, 3e-4)


@every_network
@pytest.mark.parametrize("edit", habits.BEFORE_BACKWARD)
@pytest.mark.parametrize("batch", [1, 2])
def test_gradients_are_those_of_the_forward_pass_that_ran(family, make, device, edit, batch):
    results = []
    for rebound in True, False:
        network = make(family, device, rebound=rebound)
        x, loss, _ = call(network, batch, device, "const")
        if rebound:
            edit(network)
            network.requires_grad_(False)
        (slope,) = torch.autograd.grad(loss, x, create_graph=True)
        network.requires_grad_(True)
        (loss + slope.square().sum()).backward()
        results.append([slope, {name: each.grad for name, each in network.named_parameters()}])
    assert_close(*results, 3e-4)


@every_network
def test_the_layers_are_ours_again_when_a_patch_has_gone(family, make, fused_calls):
    network = make(family)
    call(network, 2, "cpu", "const")
    usual = len(fused_calls)
    with habits.Scene(network, 0) as scene:
        scene.patch(torch.Tensor, "__mul__")
        call(network, 2, "cpu", "const")
    assert len(fused_calls) == usual > 0
    call(network, 2, "cpu", "const")
    assert len(fused_calls) == 2 * usual


def test_on_the_cpu_nan_stays_nan():
    G = kit.generator("nvlabs2")
    G.first.weight.data[0, 0, 0, 0] = float("nan")
    assert G(kit.latents(1)).isnan().all()


def test_a_weight_for_each_image_runs_the_repositorys_code(device):
    results = []
    for rebound in True, False:
        layer, calls = kit.generator("rosinality", device, rebound=rebound).convs[1], []
        layer.conv.weight.data = torch.randn(2, 4, 5, 3, 3).to(device)
        layer.conv.modulation.register_forward_hook(lambda *_, calls=calls: calls.append(1))
        y = layer(torch.randn(2, 5, 4, 4).to(device), kit.latents(2, device)[:, 0])
        results.append([y, calls, torch.rand(2, device=device)])
    assert_close(*results)


def test_a_wrapper_that_the_same_file_adds_still_runs(tmp_path):
    wrapping = """
def silenced(kind, forward):
    kind.forward = lambda *args, **kwargs: forward(*args, **kwargs) * 0

silenced(ToRGB, ToRGB.forward)
"""
    (tmp_path / "wrapped.py").write_text(
        (kit.REPOSITORIES / "rosinality.py").read_text() + wrapping
    )
    network = kit.load("wrapped", folder=tmp_path).Synthesis()
    assert [network(kit.latents(batch)).abs().sum().item() for batch in (1, 2)] == [0, 0]


def test_stylegan3s_waves_may_reach_the_nyquist_frequency(device):
    inputs = [kit.generator("nvlabs3", device, rebound=r).input for r in (True, False)]
    for each in inputs:
        each.bandwidth = each.sampling_rate / 2
    assert_close(*(each(kit.latents(2, device)[:, 0]) for each in inputs))


@pytest.mark.skipif(not hasattr(torch, "func"), reason="needs 16-bit products on the CPU")
def test_an_affine_layers_gradient_overflows_no_sooner(device):
    gradients = []
    for rebound in True, False:
        layer = kit.generator("rosinality", device, rebound=rebound).conv1.conv.modulation.half()
        layer.weight.data.fill_(100)
        layer.scale, x = 0.001, torch.ones(1, 8).to(layer.weight).requires_grad_()
        y = layer(x)
        gradients.append(torch.autograd.grad(y, x, torch.full_like(y, 1000))[0])
    assert_close(*gradients, 1e-2)


@pytest.mark.skipif(not hasattr(torch, "func"), reason="needs torch.fx")
def test_torch_fx_traces_what_it_traced():
    D, x = kit.discriminator("rosinality"), torch.randn(2, 3, 8, 8)
    assert_close(torch.fx.symbolic_trace(D)(x), D(x))


@pytest.mark.skipif(not hasattr(torch, "compiler"), reason="needs torch.compile")
@pytest.mark.parametrize("place", ["upfirdn2d", "Blur.forward", "torch.cat"])
def test_a_patch_after_torch_compile_is_seen(place):
    G = kit.generator("rosinality")
    layer, (*path, name) = G.convs[0], place.split(".")
    operands = torch.randn(2, 6, 4, 4), kit.latents(2)[:, 0], torch.randn(1, 1, 8, 8)
    torch._dynamo.reset()
    compiled = torch.compile(layer, backend="eager")
    with habits.Scene(G, 0) as scene, kit.importing():  # The compiler imports `op` by its name.
        before, holder = compiled(*operands), kit.source_of(G)
        holder = getattr(holder, path[0]) if path else holder
        function = torch.vstack if name == "cat" else getattr(holder, name)
        scene.enter_context(mock.patch.object(holder, name, lambda *a, **k: function(*a, **k) * 2))
        assert_close(compiled(*operands), layer(*operands))
        assert not torch.allclose(before, layer(*operands))
