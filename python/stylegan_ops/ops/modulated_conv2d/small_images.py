"""The way for a generator's first layers: one kernel of ours does it all, in float32."""

from typing import Optional

import torch
from torch import Tensor

from ...native import devices
from ...native.descriptions import as_filter
from ...native.devices import Kernels
from ...native.launch import Launch
from ..routing import Operand
from . import forms
from .forms import Descriptions, aligned
from .launches import Run
from .shared_weights import steps
from .spec import Spec

# For upstream's code, cuDNN happens to keep layers of up to this many pixels out of TF32, so they
# must be here too. Larger ones come while the whole batch is small: one launch spares the host
# more time than it costs the GPU, which is still waiting for work there.
_EXACT_PIXELS, _MOST_PIXELS, _MOST_BATCH_PIXELS = 16, 64, 512


def forward(
    kernels: Kernels, spec: Spec, operands: Descriptions, leaves_bare_result: bool
) -> Optional[Run]:
    """As `rules.forward`; None for other calls."""
    x, y = operands.x, forms.result_of(spec, operands)
    images, _, height, width = x.shape
    if not (
        kernels.device != devices.CPU
        and x.dtype is torch.float32
        and spec.demodulate
        and spec.up <= 2
        and spec.down == 1
        and operands.weight.shape[2:] == (3, 3)
        and height * width <= max(_EXACT_PIXELS, min(_MOST_PIXELS, _MOST_BATCH_PIXELS // images))
    ):
        return None
    after = steps(spec, operands.weight, operands.f)[2]
    pad_x, pad_y = (after.pad_x0, after.pad_y0) if after else (n - 2 for n in spec.padding[::2])
    f, epilogue = after and operands.f, forms.epilogue_of(spec, operands)
    launch = Launch(
        kernels,
        "small_convolution",
        x.dtype,
        inputs={"x": x, **forms.modulation_inputs(operands), "filter.data": f, **epilogue.inputs()},
        outputs={"y": y, "bare_result": y if leaves_bare_result else None},
        constants={
            "modulation": forms.modulation_fields(spec, operands),
            "filter": as_filter(f, flip=False),
            "epilogue": epilogue.fields(),
            "height": height,
            "width": width,
            "result_height": y.shape[2],
            "result_width": y.shape[3],
            "up": spec.up,
            "pad_x": pad_x,
            "pad_y": pad_y,
            "reverses_taps": spec.flip_weight,
        },
    )
    convolve = launch.run

    def run(x: Tensor, weight: Tensor, *others: Operand) -> object:
        styles, b, noise, input_gain, noise_gain, f = others
        return convolve(aligned(x), weight, styles, input_gain, f, b, noise, noise_gain)

    return run if launch.is_accepted() else None
