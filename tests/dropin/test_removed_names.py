"""A removed name gets its equivalent where the lookup would fail, and nowhere else."""

import functools
import importlib.util
import inspect
import io
import pickle
import re
import sys
import textwrap
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from dropin_kit import COMMAND, execute, isolated, output

import stylegan_ops
from stylegan_ops.dropin.mends import equivalents, lookups, removed

needs_module_getattr = pytest.mark.skipif(
    sys.version_info < (3, 7), reason="no library for Python 3.6 has removed a name of the table"
)

# Makes this Python one that lacks some packages, whatever is installed.
WITHOUT = """
import sys
class Without:
    def __init__(self, finder):
        self.finder = finder
    def find_spec(self, name, path=None, target=None):
        if name.partition(".")[0] not in ("pkg_resources", "distutils", "setuptools"):
            return self.finder.find_spec(name, path, target)
sys.meta_path[:] = [f if "Stylegan" in type(f).__name__ else Without(f) for f in sys.meta_path]
"""
# A Pillow that has dropped ANTIALIAS, and a SciPy that has dropped `disp`.
LIBRARIES = {
    "PIL/__init__.py": "",
    "PIL/Image.py": "LANCZOS = 1",
    "scipy/__init__.py": "",
    "scipy/linalg/__init__.py": "def sqrtm(A):\n    return A ** 0.5  # Diagonal only.",
    "without.py": WITHOUT,
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text) + "\n")


def run(folder, main, *flags, **variables):
    write(folder, {"main.py": main})
    return execute(*COMMAND, "run", *flags, "main.py", cwd=folder, **variables)


def passes(folder, main, *flags, **variables):
    result = run(folder, main, *flags, **variables)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@pytest.fixture
def project(tmp_path):
    write(tmp_path, LIBRARIES)
    return tmp_path


@needs_module_getattr
def test_a_name_is_mended_before_torch_and_in_threads_and_is_never_stored(project):
    result = passes(
        project,
        """
        import concurrent.futures, sys, PIL.Image
        from PIL.Image import ANTIALIAS
        assert ANTIALIAS == PIL.Image.ANTIALIAS == 1
        assert concurrent.futures.ThreadPoolExecutor().submit(lambda: PIL.Image.ANTIALIAS).result()
        assert not hasattr(PIL.Image, "ANTIALIAS") and "ANTIALIAS" not in dir(PIL.Image)
        try:
            assert PIL.Image.ANTIALIAS
        except AttributeError:
            raise
        except OSError:
            pass
        except Exception:
            sys.exit(1)
        assert "torch" not in sys.modules
        """,
        "--verbose",
    )
    assert re.search(r"mended 'pillow' in \S*main.py", result.stderr)


GUARDED = """
import contextlib, importlib.util, without, numpy, scipy.linalg, PIL.Image
OPTIONAL = (OSError, AttributeError)
def helper():
    return PIL.Image.ANTIALIAS
print(hasattr(PIL.Image, "ANTIALIAS"), getattr(PIL.Image, "ANTIALIAS", "default"))
print(importlib.util.find_spec("pkg_resources"))
try: print(PIL.Image.ANTIALIAS)
except AttributeError as error: print(error)
try: print(helper())
except (OSError, AttributeError): print("in a function")
try: print(helper())
except OPTIONAL: print("by another name")
try: print(helper())
except: print("by a catch-all")
try: from PIL.Image import ANTIALIAS
except ImportError: print("from")
try: from pkg_resources import parse_version
except ModuleNotFoundError: print("a module")
try: import old
except ImportError: print("in another module")
try: importlib.import_module("old")
except Exception: print("in an optional module")
with contextlib.suppress(AttributeError): print(helper())
try: print(scipy.linalg.sqrtm(numpy.eye(1), disp=False))
except TypeError: print("a keyword")
exec("try: print(helper())\\nexcept AttributeError: print('without source')")
"""


def test_a_program_that_guards_gives_the_same_results(project):
    write(project, {"old.py": "from distutils.util import strtobool"})
    ours = passes(project, GUARDED).stdout
    assert ours == output(sys.executable, "main.py", cwd=project)
    assert len(ours.splitlines()) == 12


def test_stylegan_code_is_mended_inside_a_hosts_catch_all(project):
    needy = "from distutils.util import strtobool\nprint(strtobool('yes'))"
    write(project, {"dnnlib/__init__.py": "", "dnnlib/util.py": needy, "other.py": needy})
    host = "try: import {}\nexcept Exception: print('skipped')\n"
    main = WITHOUT + host.format("other") + host.format("dnnlib.util")
    assert passes(project, main).stdout == "skipped\n1\n"


@needs_module_getattr
def test_a_catch_all_is_named_and_can_be_overruled(project):
    main = "import PIL.Image\ntry: print(PIL.Image.ANTIALIAS)\nexcept Exception: print('skipped')"
    result = passes(project, main)
    assert result.stdout == "skipped\n"
    assert "main.py:2" in result.stderr and lookups.IGNORE_CATCH_ALLS in result.stderr
    assert passes(project, main, **{lookups.IGNORE_CATCH_ALLS: "1"}).stdout == "1\n"
    reporting = "import traceback\n" + main.replace("print('skipped')", "traceback.print_exc()")
    assert passes(project, reporting).stdout == "1\n"


def test_a_stand_in_is_whole_or_absent(project):
    passes(
        project,
        """
        import sys, without
        from pkg_resources import packaging, parse_version
        from distutils.util import strtobool
        from distutils.version import (
            LooseVersion as Loose,
        )
        assert packaging.version.parse("2.0") > packaging.version.parse("1.9")
        assert "1.5" in packaging.specifiers.SpecifierSet(">1")
        assert parse_version("2.14.1+cpu").major == 2 and Loose("0.10").version == [0, 10]
        assert strtobool("Yes") == 1
        assert not {"torch", "pkg_resources", "distutils", "distutils.util"} & set(sys.modules)
        """,
    )
    for statement in ("import pkg_resources", "from pkg_resources import parse_version, require"):
        last = run(project, f"import without\n{statement}").stderr.splitlines()
        assert "No module named 'pkg_resources'" in last[-2] and "setuptools<81" in last[-1]


def test_a_module_that_exists_is_preferred(project):
    write(project, {"pkg_resources.py": "parse_version = 'real'"})
    passes(project, "from pkg_resources import parse_version\nassert parse_version == 'real'")


def test_torchs_compiler_module_loads_without_setuptools(project):
    main = (
        "import without\nfrom torch.utils.cpp_extension import load\nprint('ok')\nimport setuptools"
    )
    result = run(project, main)
    assert result.stdout.endswith("ok\n") and "No module named 'setuptools'" in result.stderr


def test_torchvisions_renamed_module_and_keyword(project):
    utils = """
        def make_grid(tensor, value_range=None):
            return value_range
        def save_image(tensor, **options):
            return make_grid(tensor, **options)
        """
    write(
        project,
        {
            "torchvision/__init__.py": "",
            "torchvision/utils.py": utils,
            "torchvision/transforms/__init__.py": "",
            "torchvision/transforms/_functional_tensor.py": "rgb_to_grayscale = crop = 'moved'",
        },
    )
    passes(
        project,
        """
        from torchvision.transforms.functional_tensor import rgb_to_grayscale
        import torchvision.transforms.functional_tensor as whole
        from torchvision.utils import save_image
        assert rgb_to_grayscale == whole.crop == "moved"
        assert save_image(None, range=(-1, 1)) == save_image(None, value_range=(-1, 1)) == (-1, 1)
        """,
    )


def test_sqrtm_gives_its_pair(project):
    passes(
        project,
        """
        import numpy, scipy.linalg
        root, error = scipy.linalg.sqrtm(numpy.diag([4.0, 9.0]), disp=False)
        assert (root == numpy.diag([2.0, 3.0])).all() and error == 0
        assert (scipy.linalg.sqrtm(root ** 2, disp=True) == root).all()
        """,
    )


def test_numpy(tmp_path):
    passes(
        tmp_path,
        """
        import pickle, numpy as np
        from collections import Mapping
        from numpy.lib.type_check import imag
        assert np.float is float and np.int is int and np.Inf == float("inf") and imag(2j) == 2
        assert issubclass(np.VisibleDeprecationWarning, Warning) and isinstance({}, Mapping)
        assert np.percentile([1, 2, 4], 70, interpolation="higher") == 4
        assert np.fromstring(b"ab", dtype=np.uint8).tolist() == [97, 98]
        assert pickle.loads(pickle.dumps(np.percentile)) is np.percentile
        class Array:
            def __array_function__(self, function, *rest):
                return {np.percentile: "its own"}[function]
        assert np.percentile(Array(), 1) == "its own"
        """,
    )


def test_pillow_and_scikit_image(tmp_path):
    if not importlib.util.find_spec("skimage"):
        pytest.skip("needs scikit-image")
    # The figures are those of scikit-image 0.17.2, which has the old names.
    passes(
        tmp_path,
        """
        import numpy, PIL.Image, skimage.filters
        from skimage.measure import compare_ssim
        picture = PIL.Image.linear_gradient("L")
        old, new = (picture.resize((8, 8), f) for f in (PIL.Image.ANTIALIAS, PIL.Image.LANCZOS))
        assert old.tobytes() == new.tobytes()
        a = numpy.sin(numpy.arange(192.0)).reshape(8, 8, 3)
        assert abs(compare_ssim(a[..., 0], a[..., 0], data_range=64) - 1) < 1e-9
        assert abs(compare_ssim(a, a ** 3, multichannel=True) - 0.9052156395767148) < 1e-9
        blurred = skimage.filters.gaussian(a, 1, multichannel=True)
        assert abs(blurred[0, 0, 1] - 0.2681204727791875) < 1e-9
        """,
    )


def test_every_equivalent_of_an_installed_library_exists():
    for _, row in removed.rows():
        if isinstance(row, removed.Changed):
            assert callable(lookups.resolve(row.retry))
        elif isinstance(row, removed.Moved):
            top = re.split("[.:]", row.new)[0]
            is_current = sys.version_info >= (3, 11)  # Older libraries lack the newer names.
            if is_current and importlib.util.find_spec(top):
                assert lookups.equivalent(row) is not None, row


def test_our_own_equivalents():
    loose = equivalents.LooseVersion
    assert loose("1.11.0+cu113") > "1.9.1" and loose("1.5.2b2").version == [1, 5, 2, "b", 2]
    assert loose("1.0") < loose("1.0.0") and loose("1.0") == "1.0" and str(loose("3.1")) == "3.1"
    assert [equivalents.strtobool(word) for word in ("y", "ON", "0", "False")] == [1, 1, 0, 0]
    with pytest.raises(ValueError, match="perhaps"):
        equivalents.strtobool("perhaps")
    assert equivalents.getargspec(lambda a, b=2, **c: 0) == (["a", "b"], None, "c", (2,))


@isolated
def test_a_sampler_may_pass_its_data_set_on():
    class Endless(torch.utils.data.Sampler):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)

    class Sized:
        def __init__(self, size):
            self.size = size

    class Both(torch.utils.data.Sampler, Sized):
        pass

    passed_on = hasattr(Both(3), "size")
    stylegan_ops.install()
    Endless([1]), Endless(data_source=[1])
    assert hasattr(Both(3), "size") == passed_on
    with pytest.raises(TypeError):
        Endless([1], 2)


@isolated
def test_adam_takes_an_integer_beta():
    signature = inspect.signature(torch.optim.Adam)
    stylegan_ops.install()
    model = torch.nn.Linear(2, 1)
    for optimizer in (
        torch.optim.Adam(model.parameters(), betas=[0, 0.99]),
        torch.optim.AdamW(model.parameters(), 0.1, (0, 0)),
    ):
        before = model.bias.item()
        model(torch.ones(2)).backward()
        optimizer.step()
        assert optimizer.defaults["betas"][0] == 0 and model.bias.item() < before
    with pytest.raises(ValueError, match="beta"):
        torch.optim.Adam(model.parameters(), betas=(1, 0.99))
    assert inspect.signature(torch.optim.Adam) == signature


def test_torchscript(tmp_path):
    passes(
        tmp_path,
        """
        import inspect, numpy, torch
        from torch.jit import script_method
        @torch.jit.script
        def twice(x):
            return 2 * x
        class Old(torch.jit.ScriptModule):
            @script_method
            def forward(self, x):
                return twice(x) + 1
        torch.jit.save(torch.jit.trace(Old(), torch.ones(1)), "old.pt")
        assert torch.jit.load("old.pt", "cuda").cuda()(torch.ones(1)).item() == 3
        if "weights_only" in inspect.signature(torch.load).parameters:
            assert torch.load("old.pt", "cuda", weights_only=False)(torch.ones(1)).item() == 3
        class Forked(torch.nn.Module):
            def forward(self, x):
                return torch.jit.wait(torch.jit.fork(twice, x)).clamp(max=numpy.Inf)
        # It is not called: that would start threads of torch's, which can hold up Python's exit.
        code = torch.jit.script(Forked()).code
        assert "fork" in code and "inf" in code, code
        """,
        "--device=cpu",
    )


@isolated
def test_names_inside_pickles():
    class Own(pickle.Unpickler):
        def find_class(self, module, name):
            return super().find_class(module, name)

    linear = torch.nn.modules.linear
    is_there = hasattr(linear, "_LinearWithBias")
    stylegan_ops.install()
    data = b"ctorch.nn.modules.linear\n_LinearWithBias\n."
    for unpickle in (pickle.Unpickler, Own, pickle._Unpickler):
        assert issubclass(unpickle(io.BytesIO(data)).load(), torch.nn.Linear)
    assert pickle.loads(b"cnumpy.lib.type_check\nimag\n.")(2j) == 2
    assert (hasattr(linear, "_LinearWithBias"), pickle.loads(b"N.")) == (is_there, None)

    from pickle import loads as read

    holder = types.SimpleNamespace(read=functools.partial(read, encoding="latin1"))
    readers, ask = {".pkl": read}, hasattr
    assert issubclass(read(data), torch.nn.Linear)
    assert issubclass(holder.read(data), torch.nn.Linear)
    assert issubclass(readers[".pkl"](data), torch.nn.Linear)
    assert issubclass(ThreadPoolExecutor().submit(read, data).result(), torch.nn.Linear)
    assert (ask(linear, "_LinearWithBias"), read(b"N.")) == (is_there, None)


@isolated
def test_linear_algebra_of_old():
    """On the oldest torch these are the functions themselves, so the same must hold there."""

    def same(a, b):
        return a.shape == b.shape and torch.allclose(a, b)

    stylegan_ops.install()
    torch.manual_seed(0)
    tall, square, b = (torch.randn(n, m).double() for n, m in ((5, 3), (3, 3), (5, 2)))
    q, r = torch.qr(tall)
    assert same(q @ r, tall) and r.shape == (3, 3) and tall.qr(some=False).Q.shape == (5, 5)
    out = tall.new_empty(0), tall.new_empty(0)
    torch.qr(tall, out=out)
    assert same(out[0], q)
    positive = tall.t() @ tall
    assert same(torch.cholesky(positive, upper=True).abs(), r.abs())
    assert same(positive.cholesky().t().abs(), r.abs())
    values, vectors = torch.symeig(positive.triu(), eigenvectors=True)
    assert same(positive @ vectors, vectors * values) and same(positive.symeig()[0], values)
    assert same(square @ torch.solve(b[:3], square).solution, b[:3])
    assert same(square @ square.solve(square.expand(3, 3, 3))[0], square.expand(3, 3, 3))
    assert torch.matrix_rank(tall @ tall.t()) == 3 and torch.matrix_rank(positive, tol=1e9) == 0
    fit = torch.lstsq(b, tall).solution
    assert same(fit[:3], tall.pinverse() @ b)
    assert same(fit[3:].pow(2).sum(0), (tall @ fit[:3] - b).pow(2).sum(0))
    assert same(torch.lstsq(b[:3], tall.t())[0], tall.t().pinverse() @ b[:3])
    turn = torch.tensor([[1.0, -2.0], [3.0, 1.0]]).double()
    ((real, imag), _), vectors = torch.eig(turn, eigenvectors=True)
    assert imag > 0 and same(turn @ vectors[:, 0], real * vectors[:, 0] - imag * vectors[:, 1])


def test_a_function_that_only_raises_does_so_for_a_guard(tmp_path):
    main = "import torch\ntry: print(torch.qr(torch.ones(1, 1))[1])\nexcept RuntimeError: print(0)"
    assert passes(tmp_path, main).stdout == output(sys.executable, "main.py", cwd=tmp_path)


def test_the_manual_lists_every_row():
    manual = (Path(__file__).resolve().parents[2] / "docs/mends.md").read_text(encoding="utf-8")
    lines = dict(re.findall(r"^\| `([\w-]+)` \|(.*)", manual, re.M))
    for mend, row in removed.rows():
        name = removed.dotted(row).replace(".__init__", "").rpartition(".")[2]
        assert re.search(rf"\b{name}\b", lines[mend]), row
