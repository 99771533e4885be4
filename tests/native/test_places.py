"""Unusual torch builds, folders, locales and bundles."""

import importlib.metadata
import os
import shutil
from pathlib import Path

import pytest
import torch
from harness import installs, processes
from harness.installs import CHECK_EVERY_KERNEL

FOOTPRINT = """
import sys, torch
before = set(sys.modules)
import stylegan_ops
assert not torch.cuda.is_initialized()
assert "libstylegan_ops" not in open("/proc/self/maps").read()
added = set(sys.modules) - before
assert not [name for name in added if name.split(".")[:2][-1] in ("dropin", "compat", "cli")]
assert not [name for name in added if not name.startswith("stylegan_ops")], added
"""


def test_importing_loads_nothing_but_our_own_python():
    """So it is quick, and no extension module makes a free-threaded Python take the GIL."""
    processes.python("-c", FOOTPRINT)


LAZY_MODULE = """
import sys, types, torch
asked = []
lazy = sys.modules["lazy"] = types.ModuleType("lazy")
lazy.__getattr__ = lambda name: asked.append(name) or "lazy.py"
import stylegan_ops
assert not asked, asked
"""


def test_importing_wakes_no_lazy_module():
    processes.python("-c", LAZY_MODULE)


@pytest.mark.parametrize("version", ["2.5.0a0+872d972e41.nv24.08", "3.0.0.dev20270101+cpu", "odd"])
def test_torchs_version_plays_no_part(version, package):
    package.python("-c", f"import torch; torch.__version__ = {version!r}\n{CHECK_EVERY_KERNEL}")


ROCM = """
import sys, torch
sys.path.append({standin!r})
torch.version.hip = "6.2"
from standin import StandIn, tensors_on
driver = StandIn({driver!r}, [90])
from stylegan_ops.cli import main
assert main(["doctor"]) == 0
torch.Tensor.is_cuda = True
with tensors_on(0):
    exec({check!r})
assert driver.events("init") == []
"""


def test_a_rocm_tensor_never_reaches_nvidias_driver(package, driver_path):
    script = ROCM.format(
        standin=str(installs.STANDIN), driver=driver_path, check=CHECK_EVERY_KERNEL
    )
    package.python("-W", "error::RuntimeWarning", "-c", script)


@pytest.mark.parametrize(
    "variables",
    [
        {"LANG": "C.UTF-8"},
        {"LANG": "C", "LC_ALL": "C", "PYTHONCOERCECLOCALE": 0, "PYTHONUTF8": 0},
        {"PYTHONIOENCODING": "cp1252"},
    ],
    ids=["utf8", "c", "code_page"],
)
def test_a_path_with_spaces_and_chinese_characters(variables, tmp_path):
    package = installs.Copy(tmp_path / "我的 项目 (1)")
    package.python("-c", CHECK_EVERY_KERNEL, **variables)
    package.cut(package.record["library"])
    done = package.python("-m", "stylegan_ops", "doctor", status=1, **variables)
    assert "is damaged" in done.stdout
    assert "Traceback" not in done.stderr


def test_a_read_only_install_and_home_with_no_compiler(package, tmp_path):
    """Permissions do not bind root, so the folders are mounted read-only."""
    script = 'mount --bind -o ro "$0" "$0" && ! touch "$0/x" 2>/dev/null && PATH= exec "$@"'
    prefix = [shutil.which("unshare"), "--map-root-user", "--mount", "sh", "-c", script, tmp_path]
    try:
        processes.run(*prefix, shutil.which("true"))
    except (AssertionError, OSError):
        pytest.skip("this system allows no mount namespace")
    folders = dict.fromkeys(["HOME", "TMPDIR", "XDG_CACHE_HOME"], tmp_path)
    package.python("-c", CHECK_EVERY_KERNEL, prefix=prefix, cwd=tmp_path, **folders)
    package.python("-m", "stylegan_ops", "doctor", prefix=prefix, cwd=tmp_path, **folders)


BUNDLED = """
import importlib, importlib.machinery, os, sys
standard = os.environ["STANDARD_LIBRARY"]
sys.path += [os.environ["TORCH_SITE"], standard, standard + "/lib-dynload"]

class RestOfTheStandardLibrary:
    def find_spec(name, *_):
        folder = os.path.join(standard, *name.split(".")[:-1])
        return importlib.machinery.PathFinder.find_spec(name, [folder])

sys.meta_path.append(RestOfTheStandardLibrary)
import stylegan_ops
assert stylegan_ops.__file__.startswith(sys._MEIPASS)
torch = importlib.import_module("torch")
print(stylegan_ops.bias_act(torch.tensor([-2.0]), act="lrelu", alpha=0.5, gain=1).item())
from stylegan_ops.native import build_info
print(len([build_info.checked_bytes(image) for image in build_info.read()["images"]]))
"""


@pytest.mark.slow
def test_a_pyinstaller_bundle(package, tmp_path):
    """torch stays outside the bundle: analysing and copying it takes minutes, and is not ours."""
    pytest.importorskip("PyInstaller")
    if not importlib.metadata.entry_points(value="stylegan_ops.__pyinstaller:get_hook_dirs"):
        pytest.skip("PyInstaller finds the hook only in an installed wheel")
    (tmp_path / "app.py").write_text(BUNDLED)
    processes.python("-m", "PyInstaller", "--exclude-module", "torch", "app.py", cwd=tmp_path)
    done = processes.run(
        tmp_path / "dist" / "app" / "app",
        PYTHONPATH=None,
        TORCH_SITE=Path(torch.__file__).parents[1],
        STANDARD_LIBRARY=os.path.dirname(os.__file__),
    )
    assert done.stdout.split() == ["-1.0", str(len(package.record["images"]))]
