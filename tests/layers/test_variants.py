"""The forks' forms of the layers, each built on a test network that is given the fork's shape."""

import layers_kit as kit
import pytest
import torch
from layers_kit import assert_close, latents

from stylegan_ops.families.common.running import known_as
from stylegan_ops.families.rosinality import layers as rosinality
from stylegan_ops.families.rosinality.table import BASICSR_SMOOTH
from stylegan_ops.families.stylegan2 import layers as stylegan2
from stylegan_ops.families.stylegan3 import layers as stylegan3


def theirs(*args, **kwargs):
    return "the repository's own code"


def test_a_portrait_gets_noise_of_half_the_width():
    G, x, w = kit.generator("nvlabs2"), torch.randn(2, 6, 4, 2), latents(2)[:, 0]
    module, layer = kit.source_of(G), G.second
    forward = stylegan2.portrait_synthesis_layer(module, theirs)
    layer.square = True
    assert forward(layer, x, w, "random", True, 1) == theirs()
    layer.square = False
    torch.manual_seed(0)
    noise = torch.randn(2, 1, 8, 4) * layer.noise_strength
    options = 2, 1, 1, layer.resample_filter, True, False
    y = module.modulated_conv2d(x, layer.weight, layer.affine(w), noise, *options)
    torch.manual_seed(0)
    assert_close(
        forward(layer, x, w, "random", True, 1),
        module.bias_act.bias_act(y, layer.bias, 1, "lrelu", clamp=2),
    )


def test_stylegan_xls_input_is_contiguous():
    G, w = kit.generator("nvlabs3", rebound=False), latents(2)[:, 0]
    y = stylegan3.contiguous_synthesis_input(kit.source_of(G), theirs)(G.input, w)
    assert y.is_contiguous()
    assert_close(y, G.input(w))


def test_a_forks_added_option_sends_the_call_to_its_own_code():
    G, x, w = kit.generator("rosinality"), torch.randn(2, 5, 4, 4), latents(2)[:, 0]
    conv = G.convs[1].conv
    forward = rosinality.extended_modulated_conv2d(kit.source_of(G), theirs)
    assert_close(forward(conv, x, w, False, external=None), conv(x, w))
    assert forward(conv, x, w, True) == forward(conv, x, w, external=w) == theirs()


@pytest.mark.parametrize("index, mode", [(0, "downsample"), (1, "upsample"), (2, None)])
def test_basicsr_names_things_otherwise(index, mode, monkeypatch):
    G = kit.generator("rosinality")
    module, conv = kit.source_of(G), [G.conv1, *G.convs][index].conv
    monkeypatch.setattr(known_as(module.Blur.forward), "meaning", BASICSR_SMOOTH)
    conv.sample_mode, conv.smooth, conv.eps = mode, getattr(conv, "blur", None), 1e-8
    x, w = torch.randn(2, conv.weight.shape[2], 4, 4), latents(2)[:, 0]
    forward = rosinality.basicsr_modulated_conv2d(module, theirs)
    assert_close(forward(conv, x, w), conv(x, w))
    conv.eps = 1e-3
    assert forward(conv, x, w) == theirs()
