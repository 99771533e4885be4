"""The `gpu` fixture: the device kernels, on a real GPU or on the CPU through tests/emulator."""

import concurrent.futures
import ctypes
import functools
from pathlib import Path

import pytest
import torch
from harness import processes

from stylegan_ops.native import devices, library
from stylegan_ops.ops import plans
from stylegan_ops.ops.filtered_lrelu import launches

ROOT = Path(__file__).resolve().parents[2]
EMULATOR = ROOT / "tests" / "emulator"
FLAGS = ["-std=c++17", "-O1", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing", "-w"]
FLAGS += ["-U_FORTIFY_SOURCE", "-fcf-protection=none"]  # both object to jumps between stacks
KERNEL_FLAGS = ["-x", "c++", "-D__CUDA_ARCH__=900", "-include", EMULATOR / "cuda.h"]
KERNEL_FLAGS += [f"-I{EMULATOR}", f"-I{ROOT / 'csrc'}"]


class Gpu:
    def __init__(self, device, driver=None):
        self.device, self.driver = device, driver

    def assert_last_kernel(self, stem):
        """Only the emulator can tell; the launchers are the same code for both."""
        if self.driver:
            assert self.driver.emulator_last_kernel().decode().startswith(stem)

    def assert_kernels(self, *stems):
        """Each of these has run in this test."""
        if self.driver:
            names = set(self.driver.emulator_kernels().decode().split())
            assert all(any(name.startswith(stem) for name in names) for stem in stems), names


@pytest.fixture(scope="session")
def emulator(tmp_path_factory):
    if torch.cuda.is_available():
        pytest.skip("the real driver is in use")
    folder = tmp_path_factory.mktemp("emulator")

    def compile_one(source):
        built = folder / f"{source.parent.name}-{source.stem}.o"
        own = KERNEL_FLAGS if source.suffix == ".cu" else []
        processes.run("c++", *FLAGS, *own, "-c", source, "-o", built)
        return built

    sources = [*ROOT.glob("csrc/*/kernels.cu"), *EMULATOR.glob("*.cpp")]
    with concurrent.futures.ThreadPoolExecutor() as pool:
        objects = list(pool.map(compile_one, sources))
    path = folder / "libcuda.so.1"
    processes.run("c++", "-shared", f"-Wl,-soname,{path.name}", *objects, "-ldl", "-o", path)
    driver = ctypes.CDLL(str(path))  # the library then finds it by its soname
    driver.emulator_last_kernel.restype = driver.emulator_kernels.restype = ctypes.c_char_p
    return driver


@pytest.fixture(params=["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def gpu(request, monkeypatch):
    plans.forget()  # they remember the device and the precise switch
    request.addfinalizer(plans.forget)
    if request.param == "cuda":
        return Gpu("cuda")
    driver = request.getfixturevalue("emulator")
    driver.emulator_forget_kernels()
    monkeypatch.setattr(devices, "kernels_of", lambda operator, device: emulated_kernels(operator))
    monkeypatch.setattr(devices, "current_stream", lambda device: 0)
    return Gpu("cpu", driver)


@functools.lru_cache(maxsize=None)
def emulated_kernels(operator):
    image = ctypes.c_uint64()
    assert library.load().sgo_load_image(0, b"", 0, 90, ctypes.byref(image)) == library.OK
    return devices.Kernels(operator, 0, image.value, {"sm": 90}, devices.describe_gpu(0))


@pytest.fixture
def precise(monkeypatch):
    monkeypatch.setattr(launches, "precise", True)
