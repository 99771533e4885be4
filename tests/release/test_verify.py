"""`verify` and `verify-offline`, on purpose-made wheels beside a purpose-made torch."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from release_kit import (
    LINUX,
    VERSION,
    WINDOWS,
    entry,
    factory,
    make_build,
    make_torch,
    make_wheel,
    run,
    snapshot,
)

from stylegan_factory import project
from stylegan_factory.compile import sources
from stylegan_factory.errors import Unavailable
from stylegan_factory.index import site
from stylegan_factory.index.checks import Gpu
from stylegan_factory.verify import conda, environments, hosts, session

CELL = "pt112cu116-linux_x86_64"
H100 = {"name": "H100", "sm": 90, "operators": {"bias_act": {"code": "bias_act.compute_86.ptx"}}}

DOCTOR = """
import json, os, shutil, sys, torch
assert not shutil.which("cc") and not shutil.which("nvcc")
with open(os.path.join(os.path.dirname(__file__), "native/built/record.json")) as file:
    report = {{"wheel": json.load(file), "torch": {{"version": torch.__version__, "cuda": None}}}}
report.update(ok=True, problems=[], devices=[], driver={{"version": "13.0"}})
report["probes"] = {{"tracing": "ok"}}
{change}
print(json.dumps(report))
sys.exit(not report["ok"])
"""


def doctor(change=""):
    return {"stylegan_ops/__main__.py": DOCTOR.format(change=change)}


def environment(folder, *wheels):
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/python", "-m", "pip", "install", "--no-index", *wheels)
    return folder / "bin/python"


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("python")
    return environment(folder / "env", make_torch(folder, "1.12.1"))


def test_each_wheel_is_installed_run_and_recorded(tmp_path, python):
    cells = [CELL, "universal-linux_x86_64", "universal-any"]
    out = make_build(
        tmp_path / "dist", *cells, "pt112cu116-win_amd64", verified=False, files=doctor()
    )
    before = set(snapshot(python.parents[1]))
    assert factory("verify", out, "--python", python) == 0
    for cell in cells:
        (found,) = entry(out, cell).checks
        assert (found.passed, found.torch, found.host, found.gpus) == (True, "1.12.1", "native", [])
        assert found.probes == {"tracing": "ok"}
    assert entry(out, "pt112cu116-win_amd64").checks == []
    assert "CPU beside torch 1.12.1" in (out / "index.html").read_text()
    assert set(snapshot(python.parents[1])) == before


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ("report.update(ok=False, problems=[{'cause': 'wrong sum'}])", "wrong sum"),
        ("report.update(ok=False, problems=['no torch'], torch={'version': None})", "no torch"),
        ("os._exit(139)", "doctor failed with status 139"),
        ("sys.exit(0)", "doctor failed with status 0"),
        (
            "report['wheel']['platform'] = 'any'",
            f"pip installed {VERSION}+pt112cu116 for any",
        ),
    ],
)
def test_a_failure_is_recorded(tmp_path, python, change, problem):
    out = make_build(tmp_path / "dist", CELL, verified=False, files=doctor(change))
    assert factory("verify", out, "--python", python) == 8
    (found,) = entry(out, CELL).checks
    assert (found.passed, found.torch) == (False, "1.12.1")
    assert problem in found.problems[0]


def test_one_bad_file_does_not_stop_the_rest(tmp_path, python, capsys):
    out = make_build(tmp_path / "dist", CELL, "universal-any", verified=False, files=doctor())
    (out / "wheels" / entry(out, CELL).file).write_bytes(b"cut")
    assert factory("verify", out, "--python", python) == 8
    assert "1 passed, 0 failed, 1 skipped" in capsys.readouterr().out
    assert entry(out, CELL).checks == []


def test_a_copy_already_in_the_interpreter_is_neither_run_nor_removed(tmp_path):
    broken = make_wheel(tmp_path, CELL, files=doctor("sys.exit(1)"))
    python = environment(tmp_path / "env", make_torch(tmp_path, "1.12.1"), broken)
    out = make_build(tmp_path / "dist", CELL, verified=False, files=doctor())
    assert factory("verify", out, "--python", python) == 0
    assert list(tmp_path.glob("env/lib/*/site-packages/stylegan_ops/__main__.py"))


def test_a_gpu_is_claimed_only_when_one_ran(tmp_path, python):
    out = make_build(tmp_path / "dist", CELL, verified=False, files=doctor())
    assert factory("verify", out, "--python", python, "--require-gpu") == 8
    assert entry(out, CELL).checks == []


def beside_gpus(*sms):
    """A doctor that sees the visible ones of these GPUs, and fails beside one older than sm_80."""
    return doctor(f"""
visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0,1").split(",")
for sm in (sm for number, sm in enumerate({sms}) if str(number) in visible):
    report["devices"].append(dict({H100!r}, name=f"card {{sm}}", sm=sm))
    if sm < 80:
        report.update(ok=False, problems=["no code"])
""")


def test_a_gpu_that_a_wheel_has_no_code_for_does_not_fail_it(tmp_path, python, capsys):
    out = make_build(tmp_path / "dist", CELL, verified=False, files=beside_gpus(30, 90))
    assert factory("verify", out, "--python", python, "--require-gpu") == 0
    assert [gpu.sm for gpu in entry(out, CELL).checks[0].gpus] == [90]
    assert "has no code for card 30" in capsys.readouterr().out

    other = "universal-linux_x86_64"
    make_build(out, other, verified=False, files=beside_gpus(30))
    assert factory("verify", out, "--python", python, "--require-gpu") == 0
    assert [(found.passed, found.gpus) for found in entry(out, other).checks] == [(True, [])]
    assert factory("verify", out, "--python", python, "--require-gpu", "--only", other) == 8
    assert "None of these wheels has code" in capsys.readouterr().err


def test_a_failure_on_a_gpu_that_the_wheel_has_code_for_is_recorded(tmp_path, python):
    files = doctor(f"report.update(ok=False, problems=['wrong sum'], devices=[{H100!r}])")
    out = make_build(tmp_path / "dist", CELL, verified=False, files=files)
    assert factory("verify", out, "--python", python, "--require-gpu") == 8
    assert entry(out, CELL).checks[0].problems == ["wrong sum"]


def test_a_windows_environment_is_laid_out_as_by_pip_and_remade_if_cut(tmp_path, monkeypatch):
    def conda_creates(prefix, *_):
        sources.write({"lib/os.py": b"", "Library/bin/zlib.dll": b""}, prefix)
        return True

    def uv_installs(requirement, python, platform, target, *options):
        if not options:
            sources.write({"torch/lib/c10.dll": b"c10", "Library/bin/mkl.dll": b"mkl"}, target)
        return True

    monkeypatch.setenv(project.CACHE_VARIABLE, str(tmp_path))
    monkeypatch.setattr(conda, "create", conda_creates)
    monkeypatch.setattr(environments, "_uv", uv_installs)
    monkeypatch.setattr(hosts, "host_for", lambda platform: "wine")
    monkeypatch.setattr(hosts, "interpreter", lambda prefix, *_: prefix)
    prefix = environments.beside("2.3", WINDOWS)
    assert sorted(os.listdir(prefix / "Library/bin")) == ["mkl.dll", "zlib.dll"]
    assert sorted(os.listdir(prefix / "Lib")) == ["os.py", "site-packages"]

    library = prefix / "Lib/site-packages/torch/lib/c10.dll"
    library.write_bytes(b"c")
    environments.beside("2.3", WINDOWS)
    assert library.read_bytes() == b"c10"


def test_the_pure_wheel_is_shown_no_gpu(tmp_path, python):
    files = doctor("assert os.environ['CUDA_VISIBLE_DEVICES'] == '-1'")
    out = make_build(tmp_path / "dist", CELL, "universal-any", verified=False, files=files)
    pure = out / "wheels" / entry(out, "universal-any").file
    assert factory("verify", pure, "--require-gpu") == 8
    assert factory("verify", pure, "--python", python, "--require-gpu") == 0
    assert [len(entry(out, cell).checks) for cell in ("universal-any", CELL)] == [1, 0]


def test_an_offline_report_is_merged(tmp_path, python):
    """The offline command needs no library, so it runs in an environment that has none."""
    files = doctor(f"report['devices'] = [{H100!r}] * 2")
    out = make_build(tmp_path / "dist", CELL, verified=False, files=files)
    report = tmp_path / "gpu.json"
    wheels = out.glob("wheels/*.whl")
    run(python, project.ROOT / "ci/verify-offline", *wheels, "--report", report, "--require-gpu")
    assert factory("verify", out, "--merge", report) == 0
    (found,) = entry(out, CELL).checks
    assert found.gpus == [Gpu("H100", 90, "13.0", ["bias_act.compute_86.ptx"])]

    make_build(out, CELL, verified=False)
    assert factory("verify", out, "--merge", report) == 6


def test_which_wheel_runs_beside_which_torch(tmp_path, write_matrix):
    tags = ["pt112cu113", "pt112cu116", "pt112cu116.slim", "universal"]
    out = make_build(tmp_path / "dist", *(f"{tag}-{WINDOWS}" for tag in tags))
    matrix = write_matrix("http://127.0.0.1")

    def plan(torches=None, one_per_torch=False):
        runs = session.plan([out], [], matrix, torches, None, one_per_torch)
        return {(each.wheel.tag, each.torch) for each in runs}

    universal = {("universal", "1.12"), ("universal", "2.9")}
    assert plan() == {(tag, "1.12") for tag in tags} | universal
    assert plan(one_per_torch=True) == {("pt112cu116", "1.12")} | universal
    assert plan(["1.6"]) == {(tag, "1.6") for tag in tags}


@pytest.mark.parametrize(("platform", "package"), [(WINDOWS, "wine64"), ("linux_aarch64", "qemu")])
def test_a_missing_emulator_is_named_before_any_download(tmp_path, monkeypatch, platform, package):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv(project.CACHE_VARIABLE, str(tmp_path))
    assert hosts.host_for(LINUX) == "native"
    with pytest.raises(Unavailable, match=f"apt-get install .*{package}"):
        environments.beside("1.12", platform)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif("STYLEGAN_OPS_TEST_INDEX" not in os.environ, reason="needs a real build")
def test_the_real_wheel_passes_beside_this_torch(tmp_path):
    out = Path(shutil.copytree(os.environ["STYLEGAN_OPS_TEST_INDEX"], tmp_path / "dist"))
    report = tmp_path / "report.json"
    assert (
        factory("verify", out, "--only", CELL, "--python", sys.executable, "--report", report) == 0
    )
    assert list(json.loads(report.read_text())["checks"]) == [entry(out, CELL).sha256]
    found = site.read(out)[entry(out, CELL).file].checks[-1]
    assert found.passed and "ok" in found.probes.values()
