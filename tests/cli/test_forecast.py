"""`doctor PATH` says what the drop-in will do to a repository, and what will stop its scripts."""

import json
import os
import pickle
import shutil
import sys
import textwrap
from pathlib import Path
from unittest import mock

import pytest
import torch

from stylegan_ops import cli
from stylegan_ops.doctor import libraries, toolchain
from stylegan_ops.doctor.forecast import Forecast, Machine
from stylegan_ops.recognition import syntax

REPOSITORIES = Path(__file__).resolve().parents[1] / "dropin" / "repositories"
WITH_A_GPU = Machine(
    has_torch=True, torch_cuda="12.4", has_gpu=True, sms=(86,), redirects_cuda=False
)
WITHOUT_A_GPU = WITH_A_GPU._replace(has_gpu=False, sms=())


@pytest.fixture(autouse=True)
def surroundings(monkeypatch):
    monkeypatch.setenv("STYLEGAN_OPS_FINGERPRINTS", str(REPOSITORIES / "fingerprints.json"))
    for variable in ("CUDA_PATH", "CC", "CXX"):
        monkeypatch.delenv(variable, raising=False)
    toolchain.faults.cache_clear()


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with open(folder / name, "a") as file:
            file.write(textwrap.dedent(text).lstrip("\n") + "\n")
    return folder


def copy(name, folder):
    shutil.copytree(REPOSITORIES / name, folder)
    return folder


def findings(folder, machine=WITH_A_GPU):
    return Forecast(str(folder), machine).outlook().findings


def places(folder, machine=WITH_A_GPU):
    return {
        f"{place['file']}:{place['line']}": finding["level"]
        for finding in findings(folder, machine)
        for place in finding["places"]
    }


def files(folder, field):
    return {
        f"{each['folder']}/{file['name']}": file[field]
        for each in Forecast(str(folder), WITH_A_GPU).copies()
        for file in each["files"]
        if file[field]
    }


def test_each_outcome(tmp_path):
    eager = copy("eager", tmp_path / "eager")
    path = eager / "op/upfirdn2d.py"
    path.write_text(path.read_text().replace("pad=(0, 0)", "pad=(1, 1)") + "raise SystemExit\n")
    write(
        eager,
        {
            "plain.py": "def fused_leaky_relu(input, bias):\n    pass",
            "dcn.py": "load('deform_conv', ['dcn.cu'])",
            "dcn.cu": "int dcn;",
        },
    )
    assert files(eager, "outcome") == {
        "op/fused_act.py": "rebound",
        "op/upfirdn2d.py": "served",
        "./plain.py": "untouched",
        "./dcn.py": "other",
    }
    assert files(eager, "rebound")["op/fused_act.py"] == ["fused_leaky_relu"]
    assert files(eager, "kept")["op/upfirdn2d.py"] == {"upfirdn2d": "it is not recognised"}
    assert files(eager, "mends") == {"./non_leaking.py": ["grid-sample"]}


def test_unrecognised_sources_are_named(tmp_path, capsys):
    lazy = write(copy("lazy", tmp_path / "lazy"), {"torch_utils/ops/common.h": "int changed;"})
    assert cli.main(["doctor", "--verbose", str(lazy)]) == 1
    remedies, listing = capsys.readouterr().out.split("What will stop it:")
    assert "not recognised: torch_utils/ops/common.h" in listing and "--trust" in remedies


def test_a_plugin_that_a_setup_py_would_have_built(tmp_path, monkeypatch):
    wrapper = "import upfirdn2d as native\nimport absent"
    sources = {"op/upfirdn2d.cpp": "int a;", "op/upfirdn2d_kernel.cu": "int b;"}
    write(tmp_path, {"main.py": "import op", "op/__init__.py": "from .upfirdn2d import native"})
    write(tmp_path, {"op/upfirdn2d.py": wrapper, **sources})
    assert places(tmp_path) == {"op/upfirdn2d.py:1": "stops", "op/upfirdn2d.py:2": "stops"}
    assert "--trust" in findings(tmp_path)[0]["remedy"]
    monkeypatch.setenv("STYLEGAN_OPS_TRUST", "1")
    assert places(tmp_path) == {"op/upfirdn2d.py:2": "stops"}


def test_missing_imports_with_the_scripts_that_they_stop(tmp_path):
    write(
        tmp_path,
        {
            "draw.py": "from nets import model\nopen(__file__ + '.ran', 'w')",
            "tools/count.py": "def main():\n    import absent\nif __name__ == '__main__': main()",
            "nets/__init__.py": "",
            "nets/model.py": """
                import os, absent_renderer.io
                from . import layers, built_ext
                try:
                    import absent_but_optional
                except ImportError:
                    import absent_fallback
                if os.name == "nt":
                    import absent_elsewhere
                def log(wanted):
                    import nets.lost
                    if wanted:
                        import absent_logger
                """,
            "nets/layers.py": "",
            "nets/unused.py": "import absent_and_unused",
        },
    )
    assert places(tmp_path) == {
        "tools/count.py:2": "stops",
        "nets/model.py:1": "stops",
        "nets/model.py:2": "stops",
        "nets/model.py:10": "may stop",
        "nets/model.py:12": "may stop",
        "nets/unused.py:1": "may stop",
    }
    first = findings(tmp_path)[0]
    assert first["cause"] == "no module named 'absent_renderer'" and first["scripts"] == ["draw.py"]
    assert not list(tmp_path.glob("*.ran"))


def test_removed_names_that_are_mended_and_that_are_not(tmp_path):
    main = """
        import collections, time, numpy as np
        from numpy.lib.type_check import imag
        collections.Mapping, np.Inf, np.percentile([1], 1, interpolation="lower")
        np.cast["f"]
        np.no_such_name
        np.median([1], no_such_keyword=1)
        time.clock if hasattr(time, "clock") else None
        np.supplied = 1; np.supplied
        import torch; torch._six.string_classes
        """
    write(tmp_path, {"main.py": main})
    by_line = {each["places"][0]["line"]: each for each in findings(tmp_path)}
    assert sorted(by_line) == [4, 5, 6, 9] and "np.asarray" in by_line[4]["remedy"]
    assert files(tmp_path, "mends") == {"./main.py": ["numpy", "python"]}


def test_cuda_on_a_machine_without_it(tmp_path):
    main = """
        import torch
        x = torch.ones(1).cuda()
        x.to(f"cuda:{0}")
        device = "cuda"
        parser.add_argument("--device", default="cuda")
        device = "cuda" if torch.cuda.is_available() else "cpu"
        if x.device.type == "cuda":
            x.cuda()
        bias_act(x, impl="cuda")
        """
    write(tmp_path, {"main.py": main})
    expected = {f"main.py:{line}": "stops" for line in (2, 3, 4, 5)}
    assert places(tmp_path, WITHOUT_A_GPU) == expected
    assert "--device cpu" in findings(tmp_path, WITHOUT_A_GPU)[0]["remedy"]
    assert not findings(tmp_path) + findings(tmp_path, WITHOUT_A_GPU._replace(redirects_cuda=True))


def test_operators_in_an_installed_package(tmp_path, monkeypatch):
    site = copy("prebuilt", tmp_path / "site")
    write(
        site, {"restorer/__init__.py": "import absent_helper", "restorer/rare.py": "import absent"}
    )
    monkeypatch.syspath_prepend(str(site))
    project = write(tmp_path / "project", {"main.py": "import restorer.fused_act"})
    assert files(project, "outcome") == {f"{site}/restorer/fused_act/fused_act.py": "rebound"}
    assert places(project) == {f"{site}/restorer/__init__.py:1": "stops"}
    assert "restorer" not in sys.modules


NVCC = """#!/bin/sh
case "$*" in
  --version) echo "Cuda compilation tools, release {release}, V{release}.1";;
  *sm_120*) echo "nvcc fatal   : Unsupported gpu architecture 'compute_120'"; exit 1;;
esac
"""


@pytest.mark.parametrize(
    "tools, release, sm, level, words",
    [
        ("nvcc c++ ninja", "12.1", 86, "note", "has the tools"),
        ("nvcc c++ ninja", "12.1", 120, "stops", "can't compile for sm_120"),
        ("nvcc c++ ninja", "11.8", 86, "stops", "is of CUDA 11.8, and torch of CUDA 12.4"),
        ("nvcc c++", "12.1", 86, "stops", "no ninja"),
        ("ninja", "12.1", 86, "stops", "no nvcc and there is no C++ compiler"),
    ],
)
def test_an_extension_that_is_not_ours(tmp_path, monkeypatch, tools, release, sm, level, words):
    write(tmp_path, {f"bin/{tool}": NVCC.format(release=release) for tool in tools.split()})
    for tool in (tmp_path / "bin").iterdir():
        tool.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    write(tmp_path, {"main.py": "import os\nload('dcn', ['dcn.cu'])", "dcn.cu": "int dcn;"})
    (finding,) = findings(tmp_path, WITH_A_GPU._replace(sms=(sm,)))
    assert finding["level"] == level and words in finding["cause"]
    assert finding["places"] == [{"file": "main.py", "line": 2}]


def test_links_odd_names_and_files_that_cannot_be_read(tmp_path):
    write(tmp_path, {"elsewhere/linked.py": "import absent"})
    project = write(
        tmp_path / "project",
        {
            os.fsdecode(b"odd\xff\n.py"): "import absent",
            "locked.py": "",
            "nested.py": "super(" * 60_000,
            "binary.py": "\0",
            "venv/pyvenv.cfg": "",
            "venv/bin/tool.py": "import absent",
        },
    )
    (project / "link").symlink_to(tmp_path / "elsewhere")
    (project / "loop").symlink_to(project)
    (project / "dangling.py").symlink_to("nowhere")
    os.mkfifo(project / "pipe.py")

    def read(path, read=syntax.read):  # Permissions would not stop root.
        if path.endswith("locked.py"):
            raise PermissionError(13, "Permission denied")
        return read(path)

    with mock.patch.object(syntax, "read", read):
        assert set(places(project)) == {
            *("odd\\udcff\\n.py:1", "link/linked.py:1", "locked.py:1", "nested.py:1", "binary.py:1")
        }


@pytest.mark.parametrize("main, status", [("import absent", 1), ("if 1:\n    import absent", 0)])
def test_the_exit_status_and_json(tmp_path, capsys, main, status):
    write(tmp_path, {"main.py": main})
    assert cli.main(["doctor", "--json", str(tmp_path)]) == status
    report = json.loads(capsys.readouterr().out)
    assert report["ok"] == (status == 0) and report["forecast"][0]["kind"] == "import"
    level = "stops" if status else "may stop"
    assert report["scripts"] == [{"name": "main.py", "main": True, "level": level}]


def test_one_script_is_judged_by_what_it_reaches(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    helper = """
        import absent_and_needed, numpy
        def called():
            numpy.first
        def unused():
            numpy.second
        if __name__ == "__main__":
            import absent_in_a_demo
        """
    write(
        tmp_path,
        {
            "draw.py": "import helper\nhelper.called()\nmake('nets.big.Net')",
            "helper.py": helper,
            "nets/big.py": "import absent_for_the_net",
            "unrelated.py": "import absent_and_irrelevant",
        },
    )
    assert {each["places"][0]["line"]: each["main_level"] for each in findings("helper.py")} == {
        1: "stops",
        3: None,
        5: None,
        7: "stops",
    }
    reached = {(f["places"][0]["file"], f["places"][0]["line"]): f for f in findings("draw.py")}
    assert {place for place, finding in reached.items() if finding["main_level"]} == {
        *(("helper.py", 1), ("helper.py", 3), ("nets/big.py", 1))
    }
    assert "unrelated.py" not in {file for file, _ in reached}


def said(capsys, *arguments):
    cli.main(["doctor", *map(str, arguments)])
    return capsys.readouterr().out.splitlines()


def test_the_verdict_comes_first_and_then_one_line_for_pip(tmp_path, capsys):
    main = "import absent, dlib, basicsr\nif 1:\n    import optional"
    write(tmp_path, {"main.py": main, "fine.py": "import os"})
    lines = said(capsys, tmp_path / "main.py")
    assert lines[:3] == ["Will stop here: main.py", "", "Remedies:"]
    (pip,) = (line for line in lines if "pip install" in line)
    needed, optional = (set(part.split()) for part in pip.split("#"))
    assert needed == {"pip", "install", "absent", "dlib-bin", "basicsr", "--no-build-isolation"}
    assert "optional" in optional
    assert said(capsys, tmp_path / "fine.py")[0] == "Should run here: fine.py"


def test_a_folder_is_judged_by_its_main_scripts(tmp_path, capsys):
    script = "import absent_{}\nif __name__ == '__main__': pass"
    write(tmp_path, {f"extra/{number}.py": script.format(number) for number in range(50)})
    write(tmp_path, {"app.py": "", "README.md": "Run extra/7.py."})
    lines = said(capsys, tmp_path)
    assert lines[:2] == ["Will stop here: extra/7.py", "Should run here: app.py"]
    assert len(lines) < 20 and "  pip install absent_7" in lines and "49 more" in lines[-1]
    assert sum("no module named" in line for line in said(capsys, "--verbose", tmp_path)) == 50


@pytest.mark.parametrize(
    "edit, remedy",
    [
        ("import losses", "`stylegan-ops run -m tools.edit`, or set PYTHONPATH=."),
        ("import sibling", "PYTHONPATH=."),
        ("import sys, losses\nsys.path.append('.')", "PYTHONPATH=."),
        ("from . import paths", "`stylegan-ops run -m tools.edit`"),
        ("import sys\nsys.path.append('.')\nimport losses, sibling", None),
        ("import paths\nimport losses", None),
    ],
)
def test_a_script_in_a_subfolder(tmp_path, monkeypatch, edit, remedy):
    monkeypatch.chdir(tmp_path)
    others = {"sibling": "import losses", "paths": "import sys; sys.path.append('.')"}
    write(tmp_path, {f"tools/{name}.py": text for name, text in others.items()})
    write(tmp_path, {"tools/edit.py": edit + "\nif __name__ == '__main__': pass", "losses.py": ""})
    found = findings("tools/edit.py")
    assert [(each["kind"], each["level"]) for each in found] == [("path", "stops")] * bool(remedy)
    assert all(each["remedy"].endswith(remedy) for each in found)
    if "sibling" not in edit:
        assert [each["scripts"] for each in findings(".")] == [["tools/edit.py"]] * bool(remedy)
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    assert len(findings("tools/edit.py")) == edit.startswith("from")


def test_a_coding_line(tmp_path):
    (tmp_path / "main.py").write_bytes('# coding: shift_jis\nname = "\u8868"'.encode("shift_jis"))
    assert not findings(tmp_path) + findings(tmp_path / "main.py")


def test_methods_that_are_gone_or_only_raise(tmp_path, monkeypatch):
    def shrink(self):
        raise RuntimeError("removed")

    monkeypatch.setattr(torch.Tensor, "shrink", shrink, raising=False)
    libraries._lost_methods.cache_clear()
    main = """
        import torch, xml.etree.ElementTree as tree, mine
        x = torch.eye(2)
        x.t().symeig()
        x.shrink()
        torch.Tensor.shrink(x)
        x.numpy().tostring()
        tree.tostring(x), x.reinforce(), x.sum()
        """
    write(tmp_path, {"main.py": main, "mine.py": "class Agent:\n    def reinforce(self): pass"})
    assert places(tmp_path) == {f"main.py:{line}": "may stop" for line in (4, 5, 6)}
    assert files(tmp_path, "mends") == {"./main.py": ["linalg"]}


def test_names_that_exist_only_to_raise(tmp_path):
    main = """
        import torch, scipy.interpolate
        torch.symeig
        scipy.interpolate.interp2d
        torch.cuda.Event, torch.nn.Module, torch.utils.data.Dataset
        """
    write(tmp_path, {"main.py": main, "script.py": "import torch\ntorch.jit.load"})
    assert places(tmp_path) == {"main.py:3": "stops"}
    hidden = {} if hasattr(torch.jit, "load") else {"./script.py": ["torchscript"]}
    assert files(tmp_path, "mends") == {"./main.py": ["linalg"], **hidden}


class Gone:
    __module__ = "torch.nn"


@pytest.mark.parametrize("form", ["pickle", "zip", "old"])
def test_names_inside_checkpoints(tmp_path, monkeypatch, form):
    write(tmp_path, {"main.py": "open('net.pt')", "other.py": "", "page.pth": "<html>"})
    (tmp_path / "kept.pkl").write_bytes(b"ctorch.nn.modules.linear\n_LinearWithBias\n.")
    with monkeypatch.context() as patch, open(tmp_path / "net.pt", "wb") as file:
        patch.setattr(torch.nn, "Gone", Gone, raising=False)
        contents = ["torch.nn", torch.ones(999), Gone]
        if form == "pickle":
            pickle.dump(contents, file)
        else:
            torch.save(contents, file, _use_new_zipfile_serialization=form == "zip")
    assert places(tmp_path) == {"net.pt:1": "may stop", "page.pth:1": "may stop"}
    assert files(tmp_path, "mends") == {"./kept.pkl": ["torch"]}
    (finding,) = findings(tmp_path / "main.py")
    assert "torch.nn.Gone" in finding["cause"] and not findings(tmp_path / "other.py")
