"""upfirdn2d in plain PyTorch."""

from typing import Optional

from torch import Tensor
from torch.nn import functional

from .. import arguments, layout, torch_internals
from .spec import Spec, taps


def reference(spec: Spec, x: Tensor, f: Optional[Tensor]) -> Tensor:
    y = layout.for_reference(x)
    batch, _, height, width = y.shape
    channels = arguments.shape_of(y)[1]
    if spec.up_x > 1 or spec.up_y > 1:
        y = y.reshape(batch, channels, height, 1, width, 1)
        y = functional.pad(y, [0, spec.up_x - 1, 0, 0, 0, spec.up_y - 1])
        y = y.reshape(batch, channels, height * spec.up_y, width * spec.up_x)
    pads = spec.pad_x0, spec.pad_x1, spec.pad_y0, spec.pad_y1
    added = [max(pad, 0) for pad in pads]
    y = functional.pad(y, added)
    if arguments.is_traced(height):  # or the ONNX exporter loses track of every size from here on
        rows, columns = height * spec.up_y + sum(added[2:]), width * spec.up_x + sum(added[:2])
        y = y.reshape(batch, channels, rows, columns)
    left, right, top, bottom = (min(pad, 0) for pad in pads)
    if left or right or top or bottom:  # a batch of gradients can't be sliced whole
        y = y[:, :, -top : bottom or None, -left : right or None]

    if f is None or channels == 0:
        last_x, last_y = (1 - count for count in taps(f))
        if last_x or last_y or spec.down_x > 1 or spec.down_y > 1:
            y = y[:, :, : last_y or None : spec.down_y, : last_x or None : spec.down_x]
        return layout.as_result(y * spec.gain, x)
    f = f.to(layout.COMPUTE_DTYPES[x.dtype])
    if not spec.flip:
        f = f.flip(list(range(f.dim())))
    if f.dim() == 2:
        passes = [(f * spec.gain, (spec.down_y, spec.down_x))]
    else:
        passes = [(f[None, :], (1, spec.down_x)), (f[:, None] * spec.gain, (spec.down_y, 1))]
    groups = int(channels)
    with torch_internals.no_autocast(x):
        for weight, stride in passes:
            weight = weight.to(y.dtype)[None, None].repeat(groups, 1, 1, 1)
            y = functional.conv2d(y, weight, stride=stride, groups=groups)
    return layout.as_result(y, x)
