"""Gets an operator's kernels ready on a device, at its first call there."""

import contextlib
import ctypes
import os
import threading
from typing import Callable, Dict, Iterator, List, NamedTuple, Optional, Tuple

from . import errors, images, library, record
from .errors import KernelsUnavailableError

CPU = -1  # what Tensor.get_device() says
OPERATORS = ("bias_act", "upfirdn2d", "filtered_lrelu")

Entry = Callable[[bytes], int]


class Call(NamedTuple):
    operator: str
    entry: Entry
    packed: bytes
    status: int


# By operator and device. Read without the lock: an entry appears only once it is ready.
entries: Dict[str, Dict[int, Entry]] = {operator: {} for operator in OPERATORS}
_images: Dict[Tuple[str, int], images.Image] = {}
_faults: Dict[Tuple[str, int], KernelsUnavailableError] = {}
_lock = threading.RLock()  # the library's set-up calls are not thread-safe
_thread = threading.local()


@contextlib.contextmanager
def listening() -> Iterator[List[Call]]:
    """Collect the calls that this thread makes through `entries`."""
    outer = getattr(_thread, "heard", None)
    heard: List[Call] = []
    _thread.heard = heard
    try:
        yield heard
    finally:
        _thread.heard = outer


def _audible(operator: str, entry: Entry) -> Entry:
    def call(packed: bytes) -> int:
        status = entry(packed)
        heard = getattr(_thread, "heard", None)
        if heard is not None:
            heard.append(Call(operator, entry, packed, status))
        return status

    return call


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)  # novermin


class _GpuInfo(ctypes.Structure):
    _fields_ = (("sm", ctypes.c_int32), ("driver", ctypes.c_int32), ("name", ctypes.c_char * 120))


def is_ready(operator: str, device: int) -> bool:
    """Whether the kernels can be called. If not, it has warned, or raised in strict mode."""
    if device in entries[operator]:
        return True
    try:
        prepare(operator, device)
    except KernelsUnavailableError as error:
        fault = error
    else:
        return True
    errors.report(fault)
    return False


def prepare(operator: str, device: int) -> Optional[images.Image]:
    """Load what the device needs, and return the image in use there (None on the CPU)."""
    key = operator, device
    with _lock:
        if device not in entries[operator] and key not in _faults:
            try:
                entry = getattr(library.load(), "sgo_" + operator)
                if device != CPU:
                    _images[key] = _load_image(operator, device)
                entries[operator][device] = _audible(operator, entry)
            except KernelsUnavailableError as error:
                _faults[key] = KernelsUnavailableError(error.cause, error.remedy)
        if key in _faults:
            raise KernelsUnavailableError(_faults[key].cause, _faults[key].remedy)
        return _images.get(key)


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


def _load_image(operator: str, device: int) -> images.Image:
    gpu = describe_gpu(device)
    own = [image for image in (record.read() or {})["images"] if image["operator"] == operator]
    refusals = []
    for image in images.candidates(own, gpu):
        # ctypes passes bytes with the final NUL that PTX needs.
        content = record.checked_bytes(image)
        status = library.load().sgo_load_image(
            device, OPERATORS.index(operator), content, image["sm"]
        )
        if status == library.OK:
            return image
        if "OUT_OF_MEMORY" in library.last_error():  # passing: the next call tries again
            raise RuntimeError(f"CUDA out of memory while loading the {operator} kernels")
        refusals.append(f"{images.label(image)} ({library.last_error()})")
    raise KernelsUnavailableError(
        f"the driver refuses the code for {gpu.name}: {', '.join(refusals)}",
        images.remedy(gpu, otherwise="update the NVIDIA driver"),
    )
