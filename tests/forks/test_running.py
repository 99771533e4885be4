"""Traced layers under the drop-in: wherever they are defined, and what users are told of them."""

import copy
import importlib.util
import json
import linecache
import os
import pickle
import sys
from pathlib import Path

import pytest
import torch

import stylegan_ops

sys.path.append(str(Path(__file__).resolve().parents[1] / "dropin"))
from dropin_kit import COMMAND, execute, isolated, write

# Nothing in it has one of StyleGAN's names, and the holder comes first.
LAYERS = """
import torch
from torch import nn
from torch.nn import functional as F

def unit(w):
    return w * (w.pow(2).sum((2, 3, 4), keepdim=True) + 1e-8).rsqrt()

class Outer(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner, self.shift = Inner(), nn.Parameter(torch.randn(3, 1, 1))

    def forward(self, x, s):
        return F.leaky_relu(self.inner(x, s) + self.shift, 0.2)

class Inner(nn.Module):
    def __init__(self):
        super().__init__()
        self.w = nn.Parameter(torch.randn(1, 3, 2, 3, 3))

    def forward(self, x, s):
        w = unit(self.w * s[:, None, :, None, None]).flatten(0, 1)
        y = F.conv2d(x.view(1, -1, x.size(2), x.size(3)), w, groups=x.size(0))
        return y.view(x.size(0), 3, y.size(2), y.size(3))
"""
CALL = "\nlayer, x, s = Outer(), torch.randn(2, 2, 5, 5), torch.randn(2, 2)\nlayer(x, s)\n"
FILTER = """
import torch
def upfirdn2d(x, f):
    return torch.nn.functional.conv2d(x.flatten(0, 1)[:, None], f[None, None])
"""


def own_calls(call):
    """The torch functions that show the program's own code to have run."""
    with torch.autograd.profiler.profile() as profile:
        call()
    names = {event.name.rpartition(":")[2] for event in profile.function_events}
    return names & {"rsqrt", "leaky_relu"}


def from_file(path):
    spec = importlib.util.spec_from_file_location("by_path", str(path))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return vars(module)


def from_cell(path):
    """As IPython runs one."""
    name, variables = "<cell-1>", {"__name__": "__main__"}
    linecache.cache[name] = len(LAYERS), None, LAYERS.splitlines(True), name
    exec(compile(LAYERS, name, "exec"), variables)
    return variables


def from_package(path):
    sys.path.insert(0, str(path.parent))
    return vars(importlib.import_module(path.stem))


def defined(load, tmp_path):
    write(tmp_path, {"site-packages/painter.py": LAYERS})
    return load(tmp_path / "site-packages" / "painter.py")


@pytest.mark.parametrize("place", ["from_file", "from_cell", "from_package"])
@pytest.mark.parametrize("is_late", [False, True])
@isolated
def test_a_layer_is_found_wherever_it_is_defined(place, is_late, tmp_path):
    if not is_late:
        stylegan_ops.install()
    layer = defined(globals()[place], tmp_path)["Outer"]()
    x, s = torch.randn(2, 2, 5, 5), torch.randn(2, 2)
    if is_late:
        expected = layer(x, s)
        assert own_calls(lambda: layer(x, s)) == {"rsqrt", "leaky_relu"}
        stylegan_ops.install()
        assert torch.allclose(layer(x, s), expected, atol=1e-5)
    assert not own_calls(lambda: layer(x, s))


@isolated
def test_a_traced_layer_is_copied_pickled_and_exported_as_before(tmp_path):
    stylegan_ops.install()
    layer = defined(from_package, tmp_path)["Outer"]()
    x, s = torch.randn(2, 2, 5, 5), torch.randn(2, 2)
    expected, stored = layer(x, s), pickle.dumps(layer)
    assert b"stylegan_ops" not in stored
    for other in copy.deepcopy(layer), pickle.loads(stored), torch.jit.trace(layer, (x, s)):
        assert torch.allclose(other(x, s), expected, atol=1e-5)


@isolated
def test_other_programs_keep_their_code(tmp_path):
    stylegan_ops.install()
    text = LAYERS.replace("unit(self.w", "(self.w") + "\nclass Tagged(Outer, tag=1): pass\n"
    text = text.replace("class Outer(nn.Module):", "class Outer(nn.Module, Taggable):")
    mixin = "class Taggable:\n    def __init_subclass__(cls, tag=0):\n        cls.tag = tag\n"
    # `issubclass` raises an error for this one.
    mixin += "class Strict(type):\n    __subclasscheck__ = __hash__ = None\n"
    mixin += "Odd = Strict('Odd', (), {})\n"
    text = text.replace("        super().__init__()", "        super().__init__(), Odd")
    write(tmp_path, {"other.py": mixin + text})
    variables = from_file(tmp_path / "other.py")
    assert variables["Tagged"].tag == 1
    assert not [name for name in variables if "stylegan" in name]
    assert "stylegan_ops.families.traced.calls" not in sys.modules


@isolated
def test_ops_only_traces_operators_and_no_layers(tmp_path):
    stylegan_ops.install(ops_only=True)
    write(tmp_path, {"both.py": LAYERS + FILTER})
    variables = from_package(tmp_path / "both.py")
    layer, x = variables["Outer"](), torch.randn(2, 2, 5, 5)
    assert own_calls(lambda: layer(x, x[:, :, 0, 0])) == {"rsqrt", "leaky_relu"}
    with torch.autograd.profiler.profile() as profile:
        variables["upfirdn2d"](x, torch.ones(2, 2))
    assert not any("conv" in event.name for event in profile.function_events)


@isolated
def test_a_stored_table_may_name_a_replacement_that_has_gone(tmp_path):
    names = (
        "basicsr.ModulatedConv2d",
        "basicsr.UpFirDnSmooth",
        "rosinality-extended.ModulatedConv2d",
    )
    functions = {name: {"0" * 32: "a fork"} for name in names}
    table = {"format": 1, "plugins": {}, "modules": {}, "functions": functions}
    text = LAYERS.replace("Inner", "ModulatedConv2d")
    write(tmp_path, {"table.json": json.dumps(table), "fork.py": text})
    os.environ["STYLEGAN_OPS_FINGERPRINTS"] = str(tmp_path / "table.json")
    stylegan_ops.install()
    layer = from_package(tmp_path / "fork.py")["Outer"]()
    assert not own_calls(lambda: layer(torch.randn(2, 2, 5, 5), torch.randn(2, 2)))


def test_verbose_ends_with_each_functions_calls(tmp_path):
    hook = "layer.inner.register_forward_hook(lambda *_: None)\nlayer(x, s), layer(x, s)\n"
    write(tmp_path, {"script.py": LAYERS + CALL + hook})
    done = execute(*COMMAND, "run", "--verbose", "script.py", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert [" ".join(line.split()) for line in done.stderr.splitlines()[-4:]] == [
        "ours not ours function, and why not",
        "2 0 __main__.Inner.forward",
        "1 2 __main__.Outer.forward",
        "2: its Inner has a hook (script.py:15)",
    ]


@isolated
def test_nothing_is_counted_unless_verbose(tmp_path):
    from stylegan_ops.families.common import counts

    stylegan_ops.install()
    write(tmp_path, {"quiet.py": LAYERS + CALL})
    from_file(tmp_path / "quiet.py")
    assert counts.table() == []


def test_doctor_says_what_will_be_traced_and_what_cannot_be(tmp_path):
    from stylegan_ops.dropin import survey

    counting = LAYERS.replace(
        "        return F.leaky", "        self.calls += 1\n        return F.leaky"
    )
    write(tmp_path, {"net.py": counting, "op.py": FILTER})
    plans = [(module, module.plan(), []) for module in survey.modules(str(tmp_path))]
    lines = [" ".join(line.split()) for line in survey.describe(survey.records(".", plans))]
    assert lines == [
        "./",
        "net.py traced when called: Inner.forward",
        "keeps its own code, as it assigns to an attribute: Outer.forward",
        "op.py traced when called: upfirdn2d",
    ]
