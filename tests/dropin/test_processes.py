"""`run`, `enable` and `install()` reach every process, and disturb none."""

import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import zipfile

import pytest
import torch
from dropin_kit import COMMAND, PACKAGE, append, environment, execute, output

from stylegan_ops.dropin.processes import STARTUP

RUN = [*COMMAND, "run"]
DRAW = "import torch, model; print('drew', *model.Generator()(torch.zeros(1, 8)).shape)"
DREW = "drew 1 3 16 16"
SCRIPTS = sysconfig.get_path("scripts")
posix_only = pytest.mark.skipif(os.name == "nt", reason="needs POSIX")

SELF_PORTRAIT = """
import json, sys
main = sys.modules["__main__"]
print(json.dumps([sys.argv, __name__, main.__file__, sys.path, "torch" in sys.modules, input()]))
sys.exit(7)
"""


@pytest.mark.parametrize("target", [["tools/show.py"], ["-m", "tools.show"]])
def test_run_is_like_python_itself(tmp_path, target):
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/show.py").write_text(SELF_PORTRAIT)
    line = [*target, "--verbose", "-h", "--", "-m", "two words", "", "--tr", "--version"]
    plain = execute(sys.executable, *line, cwd=tmp_path, stdin="typed\n")
    ours = execute(*RUN, *line, cwd=tmp_path, stdin="typed\n")
    assert (ours.returncode, ours.stderr) == (7, "")
    assert json.loads(ours.stdout) == json.loads(plain.stdout)


@posix_only
def test_run_keeps_signals(tmp_path):
    script = tmp_path / "wait.py"
    script.write_text("import os, time\nprint(os.getpid(), flush=True)\ntime.sleep(100)\n")
    with subprocess.Popen([*RUN, str(script)], env=environment(), stdout=subprocess.PIPE) as child:
        assert int(child.stdout.readline()) == child.pid
        child.terminate()
        assert child.wait() == -signal.SIGTERM
    assert execute(*RUN, "/bin/sh", "-c", "kill -PIPE $$").returncode == -signal.SIGPIPE


@pytest.mark.parametrize(
    "target, status, cause",
    [([], 2, "nothing to run"), (["trian.py"], 127, "'trian.py' is neither")],
)
def test_run_says_what_it_cannot_run(target, status, cause, capsys):
    from stylegan_ops.cli import main

    assert main(["run", *target]) == status
    assert cause in capsys.readouterr().err


def test_spawned_workers_inherit_the_options_and_nothing_is_written(eager):
    append(eager / "op/fused.cu", "int changed;")
    (eager / "train.py").write_text(
        "import multiprocessing\n"
        f"def work():\n    {DRAW}\n"
        "if __name__ == '__main__':\n"
        "    worker = multiprocessing.get_context('spawn').Process(target=work)\n"
        "    worker.start(); worker.join()\n"
    )

    def files():
        paths = [path for path in eager.rglob("*.*") if path.suffix != ".pyc"]
        return {path: path.read_bytes() for path in paths}

    before = files()
    result = execute(*RUN, "--trust", "--verbose", "train.py", cwd=eager)
    assert DREW in result.stdout and "on trust" in result.stderr, result.stderr
    assert files() == before


def test_install_reaches_children(eager):
    program = (
        "import subprocess, sys, stylegan_ops; stylegan_ops.install()\n"
        f"subprocess.check_call([sys.executable, '-c', {DRAW!r}])"
    )
    assert DREW in output(sys.executable, "-c", program, cwd=eager)


@pytest.mark.parametrize("first", ["bias_act", "conv2d_gradfix"])
def test_an_op_module_may_be_the_first_to_import_torch(lazy, first):
    program = (
        f"import torch_utils.ops.{first}, torch\n"
        "from torch_utils.ops import bias_act, conv2d_gradfix\n"
        "conv2d_gradfix.enabled = True\n"
        "x = conv2d_gradfix.conv2d(torch.ones(1, 1, 1, 1), torch.full([1, 1, 1, 1], -1.0))\n"
        "print(bias_act.bias_act(x, act='lrelu', alpha=0.5, gain=1).item())"
    )
    path = os.pathsep.join([STARTUP, str(PACKAGE.parent)])
    assert output(sys.executable, "-c", program, cwd=lazy, PYTHONPATH=path).split()[-1] == "-0.5"


def test_importing_the_package_turns_nothing_on():
    program = (
        "import os, sys, torch.utils.cpp_extension as extension\n"
        "def state(): return extension.load, list(sys.meta_path), dict(os.environ)\n"
        "before = state(); import stylegan_ops.cli, stylegan_ops.compat.nvlabs\n"
        "print(state() == before)"
    )
    assert output(sys.executable, "-c", program).split()[-1] == "True"


@pytest.mark.parametrize("ending", ["", "import missing_module"])
def test_the_users_sitecustomize_still_runs(tmp_path, ending):
    (tmp_path / "sitecustomize.py").write_text(f"print('mine')\n{ending}\n")
    path = os.pathsep.join([STARTUP, str(tmp_path)])
    program = "import sys; print(sys.modules.get('sitecustomize'))"
    result = execute(sys.executable, "-c", program, PYTHONPATH=path)
    assert result.stdout.startswith("mine\n")
    assert "missing_module" in result.stderr if ending else tmp_path.name in result.stdout


def test_a_python_without_the_package_borrows_it(eager):
    program = (
        "from importlib.machinery import PathFinder\n"
        "find = PathFinder.find_spec\n"
        "PathFinder.find_spec = lambda n, *a: None if n == 'stylegan_ops' else find(n, *a)\n"
        "import importlib.util; assert importlib.util.find_spec('torch')\n"
    )
    assert DREW in output(sys.executable, "-c", program + DRAW, cwd=eager, PYTHONPATH=STARTUP)


@pytest.mark.skipif(sys.version_info < (3, 12), reason="distutils is there")
def test_dnnlib_is_mended_before_torch_is_imported(tmp_path):
    (tmp_path / "dnnlib.py").write_text("from distutils.util import strtobool\n")
    program = (
        "import sys\n"
        "sys.meta_path[:] = [f for f in sys.meta_path if 'Distutils' not in type(f).__name__]\n"
        "import dnnlib; print(dnnlib.strtobool.__module__)"
    )
    assert "stylegan_ops" in output(*RUN, sys.executable, "-c", program, cwd=tmp_path)


@posix_only
@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("torchrun", path=SCRIPTS), reason="needs torchrun")
def test_torchrun_ranks(eager):
    (eager / "train.py").write_text(DRAW)
    options = ["--nproc_per_node=2", "--master_addr=127.0.0.1", "--master_port=0"]
    assert output(*RUN, "torchrun", *options, "train.py", cwd=eager).count("drew") == 2


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("ipykernel"), reason="needs ipykernel")
@pytest.mark.parametrize("way", ["run", "install"])
def test_a_jupyter_kernel(eager, way):
    cells = [DRAW]
    if way == "install":
        cells = ["import model", "import stylegan_ops; stylegan_ops.install()", DRAW]
    (eager / "notebook.py").write_text(
        "from jupyter_client.manager import start_new_kernel\n"
        "manager, client = start_new_kernel(startup_timeout=200)\n"
        f"for cell in {cells!r}:\n"
        "    print(client.execute_interactive(cell, timeout=200)['content']['status'])\n"
        "client.stop_channels(); manager.shutdown_kernel(now=True)\n"
    )
    launcher = RUN if way == "run" else [sys.executable]
    folders = dict.fromkeys(["IPYTHONDIR", "JUPYTER_DATA_DIR", "TORCH_EXTENSIONS_DIR"], str(eager))
    lines = output(*launcher, "notebook.py", cwd=eager, **folders).splitlines()
    assert lines[-2:] == [DREW, "ok"]
    assert lines.count("error") == (way == "install")


def installed_in_a_new_environment(folder):
    """A virtual environment that borrows our torch, with the package installed by pip."""
    output(sys.executable, "-m", "venv", folder)
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    packages = output(
        python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))"
    ).strip()
    wheel = folder / "stylegan_ops-0-py3-none-any.whl"
    with zipfile.ZipFile(str(wheel), "w") as archive:
        for path in {*PACKAGE.rglob("*.*"), *PACKAGE.glob("native/built/*.*")}:  # It may be a link.
            if path.suffix not in (".pyc", ".cubin", ".ptx"):
                archive.write(str(path), str(path.relative_to(PACKAGE.parent)))
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: stylegan-ops\nVersion: 0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }.items():
            archive.writestr("stylegan_ops-0.dist-info/" + name, text)
    output(python, "-m", "pip", "install", "--no-index", "--no-compile", wheel, PYTHONPATH="")
    with open(os.path.join(packages, "torch.pth"), "w") as file:
        file.write(os.path.dirname(os.path.dirname(torch.__file__)))
    return python, packages


@pytest.mark.slow
def test_enable_disable_and_uninstall(eager, tmp_path):
    python, packages = installed_in_a_new_environment(tmp_path / "an environment")

    def run(*arguments):
        return output(python, *arguments, cwd=eager, PYTHONPATH="")

    def contents():
        names = [name for name in os.listdir(packages) if name != "__pycache__"]
        with open(os.path.join(packages, "stylegan_ops-0.dist-info/RECORD"), "rb") as record:
            return sorted(names), record.read()

    loaded = ("-c", "import sys; print(*sys.modules)")
    modules, before = set(run(*loaded).split()), contents()
    run("-m", "stylegan_ops", "enable")
    assert set(run(*loaded).split()) - modules == {"_stylegan_ops_startup"}
    assert DREW in run("-c", DRAW)
    assert "is off" in run("-m", "stylegan_ops", "disable")
    assert contents() == before and set(run(*loaded).split()) == modules

    run("-m", "stylegan_ops", "enable", "--ops-only")
    variable = "import os; print(os.environ['STYLEGAN_OPS_OPS_ONLY'])"
    assert run("-c", variable) == "1\n"
    off = execute(python, "-c", DRAW, cwd=eager, PYTHONPATH="", STYLEGAN_OPS_OFF="1")
    assert off.returncode == 1 and "cpp_extension" in off.stderr
    run("-m", "pip", "uninstall", "-y", "stylegan-ops")
    shutil.rmtree(os.path.join(packages, "__pycache__"), ignore_errors=True)
    assert [name for name in os.listdir(packages) if "stylegan" in name] == []
