"""Gets an operator's kernels ready on a device, at its first call there."""

import ctypes
import os
import threading
from typing import Callable, Dict, NamedTuple, Optional, Tuple

import torch

from . import build_info, errors, images, library
from .errors import KernelsUnavailableError

CPU = -1  # what Tensor.get_device() says


class Kernels(NamedTuple):
    """An operator's kernels, ready on one device."""

    operator: str
    device: int
    image: int = 0  # the library's handle of the device image
    source: Optional[images.Image] = None  # which of the wheel's images that is
    gpu: Optional[images.Gpu] = None


# By operator and device. Read without the lock: an item appears only once it is ready.
_ready: Dict[Tuple[str, int], Kernels] = {}
_faults: Dict[Tuple[str, int], KernelsUnavailableError] = {}
_lock = threading.RLock()  # the library's set-up calls are not thread-safe

# A device's current stream, as the driver knows it. torch's private getter is much the quicker.
current_stream: Callable[[int], int] = getattr(
    torch._C,
    "_cuda_getCurrentRawStream",
    lambda device: int(torch.cuda.current_stream(device).cuda_stream),
)


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)  # novermin


class _GpuInfo(ctypes.Structure):
    _fields_ = (("sm", ctypes.c_int32), ("driver", ctypes.c_int32), ("name", ctypes.c_char * 120))


def kernels_of(operator: str, device: int) -> Optional[Kernels]:
    """None if they can't be used. Then it has warned, or raised in strict mode."""
    if (operator, device) not in _ready:
        try:
            prepare(operator, device)
        except KernelsUnavailableError as error:
            errors.report(error)
    return _ready.get((operator, device))


def prepare(operator: str, device: int) -> Optional[images.Image]:
    """Load what the device needs, and return the image in use there (None on the CPU)."""
    key = operator, device
    with _lock:
        if key not in _ready and key not in _faults:
            try:
                library.load()
                _ready[key] = Kernels(*key) if device == CPU else _load_image(*key)
            except KernelsUnavailableError as error:
                _faults[key] = KernelsUnavailableError(error.cause, error.remedy)
        if key in _faults:
            raise KernelsUnavailableError(_faults[key].cause, _faults[key].remedy)
        return _ready[key].source


def describe_gpu(device: int) -> images.Gpu:
    """Ask the driver about a GPU, without making a context on it."""
    info = _GpuInfo()
    with _lock:
        if library.load().sgo_describe_gpu(device, ctypes.byref(info)) != library.OK:
            raise KernelsUnavailableError(
                library.last_error(), "install or repair the NVIDIA driver until `nvidia-smi` works"
            )
    driver = info.driver // 1000, info.driver % 1000 // 10
    return images.Gpu(info.name.decode("utf-8", "replace"), info.sm, driver)


def _load_image(operator: str, device: int) -> Kernels:
    gpu = describe_gpu(device)
    own = [image for image in (build_info.read() or {})["images"] if image["operator"] == operator]
    refusals = []
    for image in images.candidates(own, gpu):
        code, handle = build_info.checked_bytes(image), ctypes.c_uint64()
        status = library.load().sgo_load_image(
            device, code, len(code), image["sm"], ctypes.byref(handle)
        )
        if status == library.OK:
            return Kernels(operator, device, handle.value, image, gpu)
        if "OUT_OF_MEMORY" in library.last_error():  # This may be temporary, so it is not cached.
            raise RuntimeError(f"CUDA out of memory while loading the {operator} kernels")
        refusals.append(f"{images.label(image)} ({library.last_error()})")
    raise KernelsUnavailableError(
        f"the driver refuses the code for {gpu.name}: {', '.join(refusals)}",
        images.remedy(gpu, otherwise="update the NVIDIA driver"),
    )
