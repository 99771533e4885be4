"""The forks' forms of the layers, each built on a test network that is given the fork's shape."""

import layers_kit as kit
import torch
from layers_kit import assert_close, latents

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
