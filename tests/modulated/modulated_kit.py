"""The networks' layers, made of `modulated_conv2d`, as functions of the images alone."""

import torch
from harness import oracle
from harness.calls import noise

import stylegan_ops

CHANNELS = 16
SHAPE = (2, CHANNELS, 6, 8)
LEAKY = {"act": "lrelu", "clamp": 2.5}

# By name: the kernel's size, the shapes of the other tensors, and the options.
KINDS = {
    "stylegan2": (3, {"b": (CHANNELS,), "noise_gain": ()}, {"padding": 1, **LEAKY}),
    "up": (
        3,
        {"b": (CHANNELS,), "noise": (12, 16), "f": (4, 4)},
        {"up": 2, "padding": 1, "flip_weight": False, "normalize": "max", **LEAKY},
    ),
    "down": (3, {"f": (4, 4)}, {"down": 2, "padding": 1, "weight_gain": 0.1}),
    "to_rgb": (1, {"b": (CHANNELS,)}, {"demodulate": False, "weight_gain": 0.25, "clamp": 2.5}),
    "stylegan3": (3, {"input_gain": ()}, {"padding": 2, "normalize": "rms"}),
}


class Layer(torch.nn.Module):
    """Styles, and the first kind's noise, are made from x, so that they follow its batch size."""

    def __init__(self, kind, seed=1):
        super().__init__()
        kernel, shapes, options = KINDS[kind]
        self.kind, self.options = kind, dict(options)
        shapes = {"weight": (CHANNELS, CHANNELS, kernel, kernel), **shapes}
        self.names = list(shapes)
        for index, (name, shape) in enumerate(shapes.items()):
            values = noise(*shape, seed=10 * seed + index)
            if name == "f":
                self.register_buffer(name, values.abs() / values.abs().sum())
            else:
                values = values / 2 if shape else values.abs() / 4 + 0.5
                setattr(self, name, torch.nn.Parameter(values))

    def arguments(self, x):
        made = {"styles": x[:, :, 0, 0] / 2 + 1}
        if self.kind == "stylegan2":
            made["noise"] = x[:, :1]
        return {**made, **self.options, **{name: getattr(self, name) for name in self.names}}

    def tensors(self, x):
        """Every tensor of a call that has a gradient, as a new leaf."""
        given = {"x": x, **self.arguments(x)}
        names = [name for name, value in given.items() if torch.is_tensor(value) and name != "f"]
        return {name: given[name].detach().clone().requires_grad_() for name in names}

    def forward(self, x, **changes):
        return stylegan_ops.modulated_conv2d(x, **{**self.arguments(x), **changes})

    def exact(self, x, **changes):
        return oracle.modulated_conv2d(x, **{**self.arguments(x), **changes})


class Network(torch.nn.Sequential):
    """One layer of each kind."""

    def __init__(self):
        super().__init__(*map(Layer, KINDS))

    def exact(self, x):
        for layer in self:
            x = layer.exact(x)
        return x
