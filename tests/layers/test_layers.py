"""A rebound network against the same network on its own code: nothing but speed may differ."""

import copy
import io
import pickle
from functools import partial
from unittest import mock

import layers_kit as kit
import pytest
import torch
from harness import torchscript
from layers_kit import FAMILIES, assert_close, latents

from stylegan_ops.families.common import fusing

every_family = pytest.mark.parametrize("family", FAMILIES)
needs_torch_2 = pytest.mark.skipif(not hasattr(torch, "func"), reason="needs torch 2")


def compare(family, device, program, tolerance=1e-4, make=kit.generator):
    """Run `program(network)` from one seed, with and without rebinding."""
    results = []
    for rebound in True, False:
        network = make(family, device, rebound=rebound)
        torch.manual_seed(3)
        results.append([program(network), torch.rand(3, device=device)])
    assert_close(*results, tolerance)


def layers_named(network, *names):
    return [layer for layer in network.modules() if type(layer).__name__ in names]


def with_gradients(network, images, *inputs):
    sources = [t for t in (*inputs, *network.parameters(), *network.buffers()) if t.requires_grad]
    gradients = torch.autograd.grad(images.float().sin().sum(), sources, allow_unused=True)
    return images, images.stride(), gradients


@every_family
def test_each_layer_is_one_call_of_the_operator(family, device, fused_calls):
    G, D = kit.generator(family, device), kit.discriminator(family, device)
    D(G(latents(2, device)))
    weights = [
        layer.weight
        for network in (G, D)
        for layer in layers_named(network, "SynthesisLayer", "ToRGBLayer", "Conv2dLayer")
        + layers_named(network, "ModulatedConv2d", "EqualConv2d")
    ]
    assert sorted(call[1].data_ptr() for call in fused_calls) == sorted(
        w.data_ptr() for w in weights
    )
    if family != "nvlabs3":  # There the bias belongs to filtered_lrelu.
        assert all(call[3] is not None for call in fused_calls if call[2] is not None)


@every_family
@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("noise_mode", ["random", "const"])
def test_images_and_gradients(family, device, batch, noise_mode):
    def program(G):
        w = latents(batch, device).requires_grad_()
        for name, buffer in G.named_buffers():
            buffer.requires_grad_("noise" in name or "transform" in name)
        return with_gradients(G, G(w, noise_mode=noise_mode), w)

    compare(family, device, program)


@every_family
def test_a_hook_on_any_one_submodule_sees_what_it_saw(family, device):
    def program(G):
        seen = []
        for layer in G.modules():
            hook = layer.register_forward_hook(lambda _, x, y: seen.append([x[0], y, y.stride()]))
            seen.append([G(latents(batch, device)) for batch in (1, 2)])
            hook.remove()
        return seen

    compare(family, device, torch.no_grad()(program))


@every_family
def test_hooks_that_edit_values_and_gradients_take_effect(family, device):
    def program(G):
        results, w = [], latents(2, device).requires_grad_()
        for layer in list(G.modules())[1:]:
            hooks = [layer.register_forward_pre_hook(lambda _, x: (x[0] * 0.9, *x[1:]))]
            results.append(G(w))
            hooks.pop().remove()
            if hasattr(layer, "register_full_backward_pre_hook") and not hasattr(layer, "act_gain"):
                hooks.append(layer.register_full_backward_pre_hook(lambda _, g: (g[0] * 2,)))
                results.append(torch.autograd.grad(G(w).sum(), w))
                hooks.pop().remove()
        return results

    compare(family, device, program)


@pytest.mark.skipif(not hasattr(torch, "autocast"), reason="needs global hooks")
def test_a_global_hook_sees_every_submodule(device):
    def program(G):
        seen = []
        hook = torch.nn.modules.module.register_module_forward_hook(lambda *a: seen.append(a[2]))
        try:
            G(latents(1, device))
        finally:
            hook.remove()
        return seen

    compare("rosinality", device, program)


@every_family
def test_no_edit_is_missed(family, device):
    def program(G):
        images = [G(latents(1, device))]
        for tensor in [*G.parameters(), *G.buffers()]:
            tensor.data.mul_(0.8)
            images.append(G(latents(1, device), noise_mode="const"))
        return images

    compare(family, device, torch.no_grad()(program))


class Halving(torch.nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, *args, **kwargs):
        return self.inner(*args, **kwargs) / 2


def swap(parent, name):
    setattr(parent, name, Halving(getattr(parent, name)))


def subclass(parent, name):
    layer = getattr(parent, name)
    base = type(layer)
    members = {"forward": lambda *args, **kwargs: base.forward(*args, **kwargs) / 2}
    layer.__class__ = type("Child", (base,), members)


def patch_instance(parent, name):
    layer = getattr(parent, name)
    forward = layer.forward
    layer.forward = lambda *args, **kwargs: forward(*args, **kwargs) / 2


@every_family
@pytest.mark.parametrize("change", [swap, subclass, patch_instance])
@pytest.mark.parametrize("make", [kit.generator, kit.discriminator])
def test_any_one_submodule_may_be_replaced(family, device, change, make):
    def program(network):
        x = latents(1, device) if make is kit.generator else torch.ones(2, 3, 8, 8).to(device)
        results = []
        for index, parent in enumerate(network.modules()):
            for name, child in parent.named_children():
                if type(child) not in (torch.nn.ModuleList, torch.nn.Module):
                    changed = copy.deepcopy(network)
                    change(list(changed.modules())[index], name)
                    results.append(changed(x))
        return results

    compare(family, device, torch.no_grad()(program), make=make)


def test_an_edited_activation_is_used(monkeypatch):
    def program(G):
        with monkeypatch.context() as patches:
            patches.setitem(kit.source_of(G).bias_act.activation_funcs["lrelu"], "def_alpha", 0.6)
            return G(latents(2))

    compare("nvlabs2", "cpu", program)


@pytest.mark.parametrize("shape", [(1, 1, 8, 8), (2, 1, 8, 8), (8, 8), (2, 5, 8, 8), (2, 1, 1, 1)])
def test_noise_of_any_shape_that_broadcasts(device, shape):
    def operands():
        return [torch.randn(*each).to(device) for each in [(2, 6, 4, 4), (2, 8), shape]]

    compare("rosinality", device, lambda G: G.convs[0](*operands()))

    def program(G):
        x, _, noise = operands()
        f, weight = G.second.resample_filter, torch.randn(5, 6, 3, 3).to(device)
        y = kit.source_of(G).modulated_conv2d(x, weight, x[:, :, 0, 0], noise, 2, 1, 1, f)
        return y

    compare("nvlabs2", device, program)


@pytest.mark.parametrize("pad", [(1, 1), (2, 1), (0, 4), (1, 2, 2, 1)])
@pytest.mark.parametrize("index", [0, 1])
def test_a_blur_with_other_padding_or_taps(device, pad, index):
    def program(G):
        layer, results = [G.conv1, *G.convs][index], []
        x = torch.randn(2, layer.conv.weight.shape[2], 7, 6).to(device)
        for taps in 2, 3, 4:
            layer.conv.blur.pad, layer.conv.blur.kernel = pad, torch.rand(taps, taps).to(device)
            results.append(layer(x, latents(2, device)[:, 0]))
        return results

    compare("rosinality", device, program)


@every_family
def test_channels_last_weights_give_the_strides_that_they_gave(family, device):
    def program(G):
        for parameter in G.parameters():
            if parameter.dim() == 4:
                parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
        return with_gradients(G, G(latents(2, device)))

    compare(family, device, program)


@every_family
def test_a_result_may_be_changed_in_place_where_it_could(family, device):
    def program(G):
        x = torch.randn(2, 6, 8, 8).to(device).requires_grad_()
        if family == "rosinality":
            y = G.conv1.conv(x, latents(2, device)[:, 0])
        else:
            y = kit.source_of(G).modulated_conv2d(x, G.first.weight, x[:, :, 0, 0])
        return with_gradients(G, y.mul_(2).relu_(), x)

    compare(family, device, program)


@needs_torch_2
@every_family
def test_autocast_gives_the_dtypes_that_it_gave(family, device):
    def program(G):
        dtypes = []
        for layer in G.children():
            for each in layer if isinstance(layer, torch.nn.ModuleList) else [layer]:
                each.register_forward_hook(lambda _, x, y: dtypes.append(y.dtype))
        with torch.autocast(device, torch.bfloat16):
            return G(latents(2, device), noise_mode="const"), dtypes

    compare(family, device, program, 0.1)


@pytest.mark.parametrize(
    "options, is_one_product",
    [
        ({"return_latents": True}, True),
        ({"input_is_latent": True, "noise": [None, 0.5, None]}, True),
        ({"truncation": 0.5, "randomize_noise": False}, False),
    ],
)
@pytest.mark.parametrize("batch", [1, 3])
def test_latents_meet_all_affine_layers_at_once(
    device, options, is_one_product, batch, fused_calls
):
    def program(G):
        z = torch.randn(batch, 8).to(device).requires_grad_()
        image, ws = kit.source_of(G).Generator.forward(G, [z], **options)
        return with_gradients(G, image, z, *([] if ws is None else [ws])), ws

    compare("rosinality", device, program)
    first, second = (call[2] for call in fused_calls[:2])
    assert (second.data_ptr() == first.data_ptr() + 4 * first.numel()) == is_one_product


@pytest.mark.parametrize("family", ["nvlabs2", "nvlabs3"])
@pytest.mark.parametrize("is_guess_right", [True, False])
@pytest.mark.parametrize("batch", [1, 3])
def test_so_do_those_of_a_frozen_nvlabs_network(family, device, is_guess_right, batch, fused_calls):
    def program(G):
        if not is_guess_right:  # The layers are now listed in another order than they run in.
            G._modules["first"] = G._modules.pop("first")
        w = latents(batch, device).requires_grad_()
        return with_gradients(G.requires_grad_(False), G(w), w)

    compare(family, device, program)
    styles = [call[2] for call in fused_calls if call[2] is not None]
    assert any(each.storage_offset() > 0 for each in styles) == is_guess_right


@pytest.mark.parametrize("is_patched", [False, True])
def test_only_our_filtered_lrelu_may_be_given_padded_rows(device, is_patched, monkeypatch):
    G = kit.generator("nvlabs3", device)
    if is_patched:
        module = kit.source_of(G).filtered_lrelu
        monkeypatch.setattr(module, "filtered_lrelu", partial(module.filtered_lrelu))
    with mock.patch.object(fusing, "apply", wraps=fusing.apply) as apply:
        G(latents(2, device))
    assert {call[0][1].may_pad_rows for call in apply.call_args_list} == {not is_patched}


def test_stylegan3_tracks_its_magnitudes(device):
    compare("nvlabs3", device, lambda G: [G(latents(2, device), update_emas=True), G.state_dict()])


def test_a_wrong_resolution_raises_the_repositorys_own_error():
    with pytest.raises(AssertionError):
        kit.generator("nvlabs2").second(torch.ones(1, 6, 5, 5), torch.ones(1, 8))


@every_family
def test_checkpoints_hold_nothing_of_ours(family):
    G, plain = kit.generator(family), kit.generator(family, rebound=False)
    image = G(latents(1), noise_mode="const")
    assert [list(vars(m)) for m in G.modules()] == [list(vars(m)) for m in plain.modules()]
    assert b"stylegan_ops" not in pickle.dumps(G)
    assert_close(pickle.loads(pickle.dumps(G))(latents(1), noise_mode="const"), image)


@every_family
@pytest.mark.filterwarnings("ignore")
def test_a_trace_takes_another_batch(family):
    class Drawing(Halving):
        def forward(self, w):
            return self.inner(w, noise_mode="const")

    G, file = Drawing(kit.generator(family)), io.BytesIO()
    torchscript.save(torchscript.trace(G, latents(2)), file)
    assert_close(torchscript.load(io.BytesIO(file.getvalue()))(latents(3)), G(latents(3)))


@every_family
@pytest.mark.filterwarnings("ignore")
def test_a_trace_with_gradients_passes_torchs_check_without_them(family):
    class Whole(Halving):
        def forward(self, w):
            return self.judge(self.inner(w * 2, noise_mode="const"))

    network, w = Whole(kit.generator(family)), latents(2).requires_grad_()
    network.judge = kit.discriminator(family)
    assert_close(torchscript.trace(network, w)(w), network(w))


@needs_torch_2
@every_family
def test_torch_compile_makes_one_graph(family):
    G = kit.generator(family)
    torch._dynamo.reset()
    compiled = torch.compile(G, backend="eager", fullgraph=True)
    with kit.importing():  # The compiler imports the modules of the functions that it meets.
        assert_close(compiled(latents(2), noise_mode="const"), G(latents(2), noise_mode="const"))
