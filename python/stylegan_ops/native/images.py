"""Which device images a GPU and its driver can load, best first."""

from typing import List, NamedTuple, Tuple

from . import build_info
from .errors import KernelsUnavailableError

Image = build_info.Json  # one of the build info's "images"

OLDEST_SM = 50  # of the universal wheel
# Other GPUs of the same major version may refuse these cubins, so they try their own first.
JETSON_SMS = (53, 62, 72, 87, 101, 110)


class Gpu(NamedTuple):
    name: str
    sm: int
    driver: Tuple[int, int]  # the newest CUDA that the driver knows


def label(image: Image) -> str:
    prefix = "sm" if image["kind"] == "cubin" else "compute"
    return f"{prefix}_{image['sm']}{'a' if image['specific'] else ''}"


def candidates(images: List[Image], gpu: Gpu) -> List[Image]:
    """The images worth trying: cubins before PTX, which the driver must compile; newest first."""
    fitting = [image for image in images if _fits(image, gpu.sm)]
    loadable = [image for image in fitting if _driver_needed(image) <= gpu.driver]
    if loadable:
        return sorted(loadable, key=lambda image: _rank(image, gpu.sm), reverse=True)
    if fitting:
        image = min(fitting, key=_driver_needed)
        needed = "{}.{}".format(*_driver_needed(image))
        raise KernelsUnavailableError(
            "the driver supports CUDA {}.{}, ".format(*gpu.driver)
            + f"but the {label(image)} code for {gpu.name} needs CUDA {needed}",
            remedy(gpu, otherwise=f"update the NVIDIA driver to one for CUDA {needed} or newer"),
        )
    held = ", ".join(sorted({label(image) for image in images})) or "none"
    raise KernelsUnavailableError(
        f"this wheel has no code for {gpu.name} (sm_{gpu.sm}); it has {held}",
        remedy(gpu, otherwise=f"build a wheel for sm_{gpu.sm} with `ci/factory build --arch`"),
    )


def remedy(gpu: Gpu, otherwise: str) -> str:
    """The universal wheel, where installing it can help."""
    is_installed = (build_info.read() or {}).get("tag") == "universal"
    if is_installed or gpu.sm < OLDEST_SM or gpu.driver < (11, 0):
        return otherwise
    return build_info.reinstall_command(universal=True)


def _rank(image: Image, sm: int) -> Tuple[bool, bool, int, bool]:
    is_for_this_kind = image["sm"] == sm or image["sm"] not in JETSON_SMS
    return image["kind"] == "cubin", is_for_this_kind, image["sm"], image["specific"]


def _fits(image: Image, sm: int) -> bool:
    if image["specific"]:
        return bool(image["sm"] == sm)
    return bool(image["sm"] <= sm and (image["kind"] == "ptx" or image["sm"] // 10 == sm // 10))


def _driver_needed(image: Image) -> Tuple[int, int]:
    """A cubin loads on any driver of its CUDA major; PTX needs one as new as its compiler."""
    major, minor = (int(part) for part in image["cuda"].split(".")[:2])
    return major, minor if image["kind"] == "ptx" else 0
