"""`stylegan-ops fingerprint` teaches the drop-in a fork, by function."""

import json
import os
import shutil

import pytest
from dropin_kit import LAYERS, MODULES, append, learn

from stylegan_ops import families
from stylegan_ops.cli import main
from stylegan_ops.families.rosinality.table import FUSED_ACT
from stylegan_ops.recognition import fingerprints, prediction


@pytest.fixture(autouse=True)
def no_table(monkeypatch):
    monkeypatch.setenv("STYLEGAN_OPS_FINGERPRINTS", "")


def plan(path):
    return prediction.plan(families.catalogue(), str(path), path.read_text())


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("flags", [[], ["--plugins-only"]])
def test_a_fork_is_recognised_after_one_command(eager, capsys, flags):
    path = eager / "op/fused_act.py"
    assert not plan(path).verdict.served and not plan(path).rebound
    learn(eager, "--origin", "a/fork", *flags)
    assert plan(path).verdict.served
    assert plan(path).rebound == ({} if flags else {"fused_leaky_relu": FUSED_ACT})
    table = fingerprints.read(str(eager / "learnt.json"))
    assert "a/fork: op/fused.cu" in table.plugins["fused"].values()
    learn(eager, *flags)
    assert "Nothing to add" in capsys.readouterr().out


def test_imports_flags_and_the_rest_of_a_wrapper_do_not_count(eager):
    learn(eager)
    path = eager / "op/fused_act.py"
    edit(path, "import torch\n", "import os, torch\n")
    edit(path, 'load("fused",', "load('fused', extra_cuda_cflags=['-O3'],")
    edit(path, "torch.randn(channel)", "torch.zeros(channel)")
    append(path, "CHANGED = True\n")
    assert plan(path).rebound == {"fused_leaky_relu": FUSED_ACT}
    edit(path, "flatten(1).sum(1)", "flatten(1).mean(1)")
    assert not plan(path).rebound and "fused_leaky_relu" in plan(path).kept


@pytest.mark.parametrize(
    "file, old, new, cause",
    [
        ("ops/upfirdn2d.py", "f, up=1, down=1", "f, up=2, down=1", "upfirdn2d.upfirdn2d"),
        ("ops/conv2d_gradfix.py", "dilation, groups)\n", "2, groups)\n", "upfirdn2d.upfirdn2d"),
        ("ops/conv2d_gradfix.py", "bias, *options", "None, *options", "conv_transpose2d"),
    ],
)
def test_a_function_keeps_its_code_if_one_that_it_calls_does(tmp_path, file, old, new, cause):
    folder = tmp_path / "torch_utils"
    shutil.copytree(str(LAYERS / "torch_utils"), str(folder))
    os.environ["STYLEGAN_OPS_FINGERPRINTS"] = str(LAYERS / "fingerprints.json")
    assert list(plan(folder / "ops/conv2d_resample.py").rebound) == ["conv2d_resample"]
    edit(folder / file, old, new)
    assert cause in plan(folder / "ops/conv2d_resample.py").kept["conv2d_resample"]


def test_the_default_table_is_the_users_own(eager, capsys, monkeypatch):
    monkeypatch.chdir(eager)
    assert main(["fingerprint", "."]) == 0
    table = eager / "stylegan-ops-fingerprints.json"
    assert f"STYLEGAN_OPS_FINGERPRINTS={table}" in capsys.readouterr().out
    monkeypatch.setenv("STYLEGAN_OPS_FINGERPRINTS", str(eager / "named.json"))
    assert main(["fingerprint", "."]) == 0 and "To use" not in capsys.readouterr().out
    assert (eager / "named.json").read_text() == table.read_text()


def test_a_table_of_whole_files_works_and_can_be_added_to(lazy):
    (lazy / "learnt.json").write_bytes(MODULES.read_bytes())
    os.environ["STYLEGAN_OPS_FINGERPRINTS"] = str(MODULES)
    assert "functions" not in json.loads(MODULES.read_text())
    assert len(plan(lazy / "torch_utils/ops/upfirdn2d.py").rebound) == 4
    append(lazy / "torch_utils/ops/bias_act.py", "CHANGED = True\n")
    learn(lazy)
    table = fingerprints.read(str(lazy / "learnt.json"))
    assert table.modules == fingerprints.read(str(MODULES)).modules
    assert list(table.functions) == ["nvlabs.bias_act"]


def test_a_plain_copy_or_another_signature_is_never_learnt(eager):
    (eager / "fused_act.py").write_text(
        "def fused_leaky_relu(input, bias, negative_slope=0.2, scale=1):\n    pass\n"
    )
    edit(eager / "op/upfirdn2d.py", "pad=(0, 0)", "pad=(0, 0), mode='reflect'")
    learn(eager)
    (origins,) = fingerprints.read(str(eager / "learnt.json")).functions.values()
    assert list(origins.values()) == ["eager: op/fused_act.py"]


def test_an_unknown_replacement_is_refused(eager, capsys):
    assert main(["fingerprint", str(eager), "--as", "other", "--table", str(eager / "a")]) == 1
    assert "nvlabs.bias_act" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["", "[]", '{"format": 2}', '{"format": 1, "plugins": 3}'])
def test_a_damaged_table_is_named_and_kept(eager, capsys, text):
    table = eager / "table.json"
    table.write_text(text)
    assert main(["fingerprint", str(eager), "--table", str(table)]) == 1
    assert str(table) in capsys.readouterr().err and table.read_text() == text
