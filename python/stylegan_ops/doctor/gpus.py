"""The GPUs that the driver knows, and whether torch can use them."""

import re
from typing import List, Optional, Tuple

import torch

from ..dropin.mends.known_errors import CHOOSE_TORCH
from ..native import devices
from ..native.errors import KernelsUnavailableError
from ..native.images import Gpu

# What a machine without a usable GPU says when nothing is wrong with it.
_NO_GPU = re.compile("CUDA_ERROR_(NO_DEVICE|INVALID_DEVICE|STUB_LIBRARY)")


def from_driver() -> Tuple[List[Gpu], KernelsUnavailableError]:
    """Every GPU, and the driver's reason why there is no further one."""
    found: List[Gpu] = []
    while True:
        try:
            found.append(devices.describe_gpu(len(found)))
        except KernelsUnavailableError as error:
            return found, error


def is_driver_broken(error: KernelsUnavailableError) -> bool:
    return "CUDA_ERROR" in error.cause and not _NO_GPU.search(error.cause)


def from_torch() -> List[Tuple[str, int]]:
    """The name and sm of each GPU that torch can see."""
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    found = [torch.cuda.get_device_properties(index) for index in range(count)]
    return [(gpu.name, gpu.major * 10 + gpu.minor) for gpu in found]


def torch_blindness(gpu: Gpu) -> KernelsUnavailableError:
    """Why torch does not see a GPU that the driver does."""
    built = torch.version.cuda
    driver = "{}.{}".format(*gpu.driver)
    if built is None:
        why = "was built without CUDA"
    elif int(built.split(".")[0]) > gpu.driver[0]:
        why = f"was built for CUDA {built}, and the driver supports only CUDA {driver}"
    else:
        why = "can't initialise CUDA"
    return KernelsUnavailableError(
        f"it is torch that can't use {gpu.name}: torch {torch.__version__} {why}",
        f"install a torch built for CUDA {driver} or older ({CHOOSE_TORCH})",
    )


def torch_fault(name: str, sm: int) -> Optional[KernelsUnavailableError]:
    """Why torch's own kernels can't run on a GPU that it sees, if they can't."""
    targets = torch.cuda.get_arch_list()
    for kind, number in re.findall(r"(sm|compute)_(\d+)", " ".join(targets)):
        if int(number) <= sm and (kind == "compute" or int(number) // 10 == sm // 10):
            return None
    if not targets:
        return None
    return KernelsUnavailableError(
        f"it is torch that can't use {name}: torch {torch.__version__} has no code for sm_{sm}, "
        f"only for {', '.join(targets)}",
        f"install a torch that was built for sm_{sm} ({CHOOSE_TORCH})",
    )
