"""NVRTC, which compiles device code with no host compiler. A process can load one release only."""

import contextlib
import ctypes
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from stylegan_factory import facts
from stylegan_factory.errors import BuildError, ToolchainError
from stylegan_factory.toolchains.download import Toolchain

# Set in containers: the folder in which the image keeps its own CUDA libraries.
INSTALLED_VARIABLE = "STYLEGAN_FACTORY_IMAGE_CUDA"
ASSEMBLES_FROM = (11, 5)  # Earlier releases pass no option on to ptxas.
# Given no function at all, NVRTC 12.1 puts the process's ID into the names of its own symbols.
NO_KERNELS = {"none.cu": b"__device__ void none() {}"}


def toolchain(cuda: str) -> Toolchain:
    pin = facts.cudas()[cuda].nvrtc
    assert pin, "planning refuses a CUDA that has no pin"
    return Toolchain(pin, keep="*lib/libnvrtc[-.][bs]*")  # libnvrtc.so* and libnvrtc-builtins.so*


def installed(cuda: str) -> Path | None:
    """The container image's own NVRTC, if it is the pinned version to the last digit."""
    if folder := os.environ.get(INSTALLED_VARIABLE):
        library = Path(folder, f"libnvrtc.so.{toolchain(cuda).pin.version}")
        if library.is_file():
            return library
    return None


class Nvrtc:
    """One loaded release, which has been fetched."""

    def __init__(self, cuda: str) -> None:
        self.path = installed(cuda) or next(toolchain(cuda).folder.rglob("libnvrtc.so*"))
        # NVRTC opens its builtins by name, and would otherwise miss them or find the system's.
        builtins = next(self.path.parent.glob(f"libnvrtc-builtins.so.{cuda}*"))
        ctypes.CDLL(str(builtins), ctypes.RTLD_GLOBAL)
        self._library = ctypes.CDLL(str(self.path))
        self._library.nvrtcGetErrorString.restype = ctypes.c_char_p
        major, minor = ctypes.c_int(), ctypes.c_int()
        self._call("nvrtcVersion", ctypes.byref(major), ctypes.byref(minor))
        if f"{major.value}.{minor.value}" != cuda:
            raise ToolchainError(
                f"{self.path} is CUDA {major.value}.{minor.value}, not {cuda}.",
                "Correct its entry in ci/stylegan_factory/data/cuda.yaml.",
            )

    def compile(
        self, name: str, sources: Mapping[str, bytes], arch: str, options: Sequence[str]
    ) -> tuple[bytes, bytes]:
        """The cubin and PTX of `sources[name]`, which may include the others. Prints the log."""
        headers = {key: text for key, text in sources.items() if key != name}
        program = ctypes.c_void_p()
        self._call(
            "nvrtcCreateProgram",
            ctypes.byref(program),
            sources[name],
            name.encode(),
            len(headers),
            _strings(list(headers.values())),
            _strings([key.encode() for key in headers]),
        )
        try:
            flags = [flag.encode() for flag in (*options, f"--gpu-architecture={arch}")]
            try:
                self._call("nvrtcCompileProgram", program, len(flags), _strings(flags))
            finally:
                print(self._get(program, "ProgramLog").rstrip(b"\0").decode(errors="replace"))
            return self._get(program, "CUBIN"), self._get(program, "PTX").rstrip(b"\0")
        finally:
            self._call("nvrtcDestroyProgram", ctypes.byref(program))

    def assemble(self, ptx: Path, arch: str) -> bytes:
        """The cubin of a PTX file, from the ptxas inside NVRTC: some releases come with no other.

        The program has no kernels, and the file is a further input of that ptxas.
        """
        with contextlib.chdir(ptx.parent):  # NVRTC would split a path at its spaces and commas.
            cubin, _ = self.compile("none.cu", NO_KERNELS, arch, [f"--ptxas-options={ptx.name}"])
        return cubin

    def _get(self, program: ctypes.c_void_p, what: str) -> bytes:
        size = ctypes.c_size_t()
        self._call(f"nvrtcGet{what}Size", program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        self._call(f"nvrtcGet{what}", program, buffer)
        return buffer.raw

    def _call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._library, function)(*arguments):
            raise BuildError(f"{function}: {self._library.nvrtcGetErrorString(status).decode()}")


def _strings(values: Sequence[bytes]) -> "ctypes.Array[ctypes.c_char_p]":
    return (ctypes.c_char_p * len(values))(*values)
