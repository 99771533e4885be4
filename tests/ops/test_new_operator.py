"""The worked example of CONTRIBUTING.md: an operator that mixes a torch call with a launch."""

import pytest
import torch
from harness.calls import close, noise
from torch.nn import functional

from stylegan_ops.native import fields
from stylegan_ops.native.launch import Launch
from stylegan_ops.ops import activations, arguments
from stylegan_ops.ops.checker import Checker
from stylegan_ops.ops.primitive import Primitive


def scaled_conv(x, w, gain=1.0):
    return CHECKER.call((x, w), (gain,))


def parse(x, w, gain):
    arguments.check_images(x)
    return SCALED_CONV, (arguments.real("gain", gain),)


def reference(spec, x, w):
    return functional.conv2d(x, w, padding=1) * spec[0]


def prepare(kernels, spec, x, w):
    y = x.new([x.shape[0], w.shape[0], *x.shape[2:]])
    activation = {"act": activations.LINEAR, "alpha": 0, "gain": spec[0], "clamp": float("inf")}
    scale = Launch(
        kernels,
        "bias_act",
        x.dtype,
        inputs={"x": y},
        outputs={"y": y},
        constants={
            **dict.fromkeys(["bias", "kept", "sums", "mode", "sums_are_whole", "bias_is_wide"], 0),
            "count": y.numel(),
            "channels": 1,
            "step": y.numel(),
            "activation": {**activation, "nvlabs_numerics": False},
        },
    ).run
    return lambda x, w: scale(functional.conv2d(x, w, padding=1).contiguous())


SCALED_CONV = Primitive("scaled_conv", "bias_act", prepare, reference)
CHECKER = Checker(scaled_conv, parse, reference)


def test_it_is_right_on_its_third_call(device):
    for seed in range(3):
        x, w = (noise(*s, device=device, seed=seed) for s in [(2, 3, 5, 7), (4, 3, 3, 3)])
        close(scaled_conv(x, w, 3.0), 3 * functional.conv2d(x.double(), w.double(), padding=1))
    assert CHECKER._parse(x, w, 3.0)[0].plan_for((3.0,), (x, w)) is not None


def test_without_a_backward_of_its_own_torch_differentiates_the_reference():
    x = torch.ones(1, 1, 1, 1, requires_grad=True)
    scaled_conv(x, torch.full((1, 1, 3, 3), 2.0), 3.0).sum().backward()
    assert x.grad.item() == 6


def test_fields_are_placed_by_name_where_the_library_has_them():
    layout = fields.layout_of("upfirdn2d")
    size, declared = layout.size, layout.fields
    values = {name: number + 1 for number, name in enumerate(declared)}
    packed = fields.layout_of("upfirdn2d").pack(values)
    assert len(packed) == size
    assert fields.layout_of("upfirdn2d").pack(dict(reversed(list(values.items())))) == packed
    assert declared["up_y"].offset == declared["up_x"].offset + 4
    assert packed[declared["x.width"].offset] == values["x.width"]


def test_a_missing_or_an_unknown_field_is_refused():
    values = dict.fromkeys(fields.layout_of("upfirdn2d").fields, 0)
    values["upx"] = values.pop("up_x")
    with pytest.raises(TypeError, match=r"lacks the fields \['up_x'\].*knows no \['upx'\]"):
        fields.layout_of("upfirdn2d").pack(values)
