"""Rebound modules keep their signatures, their meaning and their pickles."""

import inspect
import os
import pickle
import sys
import types

import pytest
import torch
from dropin_kit import (
    LAYERS,
    MODULES,
    append,
    enter,
    fake_compiler,
    is_rebound,
    isolated,
    learn,
    messages,
    output,
    write,
)
from harness import oracle

from stylegan_ops import families
from stylegan_ops.compat import nvlabs
from stylegan_ops.dropin import hooks, plugins
from stylegan_ops.recognition import extensions, fingerprints

CATALOGUE = families.catalogue()
OPERATORS = [each for each in CATALOGUE.replacements if each.is_operator]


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


def enter_layers(**options):
    os.environ["STYLEGAN_OPS_FINGERPRINTS"] = str(LAYERS / "fingerprints.json")
    enter(LAYERS, **options)


@isolated
def test_nvlabs_modules(device):
    enter_layers(ops_only=True)
    from torch_utils.ops import bias_act, conv2d_gradfix, conv2d_resample, filtered_lrelu, upfirdn2d

    x, b, f, w = (each.to(device) for each in draw((2, 3, 6, 5), (3,), (4,), (2, 3, 3, 3)))
    for module, name, arguments in [
        (bias_act, "bias_act", (x, b, 1, "lrelu")),
        (upfirdn2d, "upfirdn2d", (x, f, 2, 1, [1, 2])),  # The repository's own takes no pair.
        (upfirdn2d, "upsample2d", (x, f, 2, [1, 2])),
        (upfirdn2d, "downsample2d", (x, f, 2, [1, 2])),
        (filtered_lrelu, "filtered_lrelu", (x, f, f, b, 2, 2, [3, 4])),
        (conv2d_resample, "conv2d_resample", (x, w, f, 2, 1, [1, 2])),
    ]:
        expected = getattr(oracle, name)(*arguments)
        assert torch.allclose(getattr(module, name)(*arguments).cpu(), expected), name
    assert is_rebound(bias_act.bias_act) and is_rebound(conv2d_gradfix.conv2d)


@isolated
def test_a_stored_table_of_whole_modules_rebinds_their_operators(lazy):
    os.environ["STYLEGAN_OPS_FINGERPRINTS"] = str(MODULES)
    enter(lazy)
    from torch_utils.ops import upfirdn2d

    x, f = draw((2, 3, 6, 5), (4,))
    assert torch.allclose(upfirdn2d.filter2d(x, f), oracle.filter2d(x, f))


@isolated
def test_a_plain_pytorch_copy_is_left_alone(tmp_path):
    (tmp_path / "fused_act.py").write_text(
        "def fused_leaky_relu(input, bias, negative_slope=0.2, scale=1):\n    return 'theirs'\n"
    )
    compiled = fake_compiler()
    enter(tmp_path, trust=True)
    from fused_act import fused_leaky_relu

    assert (fused_leaky_relu(0, 0), compiled) == ("theirs", [])


def built(replacement):
    def original(*arguments):
        return "the repository's own code"

    return families.builder_of(replacement)(types.ModuleType("fork"), original)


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
        (X, B, TAPS, K, 2, 2, (3, 4), 0.2, 0.5),
        oracle.filtered_lrelu(X, TAPS, K, B, 2, 2, (3, 3, 4, 4), slope=0.2, clamp=0.5),
    ),
}


@pytest.mark.parametrize("name", sorted(MEANINGS))
def test_each_forks_operator_has_its_own_meaning(name):
    arguments, expected = MEANINGS[name]
    result = built(CATALOGUE.by_name()[name])(*arguments)
    assert result.shape == expected.shape and torch.allclose(result, expected)


@pytest.mark.parametrize(
    "name, arguments",
    [
        ("anycost.upfirdn2d", (X, K, 1, 1, SIDES)),
        ("alias-free.filtered_lrelu", (X, B, TAPS, K, 2, 2, (3, 4), 0.1, 0.5)),
        ("nvlabs.bias_act", (X.float(), B, 1, "linear", None, None, None, "cuda")),
    ],
)
def test_a_cpu_path_that_differs_from_the_kernel_keeps_running(name, arguments):
    assert built(CATALOGUE.by_name()[name])(*arguments) == "the repository's own code"


@pytest.mark.parametrize("operator", OPERATORS, ids=repr)
def test_each_operator_takes_the_parameters_of_what_it_replaces(operator):
    assert len(inspect.signature(built(operator)).parameters) == len(operator.parameters)


@pytest.mark.parametrize("replacement", CATALOGUE.replacements, ids=repr)
def test_the_import_hook_stops_for_each_replacement(replacement):
    owner, _, name = replacement.target.rpartition(".")
    definition = f"class {owner}:" if owner else f"def {name}():"
    parts = [each.target for each in replacement.parts]
    text = f"import torch\n{definition} {replacement.sign!r}, {parts}"
    assert hooks.concerns(text), "add a word of it to the family's line in families/__init__.py"


@pytest.mark.parametrize(
    "family", families.every_family(), ids=lambda each: each.replacements[0].name
)
def test_a_family_has_digests_and_builders_for_exactly_its_replacements(family):
    table = fingerprints.read(family.digests)
    assert {name for name in table.functions if table.functions[name]} == {
        each.name for each in family.replacements
    }
    assert set(family.builders()) == {each for each in family.replacements if not each.is_helper}
    assert not table.modules


def test_the_packaged_tables_give_each_text_one_meaning_and_name_only_our_plugins(monkeypatch):
    monkeypatch.setenv("STYLEGAN_OPS_FINGERPRINTS", "")
    table, order = CATALOGUE.digests(), CATALOGUE.replacements
    assert set(table.plugins) == set(extensions.FAMILIAR_NAMES.values())
    assert all(plugins.build(plugin, "name").__name__ == "name" for plugin in table.plugins)
    known = [digest for digests in table.functions.values() for digest in digests]
    assert len(known) == len(set(known))
    for place, each in enumerate(order):
        assert all(need in order[:place] for needs in each.needs.values() for need in needs)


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
    table["mine"] = table["lrelu"]
    table["lrelu"].func = abs
    for act in table:  # The repository's own function, which here is linear whatever `act` says.
        assert bias_act.bias_act(x, b, act=act).item() == -10


def test_so_does_the_importable_bias_act(monkeypatch):
    table, x, b = nvlabs.bias_act.activation_funcs, torch.tensor([[-10.0]]), torch.ones(1)
    monkeypatch.setitem(table["lrelu"], "def_gain", 10)
    assert nvlabs.bias_act.bias_act(x, b, act="lrelu").item() == pytest.approx(-18)
    mine = types.SimpleNamespace(func=lambda x, alpha: x.abs() + alpha, def_alpha=1, def_gain=2)
    monkeypatch.setitem(table, "mine", mine)
    assert nvlabs.bias_act.bias_act(x, b, act="mine").item() == 20
    assert nvlabs.bias_act.bias_act(x, b, act="mine", gain=3, clamp=25).item() == 25


PERSISTENCE = """
import types
_src_to_module_dict = {}

def _src_to_module(src):
    if src not in _src_to_module_dict:
        _src_to_module_dict[src] = types.ModuleType("pickled")
        exec(src, vars(_src_to_module_dict[src]))
    return _src_to_module_dict[src]
"""


@pytest.mark.parametrize("ops_only", [False, True])
@isolated
def test_layers_are_rebound_in_files_and_in_the_source_of_pickles(tmp_path, ops_only):
    write(tmp_path, {"persistence.py": PERSISTENCE})
    sys.path[:0] = str(tmp_path), str(LAYERS)
    import persistence

    # As NVlabs' decorator does, this puts a subclass under the name.
    text = (LAYERS / "nvlabs2.py").read_text().replace("class ToRGB", "@subclassed\nclass ToRGB")
    text = "subclassed = lambda kind: type(kind.__name__, (kind,), {})\n" + text
    early = persistence._src_to_module(text + "# Loaded before install().")
    enter_layers(ops_only=ops_only)
    import nvlabs2

    for module in (nvlabs2, early, persistence._src_to_module(text)):
        assert is_rebound(module.ToRGBLayer.forward) != ops_only
        assert is_rebound(module.bias_act.bias_act)


@isolated
def test_what_keeps_its_own_code_is_reported(tmp_path):
    text = (LAYERS / "nvlabs3.py").read_text()
    write(tmp_path, {"patched.py": text, "fork.py": text.replace("1e-8", "1e-6")})
    sys.path[:0] = str(tmp_path), str(LAYERS)
    import patched

    patched.modulated_conv2d = print
    with messages() as said:
        enter_layers(verbose=True)
        __import__("fork")
    kept, *others = (line for line in said if str(tmp_path) in line and "own code" in line)
    assert kept.endswith("own code: the program has put another in its place") and not others
    (traced,) = (line for line in said if "fork.py" in line and "will trace" in line)
    assert "modulated_conv2d" in traced and "SynthesisLayer.forward" in traced


@isolated
def test_a_second_install_does_not_take_a_change_for_the_original():
    enter_layers()
    from torch_utils.ops import bias_act

    bias_act.functional = types.SimpleNamespace(leaky_relu=lambda x, alpha: x * 0)
    enter_layers()
    assert bias_act.bias_act(X, act="lrelu").abs().sum() == 0
