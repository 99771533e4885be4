"""The signatures, and errors that name the argument and its value."""

import inspect

import numpy as np
import pytest
import torch
from harness.calls import KERNELS, OPERATORS, close, layer_and_input

import stylegan_ops

RESAMPLING = "padding=0, flip_filter=False, gain=1, impl='cuda'"
SIGNATURES = {
    "bias_act": "x, b=None, dim=1, act='linear', alpha=None, gain=None, clamp=None, impl='cuda'",
    "upfirdn2d": "x, f, up=1, down=1, " + RESAMPLING,
    "filter2d": "x, f, " + RESAMPLING,
    "upsample2d": "x, f, up=2, " + RESAMPLING,
    "downsample2d": "x, f, down=2, " + RESAMPLING,
    "setup_filter": "f, device=device(type='cpu'), normalize=True, flip_filter=False, gain=1, "
    "separable=None",
    "filtered_lrelu": "x, fu=None, fd=None, b=None, up=1, down=1, padding=0, "
    "gain=1.4142135623730951, slope=0.2, clamp=None, flip_filter=False, impl='cuda'",
    "conv2d_resample": "x, w, f=None, up=1, down=1, padding=0, groups=1, flip_weight=True, "
    "flip_filter=False",
}


@pytest.mark.parametrize("name", SIGNATURES)
def test_the_signature_is_nvlabs(name):
    parameters = inspect.signature(getattr(stylegan_ops, name)).parameters.values()
    plain = [str(parameter.replace(annotation=parameter.empty)) for parameter in parameters]
    assert ", ".join(plain) == SIGNATURES[name]


ones = torch.ones
# operators, argument, value, error, a text that shows the value
BAD = [
    (OPERATORS, "x", [[1.0]], TypeError, "list"),
    (OPERATORS, "x", ones(2, 3, 7, 9, dtype=torch.int64), TypeError, "int64"),
    (OPERATORS, "x", ones(2, 3, 7, 9, dtype=torch.complex64), TypeError, "complex64"),
    (OPERATORS, "x", ones(2, 3, 7, 9).to_sparse(), TypeError, "sparse"),
    (OPERATORS[1:], "x", ones(3, 7, 9), ValueError, "3, 7, 9"),
    (OPERATORS[:-1], "impl", "fast", ValueError, "fast"),
    (["bias_act", "filtered_lrelu"], "b", ones(4), ValueError, "4"),
    (["bias_act", "filtered_lrelu"], "b", ones(1), ValueError, "1"),
    (["bias_act", "filtered_lrelu"], "b", ones(1, 3), ValueError, "1, 3"),
    (["bias_act", "filtered_lrelu"], "b", ones(3, dtype=torch.int32), TypeError, "int32"),
    (["bias_act", "filtered_lrelu"], "b", ones(3).to_sparse(), TypeError, "sparse"),
    (["bias_act", "filtered_lrelu"], "b", 1.5, TypeError, "float"),
    (["bias_act", "filtered_lrelu"], "clamp", -1, ValueError, "-1"),
    (["bias_act", "filtered_lrelu"], "clamp", float("nan"), ValueError, "nan"),
    (OPERATORS[:-1], "gain", "2", TypeError, "2"),
    (["bias_act"], "act", "gelu", ValueError, "gelu"),
    (["bias_act"], "dim", 4, ValueError, "4"),
    (["bias_act"], "dim", 1.0, TypeError, "1.0"),
    (["bias_act"], "alpha", "steep", TypeError, "steep"),
    (["filtered_lrelu"], "slope", None, TypeError, "None"),
    (["upfirdn2d", "upsample2d", "filtered_lrelu", "conv2d_resample"], "up", 0, ValueError, "0"),
    (["upfirdn2d", "upsample2d", "filtered_lrelu", "conv2d_resample"], "up", 1.5, TypeError, "1.5"),
    (["upfirdn2d", "upsample2d", "filtered_lrelu"], "up", 2**40, ValueError, str(2**40)),
    (["upfirdn2d", "downsample2d", "filtered_lrelu"], "down", -2, ValueError, "-2"),
    (["upfirdn2d", "downsample2d"], "down", [1, 2, 3], ValueError, "1, 2, 3"),
    (["upfirdn2d", "filtered_lrelu"], "padding", -20, ValueError, "-20"),
    (["upfirdn2d", "filtered_lrelu"], "padding", 2**62, ValueError, str(2**62)),
    (
        ["upfirdn2d", "filtered_lrelu"],
        "padding",
        [-(2**40), 2**40 + 30, 9, 9],
        ValueError,
        str(2**40),
    ),
    (OPERATORS[1:], "padding", [1, 2, 3], ValueError, "1, 2, 3"),
    (OPERATORS[1:], "padding", [1, 2.5], TypeError, "2.5"),
    (["upfirdn2d", "filter2d", "conv2d_resample"], "f", ones(2, 2, 2), ValueError, "2, 2, 2"),
    (["upfirdn2d", "upsample2d"], "f", ones(0), ValueError, "0"),
    (["upfirdn2d", "downsample2d"], "f", [1, 3, 3, 1], TypeError, "list"),
    (["upfirdn2d"], "f", ones(4, 4, dtype=torch.int64), TypeError, "int64"),
    (["filtered_lrelu"], "fu", ones(2, 2, 2), ValueError, "2, 2, 2"),
    (["filtered_lrelu"], "fd", ones(3, 0), ValueError, "3, 0"),
    (["conv2d_resample"], "w", ones(3, 3, 3), ValueError, "3, 3, 3"),
    (["conv2d_resample"], "w", ones(3, 2, 3, 3), ValueError, "2"),
    (["conv2d_resample"], "groups", 0, ValueError, "0"),
    (["conv2d_resample"], "padding", -20, ValueError, "padding"),
]


@pytest.mark.parametrize(
    "op, name, value, error, shown",
    [pytest.param(op, *row, id=f"{op}-{row[0]}-{row[3]}") for ops, *row in BAD for op in ops],
)
def test_a_bad_argument_is_named_and_does_no_harm(op, name, value, error, shown, device):
    layer, x = layer_and_input(op, device)
    value = value.to(device) if isinstance(value, torch.Tensor) else value
    with pytest.raises(error, match=rf"\b{name}\b") as raised:
        layer(**{"x": x, name: value})
    assert shown in str(raised.value)
    close(layer(x), layer.exact(x))


@pytest.mark.gpu
@pytest.mark.parametrize("here, there", [("cpu", "cuda"), ("cuda", "cpu")])
@pytest.mark.parametrize("op", KERNELS)
def test_a_tensor_on_another_device_is_named(op, here, there):
    layer, x = layer_and_input(op, here)
    for name in layer.names:
        with pytest.raises(ValueError, match=rf"\b{name}\b.*{there}"):
            layer(x, **{name: getattr(layer, name).to(there)})
    close(layer(x), layer.exact(x))


@pytest.mark.parametrize("op", ["upfirdn2d", "filtered_lrelu"])
def test_a_result_too_large_to_exist_is_an_error(op, device):
    layer, x = layer_and_input(op, device)
    with pytest.raises((ValueError, RuntimeError), match=r"(?i)overflow|large|memory"):
        layer(x[:1, :, :1, :1].expand(2**40, 3, 2**10, 2**10), up=4)
    close(layer(x), layer.exact(x))


def test_numpy_scalars_are_accepted():
    layer, x = layer_and_input("filtered_lrelu")
    numpy = {"up": np.int64(2), "padding": list(np.array([10, 11, 9, 12])), "gain": np.sqrt(2)}
    assert torch.equal(layer(x, clamp=np.float32(1.5), **numpy), layer(x))


@pytest.mark.parametrize("op", ["upfirdn2d", "filtered_lrelu"])
def test_a_good_call_does_not_excuse_a_bad_one_with_equal_values(op):
    layer, x = layer_and_input(op)
    layer(x, up=2)
    with pytest.raises(TypeError, match="up"):
        layer(x, up=2.0)
