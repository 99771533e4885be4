"""What a GPU's tensor cores can do, with the image that it has loaded. float32 stands for TF32."""

import re

import torch

from .devices import Kernels

# The oldest image with kernels for each type, as in csrc/common/device.cuh.
_FOR_LIBRARIES = {torch.float16: 70, torch.bfloat16: 80, torch.float32: 80}
_FOR_OUR_KERNELS = {torch.float16: 75, torch.bfloat16: 80, torch.float32: 80}
# These are sm_75, and take the instructions, but have no tensor cores to run them on.
_WITHOUT = re.compile(r"GTX 16|\bMX ?\d|\bT\d{3}|CMP 30HX")
# On RTX 30, 40 and 50, TF32 has the rate of float32, and on their workstation twins twice that.
_FAST_TF32_SMS = (80, 90, 100, 103)


def serve_libraries(kernels: Kernels, dtype: torch.dtype) -> bool:
    """Whether cuDNN and cuBLAS use them. The image then has the passes for channels-last."""
    return dtype in _FOR_LIBRARIES and _generation(kernels) >= _FOR_LIBRARIES[dtype]


def serve_our_kernels(kernels: Kernels, dtype: torch.dtype) -> bool:
    return dtype in _FOR_OUR_KERNELS and _generation(kernels) >= _FOR_OUR_KERNELS[dtype]


def serve_warpgroups(kernels: Kernels, dtype: torch.dtype) -> bool:
    """Whether the image is sm_90a's, whose convolution has the products of four warps at once."""
    image = kernels.source
    is_for_hopper = image is not None and image["sm"] == 90 and image["specific"]
    return bool(is_for_hopper) and dtype in (torch.float16, torch.float32)


def have_fast_tf32(kernels: Kernels) -> bool:
    """Whether TF32 is several times as fast as float32, so that spare products cost little."""
    gpu = kernels.gpu
    return serve_libraries(kernels, torch.float32) and gpu is not None and gpu.sm in _FAST_TF32_SMS


def _generation(kernels: Kernels) -> int:
    gpu, image = kernels.gpu, kernels.source
    if gpu is None or image is None or (gpu.sm == 75 and _WITHOUT.search(gpu.name)):
        return 0
    return int(image["sm"])
