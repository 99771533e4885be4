"""A program that dies of a known error gets one more line, with the cause and the remedy.

Each error is provoked from the installed library, so that a change in its wording fails a test.
"""

import importlib.util
import io
import os
import pickle
import shutil
import site
import subprocess
import sys
import time
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
import pytest
import torch
from dropin_kit import COMMAND, execute, isolated, output
from harness import torchscript

import stylegan_ops
from stylegan_ops.dropin.mends import known_errors

PATH = os.environ["PATH"]
PROTECTS = hasattr(torch.serialization, "add_safe_globals")
WEB_PAGE = b"<!DOCTYPE html><html><title>Quota exceeded</title></html>"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"


def saved(value, is_zip=True):
    file = io.BytesIO()
    torch.save(value, file, _use_new_zipfile_serialization=is_zip)
    return file.getvalue()


def load(data, **options):
    return torch.load(io.BytesIO(data), **options)


def needs(condition):
    if not condition:
        raise LookupError("not here")


def has(module):
    needs(importlib.util.find_spec(module))
    return importlib.import_module(module)


def ask_for_cuda():
    needs(not torch.cuda.is_available())
    torch.ones(1).cuda()


def load_from_a_gpu():
    needs(not torch.cuda.is_available())
    load(saved(torch.ones(1), False).replace(b"X\3\0\0\0cpu", b"X\6\0\0\0cuda:0"))


def compile_without_ninja():
    from torch.utils import cpp_extension

    os.environ["PATH"] = ""
    cpp_extension.verify_ninja_availability()


def load_a_class():
    needs(PROTECTS)
    load(saved(types.SimpleNamespace()))


def load_an_old_class():
    needs(PROTECTS)
    load(saved(types.SimpleNamespace(), False))


def insist_on_weights():
    needs(tuple(map(int, torch.__version__.split(".")[:2])) >= (2, 16))
    load(saved(torch.ones(1), False), weights_only=True)


def unpickle_tensorflow():
    sys.modules["dnnlib"] = types.ModuleType("dnnlib")
    try:
        pickle.loads(b"cdnnlib.tflib.network\nNetwork\n.")
    finally:
        del sys.modules["dnnlib"]


def unpickle_numpy_2():
    needs(not importlib.util.find_spec("numpy._core"))
    pickle.loads(b"cnumpy._core.multiarray\n_reconstruct\n.")


def copy_params_and_buffers(shape):
    src_tensors, name = {"b4.const": torch.ones(shape)} if shape else {}, "b4.const"
    assert name in src_tensors
    torch.ones(2).copy_(src_tensors[name])


def split_into_groups(batch=6, group=4):
    stddev = torch.ones(batch, 2).view(group, -1, 2)
    return stddev


def write_a_video(**options):
    imageio = has("imageio")
    sys.modules["imageio_ffmpeg"] = sys.modules["av"] = None
    writer = imageio.get_writer("walk.mp4", mode="I", **(options or {"fps": 30}))
    writer.append_data(numpy.zeros((8, 8, 3), "uint8"))


def import_the_video_module():
    needs(not hasattr(has("torchvision").io, "read_video"))
    has("torchvision.io.video")


def read_a_video():
    needs(not hasattr(has("torchvision").io, "read_video"))
    return has("torchvision").io.read_video


def without_torchscript():
    needs(not hasattr(torch.jit, "freeze") and PROTECTS)
    del torch.jit._freeze.freeze
    return torch.jit.freeze


def load_a_program():
    needs(PROTECTS)
    file = io.BytesIO()
    torchscript.save(torchscript.trace(torch.nn.ReLU(), torch.ones(1)), file)
    load(file.getvalue())


def take_another_entry():
    ckpt = load(saved({"g_ema": {}}))
    return ckpt["latent_avg"]


def on_numpy_2(provoke):
    return lambda: (needs(hasattr(numpy, "trapezoid")), provoke())


#: What provokes each error, and a word of its line.
PROVOKED = [
    (ask_for_cuda, "--device cpu"),
    (load_from_a_gpu, "--device cpu"),
    (lambda: torch.cdist(*torch.ones(2, 2, 2).half(), p=3), "float16"),
    (lambda: load(WEB_PAGE), "web page"),
    (lambda: load(POINTER), "Git LFS"),
    (lambda: load(saved(torch.ones(99))[:-99]), "cut download"),
    (lambda: load(saved(torch.ones(99), False)[:-99]), "cut download"),
    (lambda: pickle.loads(WEB_PAGE), "web page"),
    (lambda: pickle.loads(pickle.dumps("x" * 99)[:50]), "cut download"),
    (lambda: pickle.loads(saved(torch.ones(1))), "torch.save"),
    (lambda: load(pickle.dumps({"G_ema": "x" * 99}, protocol=4)), "load_network"),
    (lambda: load(saved({"state_dict": {}}))["g_ema"], "another kind"),
    (take_another_entry, "another kind"),
    (lambda: torchscript.load(io.BytesIO(saved(torch.ones(1)))), "another kind"),
    (load_a_program, "torch.jit.load"),
    (lambda: pickle.load(io.BytesIO(saved({}, False)))["G_ema"], "torch.save"),
    (lambda: pickle.loads(b"\n" + WEB_PAGE), "web page"),
    (lambda: pickle.load(open(os.devnull, "rb")), "empty"),  # noqa: SIM115
    (lambda read=pickle.loads: read(b"ctorch_utils.persistence\nrebuild\n."), "load_network"),
    (unpickle_tensorflow, "legacy.py"),
    (lambda: pickle.loads(b"ctorch_utils.persistence\nrebuild\n."), "load_network"),
    (load_a_class, "(here types.SimpleNamespace)"),
    (load_an_old_class, "(here types.SimpleNamespace)"),
    (insist_on_weights, "leave `weights_only` out"),
    (unpickle_numpy_2, "NumPy 2"),
    (lambda: copy_params_and_buffers([]), "(first at b4.const)"),
    (lambda: copy_params_and_buffers([3]), "(first at b4.const)"),
    (lambda: copy_params_and_buffers([3, 2]), "(first at b4.const)"),
    (lambda: torch.nn.PReLU(2).load_state_dict({"weight": torch.ones(3)}), "(first at weight)"),
    (split_into_groups, "(here 6 and 4)"),
    (write_a_video, "imageio-ffmpeg"),
    (lambda: write_a_video(codec="libx264"), "imageio-ffmpeg"),
    (lambda: subprocess.call(["ffmpeg"], env={"PATH": "."}), "install ffmpeg"),
    (import_the_video_module, "TorchCodec"),
    (read_a_video, "TorchCodec"),
    (without_torchscript, "torch.export"),
    (on_numpy_2(lambda: numpy.array([1, numpy.ones(1)])), "ragged"),
    (on_numpy_2(lambda: numpy.ones(1).tostring), "tobytes"),
    (lambda: (needs(not hasattr(time, "clock")), time.clock), "perf_counter"),
    (compile_without_ninja, "doctor PATH"),
]


def line_for(provoke):
    error = ThreadPoolExecutor().submit(provoke).exception()  # A `try` would stop the mends.
    return "not here" if type(error) is LookupError else known_errors.explain(error), error


@isolated
def test_each_error_as_the_library_words_it(tmp_path):
    os.chdir(str(tmp_path))
    stylegan_ops.install()
    lines = [(words, *line_for(provoke)) for provoke, words in PROVOKED]
    lines = [each for each in lines if each[1] != "not here"]
    assert len(lines) > 15
    wrong = [(words, line, error) for words, line, error in lines if words not in str(line)]
    assert not wrong, wrong
    assert all("Remedy: " in line and "\n" not in line for _, line, _ in lines)


@pytest.mark.skipif(not (PROTECTS and torch.version.cuda), reason="needs a recent CUDA build")
@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_cudas_errors_beside_a_stand_in_for_an_old_driver(tmp_path):
    """No image can be missing without a GPU, so the runtime is only asked to word that error."""
    (tmp_path / "old.c").write_text("int cuDriverGetVersion(int* v) { *v = 9000; return 0; }")
    output("cc", "-shared", "-fPIC", "old.c", "-o", "libcuda.so.1", cwd=tmp_path, PATH=PATH)
    main = (
        "import torch\n"
        "runtime = torch._C._cudart\n"
        "print(runtime.cudaGetErrorString(runtime.cudaError(209)))\n"
        "torch.ones(1).cuda()"
    )
    result = execute(*COMMAND, "run", "-c", main, LD_LIBRARY_PATH=str(tmp_path))
    assert known_errors.TABLE["old-driver"].cause in result.stderr.splitlines()[-1]
    assert "no code for this GPU" in known_errors.explain(RuntimeError(result.stdout))


@pytest.mark.parametrize(
    "command, words",
    [
        ("c++ -std=c++11 -Wfatal-errors -fsyntax-only -x c++", "torch's headers"),
        ("nvcc -Xcompiler=-U__GNUC__,-D__GNUC__=99,-Wfatal-errors -E", "torch's headers"),
        ("nvcc -gencode=arch=compute_990,code=sm_990 -c", "does not know this GPU"),
    ],
)
def test_a_compilers_output_in_the_error_of_a_worker(tmp_path, command, words):
    compiler, *flags = command.split()
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    (tmp_path / "a.cu").write_text("#include <ATen/ATen.h>" if compiler == "c++" else "")
    headers = Path(torch.__file__).parent / "include"
    said = execute(compiler, f"-I{headers}", *flags, "a.cu", cwd=tmp_path, PATH=PATH).stderr
    error = Exception("a worker failed")
    error.__cause__ = RuntimeError(f"Error building extension 'a':\n{said}")
    assert words in known_errors.explain(error), said


def test_a_message_that_has_other_causes_gets_no_line_elsewhere():
    assert line_for(lambda: torch.ones(6).view(4, -1))[0] is None
    assert line_for(lambda: torch.ones(2) + torch.ones(3))[0] is None
    assert line_for(lambda: __import__("torch_utils"))[0] is None
    assert line_for(lambda: {}["latent_avg"])[0] is None
    assert line_for(lambda: len("")[0])[0] is None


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
    rows = [f"| `{k.texts[0]}` | {k.cause} | {k.remedy} |" for k in known_errors.TABLE.values()]
    table = "\n".join(rows)
    assert table in path.read_text(encoding="utf-8"), f"put these rows into {path}:\n{table}"
