"""Opens the host library. csrc/api.h describes its functions."""

import ctypes
import functools
import platform
import sys

from . import build_info
from .errors import KernelsUnavailableError

OK, FAILED, DECLINED = 0, 1, 2

_NO_WHEEL = "there is no such wheel for this platform; pass impl='ref' to ask for plain PyTorch"


def _has_native_wheel() -> bool:
    machines = {"linux": ("x86_64", "aarch64"), "win32": ("AMD64",)}
    return platform.machine() in machines.get(sys.platform, ())


@functools.lru_cache(maxsize=None)
def load() -> ctypes.CDLL:
    built = build_info.read()
    if built is None:
        raise KernelsUnavailableError(
            f"there is no readable build info in {build_info.FOLDER}",
            build_info.reinstall_command(),
        )
    if built["library"] is None:
        raise KernelsUnavailableError(
            "this is the pure Python wheel, and only those for Linux and Windows hold kernels",
            build_info.reinstall_command(universal=True) if _has_native_wheel() else _NO_WHEEL,
        )
    build_info.checked_bytes(built["library"])
    try:
        library = ctypes.CDLL(build_info.path(built["library"]))
    except OSError as error:
        raise KernelsUnavailableError(
            f"the system refuses to load the library ({error})", build_info.reinstall_command()
        ) from None
    library.sgo_last_error.restype = ctypes.c_char_p
    library.sgo_cpu_variant.restype = ctypes.c_char_p
    return library


def last_error() -> str:
    """Why this thread's latest call failed."""
    return str(load().sgo_last_error().decode("utf-8", "replace"))


def cpu_variant() -> str:
    """The instruction set that the CPU kernels use here: 'avx2' or 'baseline'."""
    return str(load().sgo_cpu_variant().decode())
