"""Stepping into the calls of a library's function."""

import functools
import inspect
import pickle
import sys
from types import ModuleType

import pytest

from stylegan_ops.dropin import patching


@pytest.fixture
def library(monkeypatch):
    module = ModuleType("wrapped_library")
    exec("def scale(x, by=2):\n    'Its own words.'\n    return x * by", vars(module))
    module.scale.__module__ = "wrapped_library._private"
    monkeypatch.setitem(sys.modules, module.__name__, module)
    return module


def plus_one(original, *args, **kwargs):
    return original(*args, **kwargs) + 1


def test_the_wrapper_passes_for_the_original(library):
    assert patching.wrap(library, "scale", plus_one)
    assert library.scale(3, by=4) == 13
    assert (library.scale.__doc__, str(inspect.signature(library.scale))) == (
        "Its own words.",
        "(x, by=2)",
    )
    assert pickle.loads(pickle.dumps(library.scale)) is library.scale


def test_it_wraps_once_even_below_anothers_wrapper(library):
    patching.wrap(library, "scale", plus_one)
    ours = library.scale
    library.scale = functools.wraps(ours)(lambda x: -ours(x))
    assert not patching.wrap(library, "scale", plus_one)
    assert library.scale(3) == -7


def test_two_modules_may_wrap_one_function(library):
    def tenfold(original, x):
        return original(x) * 10

    tenfold.__module__ = "another_mend"
    wrapped = [patching.wrap(library, "scale", around) for around in (plus_one, tenfold) * 2]
    assert wrapped == [True, True, False, False] and library.scale(3) == 70


def test_a_function_that_this_release_lacks_stays_missing(library):
    assert not patching.wrap(library, "shift", plus_one)
    assert not hasattr(library, "shift")
