"""Rebound modules keep their signatures, their meaning and their pickles."""

import inspect
import pickle
import sys
import types

import pytest
import torch
from dropin_kit import enter, fake_compiler, isolated, output
from harness import oracle

from stylegan_ops.dropin import dialects, extensions, fingerprints, plugins, replacements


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


def test_the_packaged_table_names_only_what_exists():
    table = fingerprints.read(fingerprints.PACKAGED)
    assert set(table.functions) == {entry.name for entry in replacements.OPERATORS}
    assert set(table.plugins) == set(extensions.FAMILIAR_NAMES.values())
    assert all(plugins.build(plugin, "name").__name__ == "name" for plugin in table.plugins)
    known = [digest for digests in table.functions.values() for digest in digests]
    assert len(known) == len(set(known)) and not table.modules
