"""What the drop-in's tests share. It changes a process for good, so each test gets its own."""

import contextlib
import functools
import io
import multiprocessing
import os
import subprocess
import sys
import textwrap
import traceback
from pathlib import Path

import torch

import stylegan_ops
from stylegan_ops.reads.redirect import redirect_of

REPOSITORIES = Path(__file__).resolve().parent / "repositories"
TABLE = REPOSITORIES / "fingerprints.json"
MODULES = REPOSITORIES / "modules.json"
LAYERS = REPOSITORIES.parents[1] / "layers" / "repositories"
PACKAGE = Path(stylegan_ops.__file__).resolve().parent
COMMAND = [sys.executable, "-m", "stylegan_ops"]


def _context():
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return multiprocessing.get_context("spawn")
    context = multiprocessing.get_context("forkserver")
    # In a CUDA build, importing cpp_extension starts the driver, which does not survive a fork.
    extension = [] if torch.version.cuda else ["torch.utils.cpp_extension"]
    context.set_forkserver_preload(["pytest", "stylegan_ops", *extension])
    return context


def _child(pipe, module, name, arguments):
    os.environ["STYLEGAN_OPS_FINGERPRINTS"] = str(TABLE)
    sys.dont_write_bytecode = True
    torch.backends.cudnn.allow_tf32 = False  # As for the GPU tests of the parent process.
    try:
        getattr(__import__(module), name).__wrapped__(**arguments)
        pipe.send(None)
    except BaseException:
        pipe.send(traceback.format_exc())


def isolated(test):
    """Run a test in a new process that has imported torch, and knows the test repositories."""

    @functools.wraps(test)
    def run(**arguments):
        ours, theirs = multiprocessing.Pipe()
        job = (theirs, test.__module__, test.__name__, arguments)
        process = _context().Process(target=_child, args=job)
        process.start()
        theirs.close()
        failure = ours.recv()
        process.join()
        assert failure is None, failure

    return run


def enter(repository, **options):
    """Do as a notebook in the repository's folder does."""
    sys.path.insert(0, str(repository))
    stylegan_ops.install(**options)


def fake_compiler():
    """Put a recorder in the place of torch's compiler. Returns the names that it is asked for."""
    from torch.utils import cpp_extension

    names = []

    def compile_(name, *args, **kwargs):
        names.append(name)
        return "compiled " + name

    cpp_extension._jit_compile = compile_
    return names


@contextlib.contextmanager
def messages():
    """Collects the lines written to standard error; read them after the block."""
    lines = []
    with contextlib.redirect_stderr(io.StringIO()) as text:
        yield lines
    lines += text.getvalue().splitlines()


def append(path, text):
    path.write_text(path.read_text() + text)


def make_unknown(*wrappers):
    """Change the text of these files, and not their meaning."""
    for path in wrappers:
        text = path.read_text()
        path.write_text(text.replace("dy", "gradient").replace("nothing", "absent"))
        assert path.read_text() != text


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))


def is_rebound(function):
    return redirect_of(function) is not None


def learn(path, *flags):
    """Add what is there to a table of the test's own, which then is the only one besides ours."""
    from stylegan_ops.cli import main

    table = str((path if path.is_dir() else path.parent) / "learnt.json")
    os.environ["STYLEGAN_OPS_FINGERPRINTS"] = table if os.path.exists(table) else ""
    assert main(["fingerprint", str(path), "--table", table, *flags]) == 0
    os.environ["STYLEGAN_OPS_FINGERPRINTS"] = table


def environment(**variables):
    """For a child: our package and table, and no way to find a compiler."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("CUDA_")}
    return {
        **inherited,
        "PYTHONPATH": str(PACKAGE.parent),
        "PATH": os.environ["PATH"] if os.name == "nt" else os.devnull,
        "STYLEGAN_OPS_FINGERPRINTS": str(TABLE),
        **variables,
    }


def execute(*command, cwd=None, stdin="", **variables):
    return subprocess.run(
        [str(part) for part in command],
        cwd=cwd and str(cwd),
        env=environment(**variables),
        input=stdin,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        universal_newlines=True,
        timeout=300,
    )


def output(*command, **options):
    result = execute(*command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
