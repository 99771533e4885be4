"""`doctor PATH` and `fingerprint` read a repository without running it."""

import pytest
from dropin_kit import REPOSITORIES, TABLE, append

from stylegan_ops.cli import main
from stylegan_ops.dropin import fingerprints
from stylegan_ops.dropin.survey import describe, survey


@pytest.fixture(autouse=True)
def own_table(monkeypatch):
    monkeypatch.setenv("STYLEGAN_OPS_FINGERPRINTS", str(TABLE))


def files(repository, field="outcome"):
    return {
        f"{copy['folder']}/{file['name']}": file[field]
        for copy in survey(str(repository))
        for file in copy["files"]
        if file[field]
    }


def test_each_outcome(eager):
    append(eager / "op/upfirdn2d.py", "raise SystemExit('it was run')\n")
    (eager / "plain.py").write_text("def fused_leaky_relu(input, bias):\n    pass\n")
    (eager / "dcn.py").write_text("load('deform_conv', ['dcn.cu'])\n")
    (eager / "dcn.cu").write_text("int dcn;")
    assert files(eager) == {
        "op/fused_act.py": "rebound",
        "op/upfirdn2d.py": "served",
        "./plain.py": "untouched",
        "./dcn.py": "other",
    }
    assert files(eager, "mends") == {"./non_leaking.py": ["grid-sample"]}
    assert all(copy["ok"] for copy in survey(str(eager)))


def test_doctor_names_unrecognised_files_and_fails(lazy, capsys):
    append(lazy / "torch_utils/ops/common.h", "int changed;")
    assert main(["doctor", str(lazy)]) == 1
    (line,) = [line for line in capsys.readouterr().out.splitlines() if "bias_act.py" in line]
    assert "torch_utils/ops/common.h" in line and "--trust" in line


def test_a_folder_without_ops_and_a_bad_path(tmp_path):
    assert describe(survey(str(tmp_path))) == ["No copy of the StyleGAN operators was found."]
    with pytest.raises(ValueError, match="does not exist"):
        survey(str(tmp_path / "nowhere"))


def test_the_command_gives_the_committed_table(tmp_path, monkeypatch):
    monkeypatch.delenv("STYLEGAN_OPS_FINGERPRINTS")
    table = tmp_path / "table.json"
    for name in ("eager", "lazy", "prebuilt"):
        assert main(["fingerprint", str(REPOSITORIES / name), "--table", str(table)]) == 0
    assert table.read_text() == TABLE.read_text()


@pytest.mark.parametrize("flags, outcome", [([], "rebound"), (["--plugins-only"], "served")])
def test_a_fork_is_recognised_after_one_command(eager, monkeypatch, capsys, flags, outcome):
    append(eager / "op/fused.cu", "int changed;")
    append(eager / "op/fused_act.py", "CHANGED = True\n")
    assert files(eager)["op/fused_act.py"] == "unfamiliar"
    table = eager / "table.json"
    table.write_bytes(TABLE.read_bytes())
    monkeypatch.setenv("STYLEGAN_OPS_FINGERPRINTS", str(table))
    command = ["fingerprint", str(eager), "--table", str(table), "--origin", "a/fork", *flags]
    assert main(command) == 0
    assert files(eager)["op/fused_act.py"] == outcome
    assert "a/fork: op/fused.cu" in fingerprints.read(str(table)).plugins["fused"].values()
    assert main(command) == 0 and "Nothing to add" in capsys.readouterr().out


def test_a_plain_copy_or_another_signature_is_never_learnt(eager, capsys):
    (eager / "fused_act.py").write_text(
        "def fused_leaky_relu(input, bias, negative_slope=0.2, scale=1):\n    pass\n"
    )
    path = eager / "op/upfirdn2d.py"
    path.write_text(path.read_text().replace("pad=(0, 0)", "pad=(0, 0), mode='reflect'"))
    assert main(["fingerprint", str(eager), "--table", str(eager / "table.json")]) == 0
    assert "Nothing to add" in capsys.readouterr().out


@pytest.mark.parametrize("text", ["", "[]", '{"format": 2}', '{"format": 1, "plugins": 3}'])
def test_a_damaged_table_is_named_and_kept(eager, capsys, text):
    table = eager / "table.json"
    table.write_text(text)
    assert main(["fingerprint", str(eager), "--table", str(table)]) == 1
    assert str(table) in capsys.readouterr().err and table.read_text() == text
