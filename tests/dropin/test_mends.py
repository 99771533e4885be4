"""Each mend repairs its fault, and leaves alone what works."""

import importlib
import inspect
import re
import sys
import warnings
from pathlib import Path

import pytest
import torch
from dropin_kit import enter, isolated, messages

import stylegan_ops
from stylegan_ops.dropin import mends
from stylegan_ops.dropin.mends.imports import Version, strtobool


def write(folder, name, *lines):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text("\n".join(lines) + "\n")


def remove_modules(*names):
    """Make this Python one that lacks these packages."""

    class Without:
        def __init__(self, finder):
            self.finder = finder

        def find_spec(self, name, path=None, target=None):
            if name.partition(".")[0] not in names and hasattr(self.finder, "find_spec"):
                return self.finder.find_spec(name, path, target)
            return None

    sys.meta_path[:] = map(Without, sys.meta_path)
    for name in [name for name in sys.modules if name.partition(".")[0] in names]:
        del sys.modules[name]


@isolated
def test_names_from_modules_that_are_gone(tmp_path):
    write(
        tmp_path,
        "old.py",
        "from pkg_resources import parse_version",
        "from distutils.util import strtobool  # a comment",
        "from distutils.version import LooseVersion as Loose",
    )
    write(tmp_path, "greedy.py", "from pkg_resources import resource_filename")
    write(
        tmp_path,
        "careful.py",
        "try:",
        "    from pkg_resources import parse_version",
        "except ImportError:",
        "    parse_version = None",
    )
    remove_modules("pkg_resources", "distutils")
    with pytest.raises(ImportError):
        import old
    enter(tmp_path)
    import careful
    import old

    assert old.parse_version(torch.__version__) >= old.parse_version("1.6.0a")
    assert old.strtobool("Yes") == 1 and old.Loose("0.10") > "0.9.0"
    assert careful.parse_version is None
    for name in ("pkg_resources", "distutils", "greedy"):
        with pytest.raises(ImportError):
            importlib.import_module(name)


@isolated
def test_plugins_load_without_setuptools(eager):
    remove_modules("setuptools", "pkg_resources")
    sys.modules.pop("torch.utils.cpp_extension", None)
    vars(torch.utils).pop("cpp_extension", None)
    enter(eager)
    from op import fused_act

    assert fused_act.extension.fused_bias_act
    with pytest.raises(ImportError):
        importlib.import_module("setuptools")


@isolated
def test_a_module_that_exists_is_preferred(tmp_path):
    write(tmp_path, "pkg_resources.py", "parse_version = 'real'")
    write(tmp_path, "old.py", "from pkg_resources import parse_version")
    sys.modules.pop("pkg_resources", None)
    enter(tmp_path)
    assert importlib.import_module("old").parse_version == "real"


def test_the_stand_ins():
    ascending = ["1.9.1", "1.11.0.dev1", "1.11.0a", "1.11.0a1+f00d.nv22", "1.11", "2.0.0+cu118"]
    assert all(Version(a) < Version(b) for a, b in zip(ascending, ascending[1:]))
    assert Version("1.11") == Version("1.11.0+cpu") != Version("1.110")
    assert [strtobool(word) for word in ("y", "ON", "0", "False")] == [1, 1, 0, 0]
    with pytest.raises(ValueError, match="perhaps"):
        strtobool("perhaps")


def sampling_operands(device):
    torch.manual_seed(0)
    image = torch.randn(1, 2, 3, 3).double().to(device).requires_grad_()
    return image, (torch.rand(1, 2, 2, 2).double() * 2.4 - 1.2).to(device)


@pytest.mark.parametrize("name", ["non_leaking", "torch_utils.ops.grid_sample_gradfix"])
@isolated
def test_grid_sample_gets_its_second_derivative(eager, lazy, device, name):
    enter(eager)
    enter(lazy)
    module = importlib.import_module(name)
    module.enabled = True
    image, grid = sampling_operands(device)

    def penalty(sample):
        (first,) = torch.autograd.grad(sample(image).pow(3).sum(), image, create_graph=True)
        return torch.autograd.grad(first.pow(2).sum(), image)[0]

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        actual = penalty(lambda image: module.grid_sample(image, grid))
    assert not [warning for warning in caught if "second derivative" in str(warning.message)]
    pixels = torch.eye(9).to(image).reshape(1, 9, 3, 3)
    matrix = torch.nn.functional.grid_sample(pixels, grid, align_corners=False).reshape(9, 4)
    assert torch.allclose(actual, penalty(lambda image: image.flatten(2) @ matrix))


@pytest.mark.parametrize("factor", [1, 2], ids=["works", "means something else"])
@isolated
def test_a_grid_sample_without_the_fault_keeps_its_calls(tmp_path, factor):
    write(
        tmp_path,
        "grid_sample_gradfix.py",
        "from stylegan_ops.compat import sampling  # and not grid_sampler_2d_backward",
        "calls = []",
        "def grid_sample(input, grid):",
        "    calls.append(input)",
        f"    return sampling.grid_sample(input, grid) * {factor}",
    )
    enter(tmp_path)
    from grid_sample_gradfix import calls, grid_sample

    image, grid = sampling_operands("cpu")
    with torch.no_grad():
        grid_sample(image, grid=grid)
    assert calls[-1] is image


@pytest.mark.parametrize("switch", ["_should_use_custom_op", "renamed"])
@isolated
def test_convolutions_avoid_the_removed_operator(lazy, switch):
    path = lazy / "torch_utils/ops/conv2d_gradfix.py"
    path.write_text(path.read_text().replace("_should_use_custom_op", switch))
    enter(lazy)
    from torch_utils.ops import conv2d_gradfix

    conv2d_gradfix.enabled = True
    x, w = torch.randn(1, 2, 5, 5), torch.randn(3, 2, 3, 3)
    assert torch.equal(conv2d_gradfix.conv2d(x, w, stride=2), torch.conv2d(x, w, stride=2))


@isolated
def test_the_cuda_version_check_on_a_cpu_build(tmp_path):
    write(
        tmp_path,
        "util/util.py",
        "import torch",
        "def is_custom_kernel_supported():",
        "    return torch.version.cuda.split('.')[1] != '0'",
    )
    enter(tmp_path)
    torch.version.cuda = None
    from util import util

    assert util.is_custom_kernel_supported()
    torch.version.cuda = "13.0"
    assert not importlib.reload(util).is_custom_kernel_supported()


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
    signature, load = inspect.signature(torch.optim.Adam), torch.load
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
    assert inspect.signature(torch.optim.Adam) == signature and torch.load is load


@isolated
def test_save_image_takes_the_old_name_of_its_range(tmp_path):
    write(tmp_path, "torchvision/__init__.py")
    write(
        tmp_path,
        "torchvision/utils.py",
        "def make_grid(tensor, value_range=None):",
        "    return value_range",
        "def save_image(tensor, **options):",
        "    return make_grid(tensor, **options)",
    )
    with messages() as said:
        enter(tmp_path, verbose=True)
        from torchvision.utils import save_image

        assert save_image(None, range=(-1, 1)) == save_image(None, value_range=(-1, 1)) == (-1, 1)
    assert said == ["stylegan-ops: mended 'image-range' in torchvision.utils"]


@isolated
def test_a_function_that_moved_within_torchvision(tmp_path):
    write(tmp_path, "torchvision/__init__.py")
    write(tmp_path, "torchvision/transforms/functional.py", "rgb_to_grayscale = 'moved'")
    statement = "from torchvision.transforms.functional_tensor import rgb_to_grayscale"
    write(tmp_path, "old.py", statement)
    enter(tmp_path)
    assert importlib.import_module("old").rgb_to_grayscale == "moved"
    assert sys.modules["torchvision"].__file__.startswith(str(tmp_path))


def test_the_manual_lists_every_mend():
    manual = (Path(__file__).resolve().parents[2] / "docs/dropin.md").read_text(encoding="utf-8")
    section = manual.split("## Mends")[1].split("\n## ")[0]
    assert re.findall(r"^\| `([\w-]+)` \|", section, re.M) == [mend.name for mend in mends.MENDS]
