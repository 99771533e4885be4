"""What a function reads, and whether that has changed."""

import functools
import inspect
import math
import types
from unittest import mock

import pytest
import torch
import torch.nn.functional as F

from stylegan_ops.reads import Reads, bytecode, follow, libraries
from stylegan_ops.reads.redirect import Redirect, copy_of, original_of

PROGRAM = """
import contextlib, types
import torch.nn.functional as F

GAIN, UNUSED = 2, 3
TABLE = {"soft": {"function": lambda x: F.softplus(x)}}
other = types.ModuleType("other")
other.shift = other.chosen = 1

def labelled(function):
    return lambda *arguments: function(*arguments)

@contextlib.contextmanager
def quietly():
    yield F.silu

@labelled
def helper(x, power=2):
    return [F.relu(x) * GAIN for _ in range(power)]

class Steps:
    @staticmethod
    def first(x):
        return F.elu(x)

def main(x):
    with quietly():
        return helper(x), Steps, other.shift, TABLE, len(x), (other if x else F).chosen
"""


@pytest.fixture
def program():
    module = types.ModuleType("program")
    exec(PROGRAM, vars(module))
    return module


PLACES = {
    "a global": lambda p: (p, "GAIN"),
    "a builtin": lambda p: (p, "len"),
    "a module": lambda p: (p, "F"),
    "a module's attribute": lambda p: (p.other, "shift"),
    "that of a module in an expression": lambda p: (p.other, "chosen"),
    "in a comprehension behind a decorator": lambda p: (F, "relu"),
    "behind a library's decorator": lambda p: (F, "silu"),
    "in a method": lambda p: (F, "elu"),
    "a method": lambda p: (p.Steps, "first"),
    "in a table": lambda p: (F, "softplus"),
}


@pytest.mark.parametrize("place", PLACES)
def test_a_change_is_seen_and_so_is_its_end(program, place):
    reads, (holder, key) = Reads(follow([program.main])), PLACES[place](program)
    with mock.patch.object(holder, key, 5, create=True):
        assert not reads.holds() and reads.changed().key == key
    assert reads.holds() and reads.changed() is None


@pytest.mark.parametrize(
    "key, value", [("__code__", (lambda x, y: 0).__code__), ("__defaults__", (3,))]
)
def test_so_is_a_change_inside_a_function(program, key, value):
    reads = Reads(follow([program.main]))
    setattr(program.helper.__closure__[0].cell_contents, key, value)
    assert not reads.holds()


def test_so_is_a_deletion(program):
    reads = Reads(follow([program.main]))
    del program.GAIN
    assert not reads.holds()


def test_what_is_not_read_or_is_ignored_may_change(program):
    reads = Reads(follow([program.main], ignores=lambda function, path: path == ("GAIN",)))
    program.UNUSED = program.GAIN = program.other.unused = 7
    with mock.patch.object(F, "conv2d"):
        assert reads.holds()


def test_attributes_of_self_are_told_from_others():
    def method(self, x):
        global F
        F = x.scale, self.weight.shape, [self.bias for _ in x], math.pi.real

    names = bytecode.names_in(method.__code__)
    assert names == ((("math", "pi", "real"),), {"weight", "bias"}, {"scale", "shape"}, {"F"})


def test_a_librarys_own_functions_are_told_from_patches():
    own = [(F, "conv2d"), (F, "pad"), (F, "leaky_relu"), (torch, "no_grad"), (math, "sqrt")]
    assert all(libraries.is_own(each.__name__, key, getattr(each, key)) for each, key in own)
    patch = functools.wraps(F.relu)(lambda x: x)
    disguises = [patch, torch.no_grad()(patch), functools.partial(F.relu), mock.Mock(), torch.tanh]
    assert not any(libraries.is_own(F.__name__, "relu", each) for each in disguises)


def test_a_redirected_function_keeps_its_signature_source_and_cells():
    cell, answers = 4, [True, False]

    def function(a, b=1, *more, c, d=2, **options):
        return cell, a, b, more, c, d, options

    before = inspect.signature(function), inspect.getsource(function), function.__code__
    Redirect(function, copy_of(function), lambda *a, **k: (a, k), lambda: answers.pop(0), False)
    assert (inspect.signature(function), inspect.getsource(function)) == before[:2]
    assert function(0, c=3, e=5) == ((0, 1), {"c": 3, "d": 2, "e": 5})
    assert function(0, 6, 7, c=3) == (4, 0, 6, (7,), 3, 2, {})
    assert original_of(function).__code__ is before[2]
