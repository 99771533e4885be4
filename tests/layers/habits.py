"""Things that programs do to a network and to the code under it.

A habit takes a `Scene`, and picks its victim with the scene's `random`. So the same seed does the
same to a rebound network and to one on its own code. What a habit observes goes into `seen`.
"""

import contextlib
import functools
import random
import types
from unittest import mock

import layers_kit as kit
import torch
from torch.nn import functional

from stylegan_ops.reads.redirect import copy_of

_TORCHS = [(functional, name) for name in ("conv2d", "leaky_relu", "linear", "pad")]
_TORCHS += [(torch, name) for name in ("conv2d", "conv_transpose2d", "cat", "randn", "randn_like")]
_TORCHS += [(torch.Tensor, name) for name in ("sqrt", "pow", "clamp", "__matmul__", "flip")]


class Scene(contextlib.ExitStack):
    def __init__(self, network, seed):
        super().__init__()
        self.network, self.random, self.seen = network, random.Random(seed), []
        # Now, as a package that is first imported under a patch keeps its own code for good.
        self.modules = [kit.source_of(network), *kit.packages_of(network)]

    def layer(self, has=None):
        layers = [
            each
            for each in self.network.modules()
            if each is not self.network and type(each).__module__ == type(self.network).__module__
        ]
        return self.random.choice([each for each in layers if has is None or has(each)])

    def parameter(self):
        layer = self.layer(lambda each: any(p is not None for p in each._parameters.values()))
        return layer, self.random.choice([n for n, p in layer._parameters.items() if p is not None])

    def function(self):
        """One of the repository's that gives a tensor, with the module that holds it."""
        return self.random.choice(
            [
                (module, name)
                for module in self.modules
                for name, value in sorted(vars(module).items())
                if isinstance(value, types.FunctionType) and not name.startswith("_stylegan")
            ]
        )

    def damped(self, function):
        """A wrapper that shows in the result, and counts its calls."""

        @functools.wraps(function)
        def wrapper(*args, **kwargs):
            self.seen.append(wrapper.__name__)
            y = function(*args, **kwargs)
            return y.mul(0.9) if isinstance(y, torch.Tensor) else y

        return wrapper

    def patch(self, holder, name):
        self.enter_context(mock.patch.object(holder, name, self.damped(getattr(holder, name))))


def patch_a_function(scene):
    scene.patch(*scene.function())


def patch_a_class(scene):
    scene.patch(type(scene.layer()), "forward")


def patch_an_instance(scene):
    scene.patch(scene.layer(), "forward")


def patch_torch(scene):
    """Our own code calls torch too, so this patch acts only for the repository's."""
    holder, name = scene.random.choice(_TORCHS)
    function = getattr(holder, name)
    damped = scene.damped(function)

    def patch(*args, **kwargs):
        return (damped if kit.is_called_by_repository() else function)(*args, **kwargs)

    scene.enter_context(mock.patch.object(holder, name, patch))


def reload_a_method(scene):
    """As IPython's %autoreload does, this keeps the function and changes its code."""
    forward = type(scene.layer()).forward
    if not forward.__closure__:
        earlier = copy_of(forward)
        name = f"_earlier_{id(earlier)}"
        scene.enter_context(mock.patch.dict(forward.__globals__, {name: scene.damped(earlier)}))
        scene.callback(setattr, forward, "__code__", forward.__code__)
        forward.__code__ = eval(f"lambda *args, **kwargs: {name}(*args, **kwargs)").__code__


def hook_a_layer(scene):
    def hook(layer, inputs, y):
        scene.seen.append(y.detach().clone())
        return y * 1.1

    scene.callback(scene.layer().register_forward_hook(hook).remove)


def patch_from_a_hook(scene):
    """In the middle of the network's call, for the layers that follow."""
    holder, name = scene.function()
    layer = scene.layer()
    scene.callback(layer.register_forward_pre_hook(lambda *_: scene.patch(holder, name)).remove)


def edit_a_weight_from_a_hook(scene):
    """The affine layer runs first, so the layer round it must use the new weight."""
    layer = scene.layer(lambda each: any(each.children()) and "weight" in each._parameters)

    def hook(*_):
        layer.weight = torch.nn.Parameter(layer.weight.detach().flip(1))

    scene.callback(next(layer.children()).register_forward_hook(hook).remove)


def parametrize_a_weight(scene):
    """With noise, as dropout in LoRA has, so that the order and the number of its calls show."""
    layer, name = scene.parameter()
    stored = layer._parameters.pop(name)
    layer.register_parameter(f"{name}_stored", stored)

    def compute(self):
        scene.seen.append(name)
        return stored * (1 + torch.rand(1, device=stored.device)[0] / 4)

    members = {name: property(compute), "__module__": type(layer).__module__}
    layer.__class__ = type(type(layer).__name__, (type(layer),), members)


def compute_a_weight(scene):
    """As a hypernetwork or `weight_norm` does."""
    layer, name = scene.parameter()
    stored = layer._parameters.pop(name)
    layer.register_parameter(f"{name}_stored", stored)
    setattr(layer, name, stored.sin())


def freeze_a_layer(scene):
    scene.layer().requires_grad_(False)


def change_a_number(scene):
    names = (
        "negative_slope",
        "scale",
        "conv_clamp",
        "act_gain",
        "weight_gain",
        "bias_gain",
        "lr_mul",
    )
    layer = scene.layer(lambda each: any(vars(each).get(name) for name in names))
    name = scene.random.choice([name for name in names if vars(layer).get(name)])
    setattr(layer, name, getattr(layer, name) * 1.5)


def watch_every_function(scene):
    class Mode(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            y = function(*args, **(kwargs or {}))
            return y * 0.9 if function is functional.conv2d else y

    scene.enter_context(Mode())


BEFORE_FORWARD = [
    *(patch_a_function, patch_a_class, patch_an_instance, patch_torch, reload_a_method),
    patch_from_a_hook,
    *(hook_a_layer, parametrize_a_weight, compute_a_weight, freeze_a_layer, change_a_number),
]
if hasattr(getattr(torch, "overrides", None), "TorchFunctionMode"):
    BEFORE_FORWARD.append(watch_every_function)


def _weights_and_noise(network):
    """Not the constant input: no layer reads it, and `repeat` of torch 1.6 keeps it."""
    weights = [p for name, p in network.named_parameters() if name not in ("const", "input.input")]
    return [*weights, *(b for n, b in network.named_buffers() if "noise" in n)]


def step_in_place(network):
    with torch.no_grad():
        for tensor in _weights_and_noise(network):
            tensor.add_(1)


def edit_through_data(network):
    for tensor in _weights_and_noise(network):
        tensor.data.mul_(-2)


def swap_the_data(network):
    for tensor in _weights_and_noise(network):
        tensor.data = torch.ones_like(tensor)


BEFORE_BACKWARD = [step_in_place, edit_through_data, swap_the_data]
