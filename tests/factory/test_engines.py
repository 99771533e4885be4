"""`--engine docker` and `podman`: the real cibuildwheel, against a stand-in for the engine."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from factory_kit import mount_namespace

from stylegan_factory import facts
from stylegan_factory.build import engines
from stylegan_factory.errors import MatrixError
from stylegan_factory.matrix.load import load
from stylegan_factory.toolchains import nvrtc


def system_folders():
    """What the stand-in's containers share with this machine: all of the system but its CUDA."""
    folders = [*map(Path, ("/bin", "/sbin", "/lib", "/lib64", "/etc", "/dev", "/proc"))]
    folders += [*Path("/usr").iterdir(), *Path("/usr/local").iterdir()]
    kept = [
        each for each in folders if each.is_dir() and not each.name.startswith(("local", "cuda"))
    ]
    return kept + ([] if sys.base_prefix.startswith("/usr") else [sys.base_prefix])


@pytest.fixture(scope="module")
def image_python(tmp_path_factory):
    """It starts with pip alone, so a requirement that the container route forgets is missed."""
    folder = tmp_path_factory.mktemp("python")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    return folder


@pytest.fixture
def engine(checkout, image_python, tmp_path):
    """The stand-in's folder. Its image has the pinned NVRTC 11.8, and a 12.8 that is not pinned."""
    state = tmp_path / "engine"
    for folder in ("image/opt/python", "image/tmp", "image/usr/local/cuda/lib64", "bin"):
        (state / folder).mkdir(parents=True)
    for name in ("cp39-cp39", "cp312-cp312"):
        (state / "image/opt/python" / name).symlink_to(image_python)
    libraries = state / "image/usr/local/cuda/lib64"
    version = facts.cudas()["11.8"].nvrtc.version
    for path in nvrtc.toolchain("11.8").fetch().rglob("libnvrtc*"):
        shutil.copy(path, libraries / f"{path.name.split('.')[0]}.so.{version}")
    (libraries / "libnvrtc.so.12.8.61").write_text("never loaded")
    unshare = mount_namespace()
    network = ("PIP_", "SSL_", "REQUESTS_", "HTTP", "http", "NO_PROXY", "no_proxy")
    image = {
        "name": "example.org/manylinux:cuda",
        "shared": [str(each) for each in (*system_folders(), image_python)],
        "unshare": unshare,
        "variables": {key: text for key, text in os.environ.items() if key.startswith(network)}
        | {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/tmp"},
    }
    (state / "image.json").write_text(json.dumps(image))
    program = Path(__file__).with_name("stand_in_engine.py").read_text()
    for name in ("docker", "podman"):
        (state / "bin" / name).write_text(f"#!{sys.executable}\n{program}")
        (state / "bin" / name).chmod(0o755)
    checkout.environment["STAND_IN_ENGINE"] = str(state)
    checkout.environment["PATH"] = f"{state / 'bin'}:{os.environ['PATH']}"
    return state


def logs(checkout, pattern):
    return "".join(path.read_text() for path in checkout.cache.glob(f"logs/{pattern}"))


@pytest.mark.slow
def test_linux_goes_through_cibuildwheel_and_gives_the_host_s_bytes(checkout, engine, built):
    checkout.build("--engine", "docker", "--only", "universal-linux_*")
    assert len(checkout.wheels()) == 2 and checkout.wheels().items() <= built.wheels().items()
    assert "cibuildwheel version" in logs(checkout, "universal-linux_x86_64-*")
    assert "Compiling with /usr/local/cuda/lib64/" in logs(checkout, "scale-11.8-sm_80-*")
    assert f"Compiling with {nvrtc.toolchain('12.8').folder}/" in logs(
        checkout, "scale-12.8-sm_120-*"
    )
    assert logs(checkout, "universal-*").count("] compile scale for sm_80") == 1
    assert "--volume=/:" not in (engine / "calls").read_text()


@pytest.mark.slow
def test_windows_and_the_pure_wheel_are_built_in_the_container_too(checkout, engine, built):
    checkout.cache.mkdir()
    owner = os.getuid() or 1234
    os.chown(checkout.cache, owner, -1)
    checkout.build("--engine", "podman", "--only", "*-win_amd64,*-any")
    assert len(checkout.wheels()) == 2 and checkout.wheels().items() <= built.wheels().items()
    assert "Compiling with /usr/local/cuda/lib64/" in logs(checkout, "scale-11.8-sm_86-*")
    assert {path.stat().st_uid for path in checkout.cache.glob("images/**/*")} == {owner}


@pytest.mark.parametrize(
    ("script", "message"), [(None, "is not on PATH"), ("echo no daemon >&2; exit 1", "no daemon")]
)
def test_an_engine_that_does_not_answer_is_refused(factory, monkeypatch, tmp_path, script, message):
    if script:
        (tmp_path / "docker").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "docker").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    status, output = factory("build", "--engine", "docker", "--out", tmp_path / "dist")
    assert status == 3
    assert message in output and "--engine host" in output


def test_the_first_matching_container_counts():
    cells = {cell.identifier: cell for cell in load().cells}
    containers = {"11.6": "exact", "12.*": "twelve", "*": "other"}
    chosen = ("pt112cu116-win_amd64", "universal-linux_x86_64", "pt20cu118-win_amd64")
    images = [engines.choose("docker", cells[name], containers).image for name in chosen]
    assert images == ["exact", "twelve", "other"]
    with pytest.raises(MatrixError, match="names no container"):
        engines.choose("docker", cells["universal-any"], {"12.*": "twelve"})
