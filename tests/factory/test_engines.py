"""`--engine podman`, with the real engine and the real cibuildwheel, in an image made here."""

import os
import signal
import subprocess
import time

import pytest
from factory_kit import MATRIX, ONE_CELL

from rehearsal import small_image
from stylegan_factory import facts, project
from stylegan_factory.build import container
from stylegan_factory.builder import Builder
from stylegan_factory.errors import ToolchainError
from stylegan_factory.index import site
from stylegan_factory.matrix.load import load
from stylegan_factory.toolchains import nvrtc

PODMAN = ("--engine", "podman")
LINUX, WINDOWS = "pt20cu118-linux_x86_64", "pt20cu118-win_amd64"


class Image:
    def __init__(self, name, variables):
        self.name = name
        self.variables = variables
        (self.id,) = self.podman("image", "inspect", "--format={{.Id}}", name)
        (digest,) = self.podman("image", "inspect", "--format={{.Digest}}", name)
        self.digest = f"{name.split(':')[0]}@{digest}"

    def podman(self, *arguments):
        command = ["podman", *arguments]
        return subprocess.check_output(command, env=os.environ | self.variables, text=True).split()

    def containers(self):
        return self.podman("ps", "--all", "--quiet", f"--filter=ancestor={self.id}")


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """It has the pinned NVRTC 11.8, and something named like a 12.8 that is not the pinned one."""
    version = facts.cudas()["11.8"].nvrtc.version
    libraries = {
        f"/usr/local/cuda/lib64/{path.name.split('.')[0]}.so.{version}": path
        for path in nvrtc.toolchain("11.8").fetch().rglob("libnvrtc*")
    }
    libraries["/usr/local/cuda/lib64/libnvrtc.so.12.8.61"] = project.MATRIX
    try:
        with small_image.imported(tmp_path_factory.mktemp("image"), libraries) as found:
            yield Image(*found)
    except ToolchainError as error:
        pytest.skip(f"no container can start here: {error}")


def use(image, checkout):
    (checkout.root / "matrix.yaml").write_text(
        MATRIX.replace("example.org/manylinux:cuda", image.name)
    )
    checkout.environment |= image.variables


def run_first_in_setup(checkout, code):
    setup = checkout.root / "setup.py"
    setup.write_text(f"{code}\n{setup.read_text()}")


def logs(checkout, pattern):
    return "".join(path.read_text() for path in checkout.cache.glob(f"logs/{pattern}"))


def eventually(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


@pytest.mark.slow
def test_every_platform_s_wheel_has_the_host_s_bytes(checkout, image, built):
    use(image, checkout)
    checkout.cache.mkdir()
    owner = os.getuid() or 1234
    os.chown(checkout.cache, owner, -1)
    checkout.build(*PODMAN, "--only", f"universal-* {WINDOWS}")
    assert len(checkout.wheels()) == 4 and checkout.wheels().items() <= built.wheels().items()
    assert {wheel.builder for wheel in site.read(checkout.out).values()} == {
        Builder("podman", image.name, f"sha256:{image.id}", image.digest)
    }
    assert {wheel.builder for wheel in site.read(built.out).values()} == {Builder("host")}
    assert image.containers() == []
    assert {path.stat().st_uid for path in checkout.cache.glob("images/**/*")} == {owner}

    assert "cibuildwheel version" in logs(checkout, "universal-linux_x86_64-*")
    assert "Compiling with /usr/local/cuda/lib64/" in logs(checkout, "scale-11.8-sm_86-*")
    pinned = nvrtc.toolchain("12.8").folder
    assert f"Compiling with {pinned}/" in logs(checkout, "scale-12.8-sm_120-*")
    assert logs(checkout, "*").count("] compile scale for sm_80") == 1


@pytest.mark.slow
def test_a_container_has_no_network_and_a_failed_one_is_removed(warm, image):
    use(image, warm)
    toolchains = str(project.cache_root() / "toolchains")
    run_first_in_setup(
        warm,
        "import os, socket, sys\n"
        "sys.exit('sees {}, the checkout: {}, may write to the toolchains: {}'.format(\n"
        "    [name for _, name in socket.if_nameindex()],\n"
        f"    os.path.exists({str(warm.root)!r}), os.access({toolchains!r}, os.W_OK)))",
    )
    assert "0 built and 2 failed" in warm.build(*PODMAN, "--only", "pt20*", status=4)
    for cell in (LINUX, WINDOWS):
        seen = "sees ['lo'], the checkout: False, may write to the toolchains: False"
        assert seen in logs(warm, f"{cell}-*")
    assert image.containers() == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cell", "stop", "how"),
    [
        (WINDOWS, os.killpg, signal.SIGINT),
        (WINDOWS, os.kill, signal.SIGTERM),
        (LINUX, os.killpg, signal.SIGKILL),
    ],
)
def test_a_stopped_build_leaves_no_container(warm, image, cell, stop, how):
    use(image, warm)
    started = warm.cache / "started"
    run_first_in_setup(
        warm,
        "import signal, time\n"
        "for each in signal.SIGINT, signal.SIGTERM: signal.signal(each, signal.SIG_IGN)\n"
        f"open({str(started)!r}, 'w'); time.sleep(600)",
    )
    with warm.start(*PODMAN, "--only", cell, start_new_session=True) as process:
        eventually(lambda: started.exists() or process.poll() is not None)
        running = image.containers()
        stop(process.pid, how)
        process.communicate()
    assert len(running) == 1
    eventually(lambda: not image.containers())
    assert warm.wheels() == {}


@pytest.mark.slow
def test_an_image_without_the_factory_s_python_is_refused(image, monkeypatch):
    for name, text in image.variables.items():
        monkeypatch.setenv(name, text)
    monkeypatch.setattr(container, "PYTHON", "/opt/python/cp399-cp399/bin/python")
    with pytest.raises(ToolchainError, match="cannot run /opt/python/cp399"):
        container.Container("podman", image.name)
    assert image.containers() == []


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (None, "is not on PATH"),
        ("echo no daemon >&2; exit 1", "no daemon"),
        ('[ "$1" = version ]', "could not pull"),
    ],
)
def test_an_engine_that_cannot_serve_is_refused(factory, monkeypatch, tmp_path, script, message):
    if script:
        (tmp_path / "docker").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "docker").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    status, output = factory("build", "--engine", "docker", "--out", tmp_path / "dist")
    assert status == 3
    assert message in output and "--engine host" in output


def test_the_first_matching_container_counts(factory, tmp_path):
    path = tmp_path / "m.yaml"
    path.write_text("""
        torch: {1.12: 11.6, 2.0: 11.8}
        universal: {linux_x86_64: {11.8: 8.0, 12.8: 12.0}}
        containers: {11.6: exact, "12.*": twelve, "11.6*": later}
    """)
    matrix = load(path)
    assert [matrix.image(cell) for cell in matrix.cells] == ["twelve", "exact", None]
    status, output = factory("build", *PODMAN, "--matrix", path, *ONE_CELL)
    assert status == 2 and "names no container for pt20cu118.sm80" in output
