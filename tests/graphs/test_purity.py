"""A `forward` that has an effect, or reads what may change, behaves as it does eagerly."""

import argparse
import datetime
import functools
import itertools
import logging
import math
import os
import random
import sys
import time
import types
import warnings

import numpy
import pytest
import torch
from graphs_kit import WARM, Net, compare, warm

calls = 0
config = types.ModuleType("config")
options = argparse.Namespace(gain=1.0, sizes=[1])
table = numpy.ones(3)
history = []
ticks = itertools.count()
say = functools.partial(print, "called")
logger = logging.getLogger(__name__)


def prints(net, y):
    print("called")


def prints_through_a_partial(net, y):
    say()


def prints_through_an_attribute(net, y):
    net.log("called")


def prints_through_reflection(net, y):
    getattr(net, "lo" + "g".lower())("called")


def writes_to_a_stream(net, y):
    sys.stdout.write("called\n")


def logs(net, y):
    logger.warning("called")


def warns(net, y):
    warnings.warn("called", stacklevel=1)


def counts_in_a_global(net, y):
    global calls
    calls += 1
    return calls


def counts_in_an_attribute(net, y):
    net.strength += 0.125


def counts_in_its_class(net, y):
    type(net).count += 1
    return net.count


def counts_in_a_module(net, y):
    config.count += 1
    return config.count


def counts_in_an_array(net, y):
    table[0] += 1
    return float(table[0])


def counts_in_an_iterator(net, y):
    return next(ticks)


def counts_in_a_default(net, y, seen=history):
    seen.append(None)
    return len(seen)


def _counter():
    def counts_in_a_cell(net, y):
        nonlocal count
        count += 1

    count = 0
    return counts_in_a_cell


def counts_in_a_list(net, y):
    net._own_hooks.append(None)


def keeps_its_result(net, y):
    net.first.last = y


def marks_a_weight(net, y):
    net.first.weight.last = y


def hooks_its_result(net, y):
    y.register_hook(torch.neg)


def reads_a_gradient(net, y):
    return net.first.weight.grad is None


def reads_a_clock(net, y):
    return time.time() * 0


def reads_the_date(net, y):
    return datetime.datetime.now().year * 0


def imports_a_clock(net, y):
    from time import monotonic

    return monotonic() * 0


def reads_the_environment(net, y):
    return len(os.environ.get("GAIN", ""))


def reads_a_file(net, y):
    with open(__file__) as file:
        return len(file.read(1))


def draws_in_python(net, y):
    return random.random()


def draws_in_numpy(net, y):
    return numpy.random.rand()


def sets_a_seed(net, y):
    torch.manual_seed(1)


IMPURE = [
    *(prints, prints_through_a_partial, prints_through_an_attribute, prints_through_reflection),
    *(writes_to_a_stream, logs, warns),
    *(counts_in_a_global, counts_in_an_attribute, counts_in_its_class, counts_in_a_module),
    *(counts_in_an_array, counts_in_an_iterator, counts_in_a_default, _counter()),
    *(counts_in_a_list, keeps_its_result, marks_a_weight, hooks_its_result, reads_a_gradient),
    *(reads_a_clock, reads_the_date, imports_a_clock, reads_the_environment, reads_a_file),
    *(draws_in_python, draws_in_numpy, sets_a_seed),
]


def network(deed):
    class Doing(Net):
        count = 0

        def __init__(self):
            super().__init__()
            self.log, self.is_noisy, type(self).count = print, False, 0
            self._own_hooks = []

        def forward(self, x):
            y = super().forward(x)
            return y + (deed(self, y) or 0)

    return Doing


def reset():
    global calls, ticks
    calls, ticks, config.count, table[:] = 0, itertools.count(), 0, 1
    options.gain, options.sizes[:], history[:] = 1.0, [1], []
    random.seed(0)
    numpy.random.seed(0)


@pytest.mark.parametrize("deed", IMPURE, ids=lambda deed: deed.__name__)
def test_an_impure_forward_runs_eagerly_and_its_line_is_named(device, graphs, deed, capsys, caplog):
    def program(net, draw):
        reset()
        caplog.clear()
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            results = warm(net, draw, 2 * WARM)
        return results, capsys.readouterr().out, len(caplog.records), len(warned)

    compare(device, program, network(deed))
    assert not graphs.captures
    assert graphs.said(f"{__file__}:") and graphs.said(f"({deed.__name__})"), graphs.messages


def reads_much(net, y, factor=[1.0]):  # noqa: B006
    if net.is_noisy:
        print("called")
    outside = calls + config.count + options.gain + options.sizes[0] + len(history)
    return (outside + float(table.sum()) + math.sqrt(4) + net.count) * factor[0] + abs(-1)


CHANGES = {
    "a global": lambda net, patch: patch.setitem(globals(), "calls", 5),
    "a module's attribute": lambda net, patch: patch.setattr(config, "count", 5),
    "an object's attribute": lambda net, patch: patch.setattr(options, "gain", 5.0),
    "a list in an object": lambda net, patch: options.sizes.insert(0, 5),
    "an empty list": lambda net, patch: history.append(None),
    "an array": lambda net, patch: table.fill(5),
    "a class's attribute": lambda net, patch: patch.setattr(type(net), "count", 5),
    "a library's function": lambda net, patch: patch.setattr(math, "sqrt", float),
    "a builtin": lambda net, patch: patch.setitem(globals(), "abs", float),
    "a default": lambda net, patch: patch.setattr(reads_much, "__defaults__", ([2.0],)),
    "a function's code": lambda net, patch: patch.setattr(reads_much, "__code__", prints.__code__),
    "a branch": lambda net, patch: patch.setattr(net, "is_noisy", True),
    "what torch's layer calls": lambda net, patch: patch.setattr(
        torch.nn.functional, "linear", lambda x, weight, bias: x @ weight.t()
    ),
    "a tensor's method": lambda net, patch: patch.setattr(torch.Tensor, "tanh", torch.Tensor.sin),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_to_what_a_pure_forward_reads(device, graphs, name, capsys):
    def program(net, draw):
        reset()
        before = warm(net, draw)
        with pytest.MonkeyPatch.context() as patch:
            CHANGES[name](net, patch)
            return before, warm(net, draw, 2), capsys.readouterr().out

    compare(device, program, network(reads_much))
    assert graphs.captures == 2 and graphs.said("has changed"), graphs.messages


def test_a_global_that_changes_at_every_call(device, graphs):
    def program(net, draw):
        global calls
        reset()
        results = []
        for _ in range(3 * WARM):
            calls += 1
            results += warm(net, draw, 1)
        return results

    compare(device, program, network(reads_much))
    assert not graphs.captures and graphs.said("calls changes between calls")


def test_a_cache_that_is_full_and_an_assignment_that_changes_nothing(device, graphs):
    def caches(net, y):
        if not history:
            history.append(torch.ones(3, device=y.device))
        net.offset, net.strength = net.offset.to(y.device), 0.5
        y += history[0]

    compare(device, lambda net, draw: reset() or warm(net, draw), network(caches))
    assert graphs.captures == 2


def test_a_list_that_is_an_argument_and_is_changed(device, graphs):
    class Appending(Net):
        def forward(self, found):
            found.append(super().forward(found[0]))

    def program(net, draw):
        lists = [[draw()] for _ in range(2 * WARM)]
        return list(map(net, lists)), lists

    compare(device, program, Appending)
    assert graphs.said("changes an argument")


@pytest.mark.gpu
def test_random_numbers_from_torchs_generator_on_the_host(monkeypatch):
    import graphs_kit

    graphs = graphs_kit.watch("cuda", monkeypatch)
    compare("cuda", lambda net, draw: warm(net, draw), network(lambda *_: float(torch.rand(1))))
    assert graphs.said("random numbers on the host") and not graphs.captures


def test_a_tracer_of_the_programs_goes_on_afterwards(device, graphs):
    def tracer(frame, event, argument):
        return None

    def program(net, draw):
        earlier = sys.gettrace()
        sys.settrace(tracer)
        try:
            return warm(net, draw), sys.gettrace() is tracer
        finally:
            sys.settrace(earlier)

    compare(device, program)
    assert graphs.captures == 2
