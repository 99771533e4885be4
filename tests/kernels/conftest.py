"""The `gpu` fixture: the device kernels, on a real GPU or on the CPU through tests/emulator."""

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
FLAGS = ["-std=c++17", "-O1", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-strict-aliasing"]
FLAGS += ["-w", "-U_FORTIFY_SOURCE", "-fcf-protection=none"]  # two object to jumps between stacks
KERNEL_FLAGS = ["-x", "c++", "-include", EMULATOR / "cuda.h", f"-I{EMULATOR}", f"-I{ROOT / 'csrc'}"]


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


class Emulator:
    """Compiles an operator's kernels for a generation when they are first called."""

    def __init__(self, folder):
        self.path = folder / "libcuda.so.1"
        sources, soname = EMULATOR.glob("*.cpp"), f"-Wl,-soname,{self.path.name}"
        processes.run("c++", *FLAGS, soname, *sources, "-ldl", "-o", self.path)
        self.driver = ctypes.CDLL(str(self.path))  # the library then finds it by its soname
        self.driver.emulator_last_kernel.restype = ctypes.c_char_p
        self.driver.emulator_kernels.restype = ctypes.c_char_p
        self.kernels = functools.lru_cache(maxsize=None)(self._load)

    def _load(self, operator, sm):
        """As sm_90 it has sm_90a's kernels too; `serve` says whether they are used."""
        source, built = (
            ROOT / "csrc" / operator / "kernels.cu",
            self.path.with_name(f"{operator}-{sm}.so"),
        )
        flags = [*FLAGS, *KERNEL_FLAGS, f"-D__CUDA_ARCH__={sm}0"]
        flags += ["-D__CUDA_ARCH_FEAT_SM90_ALL"] * (sm == 90)
        processes.run("c++", *flags, source, "-x", "none", self.path, "-o", built)
        self.driver.emulator_become(sm)
        code, image = bytes(built), ctypes.c_uint64()
        status = library.load().sgo_load_image(0, code, len(code), sm, ctypes.byref(image))
        assert status == library.OK, library.last_error()
        return devices.Kernels(operator, 0, image.value, None, devices.describe_gpu(0))

    def serve(self, monkeypatch, sm, specific=False):
        def kernels_of(operator, _):
            return self.kernels(operator, sm)._replace(source={"sm": sm, "specific": specific})

        self.driver.emulator_forget_kernels()
        monkeypatch.setattr(devices, "kernels_of", kernels_of)
        monkeypatch.setattr(devices, "current_stream", lambda device: 0)
        return Gpu("cpu", self.driver)


@pytest.fixture(scope="session")
def emulator(tmp_path_factory):
    if torch.cuda.is_available():
        pytest.skip("the real driver is in use")
    return Emulator(tmp_path_factory.mktemp("emulator"))


@pytest.fixture(params=["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def gpu(request, monkeypatch):
    """A test may ask for "turing" or "hopper" instead: the emulator as sm_75 or sm_90a."""
    plans.forget()  # they remember the device and the precise switch
    request.addfinalizer(plans.forget)
    if request.param == "cuda":
        return Gpu("cuda")
    target = {"emulated": (90, False), "hopper": (90, True), "turing": (75, False)}[request.param]
    return request.getfixturevalue("emulator").serve(monkeypatch, *target)


@pytest.fixture
def precise(monkeypatch):
    monkeypatch.setattr(launches, "precise", True)
