"""A program that dies of a known error gets one more line, with the cause and the remedy."""

import site
import sys
from pathlib import Path

import pytest
import torch
from dropin_kit import COMMAND, execute

from stylegan_ops.dropin import known_errors

HEADER = "/env/site-packages/torch/include/c10/util/C++17.h"


@pytest.mark.parametrize(
    "error, words",
    [
        (RuntimeError("Found no NVIDIA driver on your system. Please check"), "--device cpu"),
        (AssertionError("Torch not compiled with CUDA enabled"), "built without it"),
        (Exception("Weights only load failed.\nUnsupported global: GLOBAL a.B was"), "(here a.B)"),
        (Exception("Weights only load failed.\nUnsupported operand 118"), "Git LFS"),
        (ModuleNotFoundError("No module named 'numpy._core'"), "NumPy 2"),
        (
            RuntimeError(
                "Error building extension 'a':\nUnsupported gpu architecture 'compute_89'"
            ),
            "does not know this GPU",
        ),
        (
            RuntimeError(
                f"Error building extension 'a':\n{HEADER}:9: error: static assertion failed"
            ),
            "torch's headers",
        ),
        (RuntimeError("Ninja is required to load C++ extensions"), "doctor PATH"),
        (AttributeError("'numpy.ndarray' object has no attribute 'tostring'"), "tobytes"),
        (ImportError("cannot import name 'imread' from 'scipy.misc' (a.py)"), "imageio"),
        (ModuleNotFoundError("No module named 'imp'"), "importlib"),
    ],
)
def test_each_kind(error, words):
    wrapper = Exception("a worker failed")
    wrapper.__cause__ = error
    line = known_errors.explain(error)
    assert words in line and "Remedy: " in line and "\n" not in line
    assert known_errors.explain(wrapper) == line


def test_an_unknown_error_gets_no_line():
    assert known_errors.explain(ModuleNotFoundError("No module named 'utils'")) is None
    assert known_errors.explain(AttributeError("'Model' object has no attribute 'cast'")) is None


def test_a_package_built_for_a_torch_that_another_one_hides(tmp_path, monkeypatch):
    for folder, version in (("local", "2.9.0"), ("env", "1.13.1")):
        (tmp_path / folder / "torch").mkdir(parents=True)
        (tmp_path / folder / "torch/version.py").write_text(f"__version__ = '{version}'")
    monkeypatch.setattr(
        sys, "path", [str(tmp_path), str(tmp_path / "local"), str(tmp_path / "env")]
    )
    monkeypatch.setattr(site, "USER_SITE", str(tmp_path / "local"))
    error = ImportError(f"{tmp_path}/env/pytorch3d/_C.so: undefined symbol: _ZN3c104cuda")
    line = known_errors.explain(error)
    assert f"pytorch3d does not fit torch {torch.__version__} ({torch.__path__[0]})" in line
    assert f"hides torch 1.13.1 in {tmp_path}/env" in line and "PYTHONNOUSERSITE=1" in line


def test_the_line_follows_the_traceback_and_nothing_else_changes(tmp_path):
    (tmp_path / "main.py").write_text(
        "import sys\n"
        "print(sys.excepthook is sys.__excepthook__)\n"
        "raise RuntimeError('Found no NVIDIA driver')\n"
    )
    plain = execute(sys.executable, "main.py", cwd=tmp_path)
    ours = execute(*COMMAND, "run", "main.py", cwd=tmp_path)
    *traceback, line = ours.stderr.splitlines()
    assert (ours.returncode, ours.stdout, traceback) == (1, plain.stdout, plain.stderr.splitlines())
    assert line.startswith("stylegan-ops: the program asks for CUDA")


def test_the_manual_has_the_table():
    path = Path(__file__).resolve().parents[2] / "docs/troubleshooting.md"
    rows = [
        "| {} | {} | {} |".format("; ".join(f"`{text}`" for text in k.texts), k.cause, k.remedy)
        for k in known_errors.TABLE.values()
    ]
    table = "\n".join(rows)
    assert table in path.read_text(encoding="utf-8"), f"put these rows into {path}:\n{table}"
