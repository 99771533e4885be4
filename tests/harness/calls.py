"""One small, typical call of each public operator, for tests that concern all of them alike."""

import torch

import stylegan_ops
from harness import oracle

OPTIONS = {
    "bias_act": {"act": "lrelu", "alpha": 0.1, "clamp": 1.5},
    "upfirdn2d": {"up": 2, "padding": [2, 1, 2, 1], "gain": 4},
    "filtered_lrelu": {"up": 2, "down": 2, "padding": [10, 11, 9, 12], "clamp": 1.5},
    "filter2d": {},
    "upsample2d": {},
    "downsample2d": {},
    "conv2d_resample": {"up": 2, "padding": 1},
}
KERNELS = ["bias_act", "upfirdn2d", "filtered_lrelu"]
OPERATORS = list(OPTIONS)


def noise(*shape, device="cpu", dtype=torch.float32, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(shape, generator=generator).to(device, dtype)


class Layer(torch.nn.Module):
    """An operator on three-channel images, with its bias or weight and its filters."""

    def __init__(self, op, seed=1):
        super().__init__()
        self.op, self.options = op, dict(OPTIONS[op])
        shapes = {
            "bias_act": {"b": (3,)},
            "filtered_lrelu": {"fu": (12,), "fd": (12,), "b": (3,)},
            "conv2d_resample": {"w": (3, 3, 3, 3), "f": (4, 4)},
        }.get(op, {"f": (4, 4)})
        self.names = list(shapes)
        for index, (name, shape) in enumerate(shapes.items()):
            values = noise(*shape, seed=10 * seed + index)
            if name.startswith("f"):
                self.register_buffer(name, values.abs() / values.abs().sum())
            else:
                setattr(self, name, torch.nn.Parameter(values / 3))

    def arguments(self):
        return {**self.options, **{name: getattr(self, name) for name in self.names}}

    def forward(self, x, **changes):
        return getattr(stylegan_ops, self.op)(x, **{**self.arguments(), **changes})

    def exact(self, x, **changes):
        """The oracle's answer, which is differentiable in the same tensors."""
        return getattr(oracle, self.op)(x, **dict(self.arguments(), **changes))


def layer_and_input(op, device="cpu", dtype=torch.float32, shape=(2, 3, 7, 9)):
    return Layer(op).to(device, dtype), noise(*shape, device=device, dtype=dtype)


def close(got, want, tolerance=2e-5):
    """Each element lies within `tolerance` of the largest expected magnitude."""
    if isinstance(got, (list, tuple)):
        assert len(got) == len(want)
        for one, other in zip(got, want):
            close(one, other, tolerance)
        return
    assert got.shape == want.shape
    got, want = oracle.wide(got.detach()), oracle.wide(want.detach())
    assert (got - want).abs().max() <= tolerance * want.abs().max()


def gradients(function, x, *others):
    """The value, and the gradients of its sum of squares."""
    x = x.detach().requires_grad_()
    y = function(x)
    return [y, *torch.autograd.grad(y.double().pow(2).sum(), [x, *others])]


def r1_gradients(function, x, *others):
    """The gradients of a penalty on a gradient, as in R1 regularisation."""
    return gradients(
        lambda x: torch.autograd.grad(function(x).double().pow(2).sum(), x, create_graph=True)[0],
        x,
        *others,
    )
