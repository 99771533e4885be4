"""`pip install` from a folder, an sdist and a git URL, each in pip's isolated environment."""

import json
import subprocess
import sys
import tarfile

import pytest

from stylegan_factory import project
from stylegan_factory.cell import Target
from stylegan_factory.matrix import arches
from stylegan_factory.matrix.document import Node

COMMAND = "pip install stylegan-ops --only-binary stylegan-ops -f https://wheels.example.org/ops/"


def run(checkout, *command):
    return subprocess.run(
        command, cwd=checkout.root, env=checkout.environment, capture_output=True, text=True
    )


def folder(checkout):
    return "."


def sdist(checkout):
    assert (
        run(checkout, sys.executable, "-c", "import setup; setup.build_sdist('..')").returncode == 0
    )
    (path,) = checkout.root.parent.glob("*.tar.gz")
    with tarfile.open(path) as tar:
        assert not [name for name in tar.getnames() if name.endswith((".pyc", ".cubin"))]
    return path


def git_url(checkout):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "All"]):
        assert run(checkout, "git", *command).returncode == 0
    return f"git+{checkout.root.as_uri()}"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "arch_list", "images"),
    [
        (folder, "8.6+PTX", {"sm_86", "compute_86"}),
        (sdist, "", {"sm_80", "sm_90a", "sm_100", "sm_120", "sm_120a", "compute_120"}),
        (git_url, "Turing", {"sm_75", "compute_75"}),
    ],
)
def test_a_source_install_has_kernels(warm, tmp_path, source, arch_list, images):
    warm.environment["TORCH_CUDA_ARCH_LIST"] = arch_list
    install = ["install", "--no-deps", "--target", tmp_path / "site", source(warm)]
    result = run(warm, sys.executable, "-m", "pip", *install)
    assert result.returncode == 0, result.stderr
    built = tmp_path / "site" / project.BUILT
    record = json.loads((built / "record.json").read_text())
    assert (record["tag"], record["version"]) == ("source", project.version())
    assert {path.name.split(".")[1] for path in built.glob("scale.*")} == images
    assert (built / "libstylegan_ops.so").is_file()


def test_each_gpu_gets_the_cuda_that_needs_the_oldest_driver():
    universal = (Target("11.6", 80), Target("11.8", 90), Target("12.8", 120))
    targets = arches.for_any_torch(arches.parse(Node("8.0 9.0a 10.3 11.0", "test")), universal)
    assert [(each.cuda, each.arch) for each in targets] == [
        ("11.8", "sm_80"),  # pip cannot fetch 11.6.
        ("12.8", "sm_90a"),
        ("12.9", "sm_103"),
        ("13.0", "sm_110"),
    ]


@pytest.mark.parametrize(
    ("pretence", "cause"),
    [
        ("sys.version_info = (3, 7, 0)", "Python 3.11 or newer, and this is 3.7"),
        ("sys.platform = 'win32'", "this is win32"),
        ("platform.libc_ver = lambda: ('musl', '1')", "needs glibc"),
    ],
)
def test_an_unfit_machine_is_given_the_wheel_command_without_setuptools(checkout, pretence, cause):
    script = f"import platform, sys; {pretence}; import setup"
    result = run(checkout, sys.executable, "-S", "-c", script)
    assert result.returncode == 1
    assert cause in result.stderr and COMMAND in result.stderr


@pytest.mark.parametrize(
    ("arch_list", "cause"),
    [
        ("8.6;Amper", "TORCH_CUDA_ARCH_LIST: `Amper` is not a GPU"),
        ("3.0", "no CUDA that can be fetched compiles for sm_30"),
        ("8.6", "could not download"),
    ],
)
def test_a_build_that_cannot_go_on_gives_the_wheel_command(checkout, tmp_path, arch_list, cause):
    checkout.environment |= {
        "TORCH_CUDA_ARCH_LIST": arch_list,
        project.CACHE_VARIABLE: str(tmp_path / "empty"),
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(tmp_path),
    }
    result = run(checkout, sys.executable, "-c", "import setup; setup.build_wheel('..')")
    assert result.returncode == 1
    assert cause in result.stderr and COMMAND in result.stderr
