"""The signature, and errors that name the argument and its value."""

import inspect

import numpy as np
import pytest
import torch
from harness.calls import close, noise
from modulated_kit import SHAPE, Layer

import stylegan_ops


def test_the_signature():
    parameters = inspect.signature(stylegan_ops.modulated_conv2d).parameters.values()
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    assert str(bare) == (
        "(x, weight, styles, b=None, noise=None, *, demodulate=True, normalize=None, "
        "weight_gain=1, input_gain=None, noise_gain=None, f=None, up=1, down=1, padding=0, "
        "flip_weight=True, act='linear', alpha=None, gain=None, clamp=None, impl='cuda')"
    )


ones = torch.ones
# argument, value, error, a text that shows the value
BAD = [
    ("x", [[1.0]], TypeError, "list"),
    ("x", ones(SHAPE, dtype=torch.int64), TypeError, "int64"),
    ("x", ones(16, 6, 8), ValueError, "16, 6, 8"),
    ("weight", None, TypeError, "None"),
    ("weight", ones(1, 16, 16, 3, 3), ValueError, "1, 16, 16, 3, 3"),
    ("weight", ones(16, 15, 3, 3), ValueError, "16, 15, 3, 3"),
    ("weight", ones(16, 16, 0, 3), ValueError, "16, 16, 0, 3"),
    ("weight", ones(16, 16, 3, 3, dtype=torch.int32), TypeError, "int32"),
    ("styles", None, ValueError, "None"),  # with demodulation
    ("styles", ones(1, 16), ValueError, "1, 16"),
    ("styles", ones(2, 15), ValueError, "2, 15"),
    ("styles", ones(2, 16, 1, 1), ValueError, "2, 16, 1, 1"),
    ("styles", ones(2, 16).to_sparse(), TypeError, "sparse"),
    ("b", ones(15), ValueError, "15"),
    ("b", ones(1, 16, 1, 1), ValueError, "1, 16, 1, 1"),
    ("b", 1.5, TypeError, "float"),
    ("noise", ones(6, 8), ValueError, "6, 8"),
    ("noise", ones(3, 1, 12, 16), ValueError, "3, 1, 12, 16"),
    ("noise", ones(2, 16, 12, 16), ValueError, "2, 16, 12, 16"),
    ("noise", ones(1, 1, 1, 12, 16), ValueError, "1, 1, 1, 12, 16"),
    ("noise", ones(12, 16, dtype=torch.int64), TypeError, "int64"),
    ("noise_gain", ones(2), ValueError, "2"),
    ("noise_gain", "0.1", TypeError, "str"),
    ("input_gain", ones(15), ValueError, "15"),
    ("input_gain", ones(1, 2, 16), ValueError, "1, 2, 16"),
    ("normalize", "l2", ValueError, "l2"),
    ("weight_gain", "2", TypeError, "2"),
    ("f", ones(2, 2, 2), ValueError, "2, 2, 2"),
    ("f", [1, 3, 3, 1], TypeError, "list"),
    ("up", 0, ValueError, "0"),
    ("up", 1.5, TypeError, "1.5"),
    ("down", -2, ValueError, "-2"),
    ("padding", -20, ValueError, "-20"),
    ("padding", 2**62, ValueError, str(2**62)),
    ("padding", [1, 2, 3], ValueError, "1, 2, 3"),
    ("act", "gelu", ValueError, "gelu"),
    ("alpha", "steep", TypeError, "steep"),
    ("gain", "2", TypeError, "2"),
    ("clamp", -1, ValueError, "-1"),
    ("impl", "fast", ValueError, "fast"),
]


@pytest.mark.parametrize(
    "name, value, error, shown", [pytest.param(*row, id=f"{row[0]}-{row[3]}") for row in BAD]
)
def test_a_bad_argument_is_named_and_does_no_harm(name, value, error, shown, x):
    layer = Layer("up").to(x.device)
    value = value.to(x.device) if torch.is_tensor(value) else value
    with pytest.raises(error, match=rf"\b{name}\b") as raised:
        stylegan_ops.modulated_conv2d(**{"x": x, **layer.arguments(x), name: value})
    assert shown in str(raised.value)
    close(layer(x), layer.exact(x))


@pytest.mark.gpu
@pytest.mark.parametrize("here, there", [("cpu", "cuda"), ("cuda", "cpu")])
@pytest.mark.parametrize("kind", ["stylegan2", "up", "stylegan3"])
def test_a_tensor_on_another_device_is_named(kind, here, there):
    layer, x = Layer(kind).to(here), noise(*SHAPE, device=here)
    for name, value in layer.arguments(x).items():
        if torch.is_tensor(value):
            with pytest.raises(ValueError, match=rf"\b{name}\b.*{there}"):
                layer(x, **{name: value.to(there)})
    close(layer(x), layer.exact(x))


def test_numpy_scalars_are_accepted_and_never_mistaken_for_each_other(x):
    layer = Layer("stylegan3").to(x.device)
    for padding in np.int8(-1), np.uint8(255), np.int64(2):
        options = {"padding": [padding, 0, 0, 0], "weight_gain": np.float32(0.5)}
        want = layer.exact(x, padding=[int(padding), 0, 0, 0], weight_gain=0.5)
        close(layer(x, **options), want)


def test_a_good_call_does_not_excuse_a_bad_one_with_equal_values(x):
    layer = Layer("up").to(x.device)
    layer(x, up=2)
    with pytest.raises(TypeError, match="up"):
        layer(x, up=2.0)
