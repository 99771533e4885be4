"""Python round an activation that a trace follows, and Python that it must not."""

import random
import time

import torch
from torch import nn
from torch.nn import functional as F

CALLS = 0
GAIN = 2.0
TABLE = {"slope": 0.2}


def core(x, gain=3.0):
    return F.leaky_relu(x, TABLE["slope"]) * GAIN * gain


class Base(nn.Module):
    shift = 1.0

    def __init__(self):
        super().__init__()
        self.parts = nn.Sequential(nn.Linear(3, 3), nn.LeakyReLU(0.1, inplace=True))
        self.bias = nn.Parameter(torch.randn(3))
        self.sizes, self.log = [1, 2], []
        self.double()

    @property
    def doubled(self):
        return self.bias * 2

    def forward(self, x):
        return core(self.parts(x) + self.doubled) + self.shift


class Busy(Base):
    def forward(self, x, *more, scale=1, **options):
        first, *rest = x.split(self.sizes, dim=1)
        pieces = [each * k for k, each in enumerate([first, *rest], 1) if k]
        for extra in more:
            if extra is None:
                continue
            pieces[0] = pieces[0] + extra
            break
        finish = lambda t, by=scale: t * by  # noqa: E731
        assert x.ndim == 2 and 0 < len(self.sizes) <= 2, f"{x}"
        if getattr(self, "flag", False) or options.get("negate"):
            pieces = [-each for each in pieces]
        torch.randn_like(x)
        return {"y": finish(super().forward(torch.cat(pieces, 1))), "both": (x, self.sizes, None)}


def counts(x, layer):
    global CALLS
    CALLS += 1
    return core(x)


def stores(x, layer):
    layer.last = core(x)
    return layer.last


def logs(x, layer):
    layer.log.append(1)
    return core(x)


def extends(x, layer):
    log = layer.log
    log += [1]
    return core(x)


def fills_table(x, layer):
    TABLE["seen"] = True
    return core(x)


def prints(x, layer):
    print("here")
    return core(x)


def changes_its_input(x, layer):
    return core(x[:1].mul_(2))


def changes_a_parameter(x, layer):
    layer.bias.data.add_(1)
    return core(x)


def reads_a_changed_view(x, layer):
    y = core(x)
    y.view(-1).add_(1)
    return y


def branches_on_values(x, layer):
    return core(x) if x.sum() else x


def reads_a_value(x, layer):
    return core(x, x[0, 0].item())


def draws_on_the_host(x, layer):
    return core(x, random.random())


def reads_the_clock(x, layer):
    return core(x, time.time())


def turns_gradients_off(x, layer):
    with torch.no_grad():
        return core(x)


def catches_errors(x, layer):
    try:
        return core(x)
    except RuntimeError:
        return x


def passes_an_unknown_option(x, layer):
    return torch.add(x, core(x), alpha=2)


def asks_for_the_layout(x, layer):
    return core(x, core(x).stride(0))


REFUSED = (
    *(counts, stores, logs, extends, fills_table, prints, changes_its_input, changes_a_parameter),
    *(reads_a_changed_view, branches_on_values, reads_a_value, draws_on_the_host, reads_the_clock),
    *(turns_gradients_off, catches_errors, passes_an_unknown_option, asks_for_the_layout),
)
