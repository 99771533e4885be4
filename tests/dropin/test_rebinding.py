"""Rebound modules keep their signatures, their meaning and their pickles."""

import inspect
import pickle
import sys
import types

import pytest
import torch
from dropin_kit import append, enter, fake_compiler, isolated, learn, messages, output, write
from harness import oracle

from stylegan_ops.compat import convolution, nvlabs
from stylegan_ops.dropin import (
    dialects,
    extensions,
    fingerprints,
    plugins,
    recognition,
    replacements,
)


def draw(*shapes):
    torch.manual_seed(0)
    return [torch.randn(*shape).double() for shape in shapes]


@isolated
def test_the_forks_signature_and_defaults_stay(eager):
    enter(eager)
    from op import FusedLeakyReLU, fused_leaky_relu

    assert str(inspect.signature(fused_leaky_relu)) == (
        "(input, bias, negative_slope=0.25, scale=1.5)"
    )
    x, b = draw((2, 3, 4), (3,))
    assert torch.allclose(fused_leaky_relu(x, b), oracle.bias_act(x, b, 1, "lrelu", 0.25, 1.5))
    module = FusedLeakyReLU(3, 0.1).double()
    assert torch.allclose(module(x), oracle.bias_act(x, module.bias, 1, "lrelu", 0.1, 1.5))
    assert (type(module).__module__, list(module.state_dict())) == ("op.fused_act", ["bias"])


@isolated
def test_a_pickled_model_loads_without_the_drop_in_and_the_reverse(eager):
    enter(eager)
    from model import Generator

    generator, z = Generator(), torch.randn(2, 8)
    saved = pickle.dumps(generator)
    assert b"stylegan_ops" not in saved
    (eager / "saved.pkl").write_bytes(saved)
    (eager / "resave.py").write_text(
        "import pickle, sys, torch.utils.cpp_extension as extension\n"
        "sys.modules['stylegan_ops'] = None\n"
        "extension.load = lambda *args, **kwargs: None\n"
        "model = pickle.load(open('saved.pkl', 'rb'))\n"
        "open('again.pkl', 'wb').write(pickle.dumps(model))\n"
        "print(model.activation.__code__.co_filename)\n"
    )
    assert output(sys.executable, "resave.py", cwd=eager).strip().endswith("fused_act.py")
    assert torch.equal(pickle.loads((eager / "again.pkl").read_bytes())(z), generator(z))


@isolated
def test_nvlabs_modules(lazy, device):
    enter(lazy)
    from torch_utils.ops import bias_act, conv2d_gradfix, conv2d_resample, filtered_lrelu, upfirdn2d

    x, b, f, w = (each.to(device) for each in draw((2, 3, 6, 5), (3,), (4,), (2, 3, 3, 3)))
    for module, name, arguments in [
        (bias_act, "bias_act", (x, b, 1, "swish")),
        (upfirdn2d, "upfirdn2d", (x, f, 2, 1, [1, 2])),
        (upfirdn2d, "filter2d", (x, f)),
        (upfirdn2d, "upsample2d", (x, f)),
        (upfirdn2d, "downsample2d", (x, f)),
        (filtered_lrelu, "filtered_lrelu", (x, f, f, b, 2, 2, 3)),
        (conv2d_resample, "conv2d_resample", (x, w, f, 2)),
    ]:
        expected = getattr(oracle, name)(*arguments)
        assert torch.allclose(getattr(module, name)(*arguments).cpu(), expected), name
    assert conv2d_gradfix.calls == ["conv_transpose2d"]


@isolated
def test_a_plain_pytorch_copy_is_left_alone(tmp_path):
    (tmp_path / "fused_act.py").write_text(
        "def fused_leaky_relu(input, bias, negative_slope=0.2, scale=1):\n    return 'theirs'\n"
    )
    compiled = fake_compiler()
    enter(tmp_path, trust=True)
    from fused_act import fused_leaky_relu

    assert (fused_leaky_relu(0, 0), compiled) == ("theirs", [])


def built(entry):
    module = types.ModuleType("fork")
    return getattr(dialects, entry.build.partition(":")[2])(module, None)


X, B, K, TAPS = draw((2, 3, 6, 5), (3,), (3, 4), (4,))
SIDES = (1, 2, 3, 0)
MEANINGS = {
    "rosinality.upfirdn2d": ((X, K, (2, 1), 1, SIDES), oracle.upfirdn2d(X, K, (2, 1), 1, SIDES)),
    "rosinality-early.upfirdn2d": ((X, K, 2, 1, SIDES), oracle.upfirdn2d(X, K, 2, 1, (1, 2, 1, 2))),
    "gpen.upfirdn2d": ((X, K, 1, 2, SIDES, "cuda"), oracle.upfirdn2d(X, K, 1, 2, (1, 2, 1, 2))),
    "anycost.fused_act": ((X[:, :2], B, 0.1, 2), oracle.bias_act(X, B, 1, "lrelu", 0.1, 2)[:, :2]),
    "gpen.fused_act": ((X, B, 0.1, 2, "cuda"), oracle.bias_act(X, B, 1, "lrelu", 0.1, 2)),
    "alias-free.upfirdn2d": (
        (X, TAPS, 2, 1, (1, 2), True, 4),
        oracle.upfirdn2d(X, TAPS, 2, 1, (1, 2, 1, 2), True, 4),
    ),
    "alias-free.filtered_lrelu": (
        (X, B, TAPS, K, 2, 2, (3, 4), 0.1, 0.5),
        oracle.filtered_lrelu(X, TAPS, K, B, 2, 2, (3, 3, 4, 4), slope=0.1, clamp=0.5),
    ),
}


@pytest.mark.parametrize("dialect", sorted(MEANINGS))
def test_each_dialect_has_its_own_meaning(dialect):
    arguments, expected = MEANINGS[dialect]
    result = built(replacements.by_name()[dialect])(*arguments)
    assert result.shape == expected.shape and torch.allclose(result, expected)


@pytest.mark.parametrize("entry", replacements.OPERATORS, ids=lambda entry: entry.name)
def test_each_operator_has_the_parameters_of_what_it_replaces(entry):
    assert tuple(inspect.signature(built(entry)).parameters) == entry.parameters


@pytest.mark.parametrize("entry", replacements.OPERATORS, ids=lambda entry: entry.name)
def test_the_import_hook_stops_for_each_operator(entry):
    # These call upfirdn2d, or have a switch for weight gradients.
    others = ("filter2d", "upsample2d", "downsample2d", "conv2d", "conv_transpose2d")
    assert recognition.concerns(f"def {entry.target}(") or entry.target.startswith(others)


def test_the_packaged_table_names_only_what_exists():
    table = fingerprints.read(fingerprints.PACKAGED)
    assert set(table.functions) == {entry.name for entry in replacements.OPERATORS}
    assert set(table.plugins) == set(extensions.FAMILIAR_NAMES.values())
    assert all(plugins.build(plugin, "name").__name__ == "name" for plugin in table.plugins)
    known = [digest for digests in table.functions.values() for digest in digests]
    assert len(known) == len(set(known)) and not table.modules


ACTIVATIONS = """
from types import SimpleNamespace

activation_funcs = {
    "lrelu": SimpleNamespace(func=lambda x, alpha: None, def_alpha=0.2, def_gain=1, cuda_idx=3)
}
"""


@isolated
def test_bias_act_follows_changes_to_its_table(lazy):
    path = lazy / "torch_utils/ops/bias_act.py"
    append(path, ACTIVATIONS)
    learn(lazy)
    enter(lazy)
    from torch_utils.ops import bias_act

    x, b, table = torch.tensor([[-10.0]]), torch.zeros(1), bias_act.activation_funcs
    assert bias_act.bias_act(x, b, act="lrelu").item() == -2
    table["lrelu"].def_alpha, table["lrelu"].def_gain = 0.5, 3
    assert bias_act.bias_act(x, b, act="lrelu").item() == -15
    assert dialects.activation_defaults(bias_act, "lrelu") == (0.5, 3)
    table["mine"] = table["lrelu"]
    table["lrelu"].func = abs
    for act in table:  # The repository's own function, which here is linear whatever `act` says.
        assert bias_act.bias_act(x, b, act=act).item() == -10
        assert dialects.activation_defaults(bias_act, act) is None


def test_so_does_the_importable_bias_act(monkeypatch):
    table, x, b = nvlabs.bias_act.activation_funcs, torch.tensor([[-10.0]]), torch.ones(1)
    monkeypatch.setitem(table["lrelu"], "def_gain", 10)
    assert nvlabs.bias_act.bias_act(x, b, act="lrelu").item() == pytest.approx(-18)
    mine = types.SimpleNamespace(func=lambda x, alpha: x.abs() + alpha, def_alpha=1, def_gain=2)
    monkeypatch.setitem(table, "mine", mine)
    assert nvlabs.bias_act.bias_act(x, b, act="mine").item() == 20
    assert nvlabs.bias_act.bias_act(x, b, act="mine", gain=3, clamp=25).item() == 25


GRADFIX = """
import torch
weight_gradients_disabled = False

def could_use_op():
    return False

def conv2d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    return could_use_op() or torch.conv2d(input, weight, bias, stride, padding, dilation, groups)
"""


@isolated
def test_a_known_gradfix_gets_our_convolution_even_with_ops_only(tmp_path):
    write(tmp_path, {"conv2d_gradfix.py": GRADFIX})
    learn(tmp_path)
    enter(tmp_path, ops_only=True)
    from conv2d_gradfix import conv2d

    assert conv2d.__code__ is convolution.conv2d.__code__ and conv2d.__module__ == "conv2d_gradfix"


NETWORK = """
import torch

def subclassed(cls):
    return type(cls.__name__, (cls,), {})

def modulated_conv2d(x):
    return "theirs"

@subclassed
class Layer(torch.nn.Module):
    def forward(self, x, gain=7):
        return modulated_conv2d(x), gain
"""
PERSISTENCE = """
import types
_src_to_module_dict = {}

def _src_to_module(src):
    if src not in _src_to_module_dict:
        _src_to_module_dict[src] = types.ModuleType("pickled")
        exec(src, vars(_src_to_module_dict[src]))
    return _src_to_module_dict[src]
"""


def with_toy_layers(folder):
    from stylegan_ops.layers import table

    table.function = lambda module, original: lambda x: "ours"
    table.method = lambda module, original: lambda self, x, gain=0: ("fused", gain)
    needs = {"modulated_conv2d": ["toy.function"]}
    table.REPLACEMENTS = (
        replacements.Replacement("toy.function", "modulated_conv2d", "layers.table:function"),
        replacements.Replacement("toy.Layer", "Layer.forward", "layers.table:method", needs),
    )
    write(folder, {"network.py": NETWORK, "persistence.py": PERSISTENCE})
    for entry in table.REPLACEMENTS:
        learn(folder / "network.py", "--as", entry.name)


@pytest.mark.parametrize("ops_only", [False, True])
@isolated
def test_layers_are_rebound_in_files_and_in_the_source_of_pickles(tmp_path, ops_only):
    with_toy_layers(tmp_path)
    sys.path.insert(0, str(tmp_path))
    import persistence

    early = persistence._src_to_module(NETWORK + "# Loaded before install().")
    enter(tmp_path, ops_only=ops_only)
    import network

    for module in (network, early, persistence._src_to_module(NETWORK)):
        layer = module.Layer()
        assert layer(0) == ("theirs" if ops_only else "fused", 7)
        assert "forward" not in vars(layer) and "forward" not in vars(module.Layer)


@isolated
def test_what_keeps_its_own_code_is_reported(tmp_path):
    with_toy_layers(tmp_path)
    write(tmp_path, {"fork.py": NETWORK.replace('"theirs"', '"changed"')})
    sys.path.insert(0, str(tmp_path))
    import network

    network.modulated_conv2d = lambda x: "patched"
    with messages() as said:
        enter(tmp_path, verbose=True)
        import fork
    assert (network.Layer()(0)[0], fork.Layer()(0)[0]) == ("patched", "changed")
    assert [line.split("own code: ")[1] for line in said if str(tmp_path) in line] == [
        "the program has put another in its place",
        "it relies on modulated_conv2d, which keeps its own",
        "it is not recognised",
        "it relies on modulated_conv2d, which keeps its own",
    ]
