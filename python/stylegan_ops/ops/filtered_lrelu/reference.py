"""filtered_lrelu in separate steps. `resample` is upfirdn2d, in plain PyTorch or by the kernels."""

from typing import Callable, Optional, Tuple

from torch import Tensor

from .. import layout, upfirdn2d
from . import signs
from .spec import Spec, sizes

Operand = Optional[Tensor]


def _in_steps(
    resample: Callable[..., Tensor],
    activate: Callable[[Tensor], Tensor],
    spec: Spec,
    x: Tensor,
    fu: Operand,
    fd: Operand,
    b: Operand,
) -> Tensor:
    v = layout.with_bias(x, b, 1)
    up, down = spec.up, spec.down
    v = resample(upfirdn2d.Spec(up, up, 1, 1, *spec[2:7], float(up * up)), v, fu)
    v = resample(upfirdn2d.Spec(1, 1, down, down, 0, 0, 0, 0, spec.flip, 1.0), activate(v), fd)
    return layout.as_result(v, x)


def forward(spec: Spec, x: Tensor, fu: Operand, fd: Operand, b: Operand) -> Tensor:
    def activate(v: Tensor) -> Tensor:
        return signs.activate(v, spec.gain, spec.slope, spec.clamp)

    return _in_steps(upfirdn2d.reference, activate, spec, x, fu, fd, b)


def write_signs(
    resample: Callable[..., Tensor], spec: Spec, x: Tensor, fu: Operand, fd: Operand, b: Operand
) -> Tuple[Tensor, Tensor]:
    _, (height, width) = sizes(spec, x.shape, fu, fd)
    written = []

    def activate(v: Tensor) -> Tensor:
        written.append(signs.write(v[:, :, :height, :width], spec.gain, spec.slope, spec.clamp))
        return signs.activate(v, spec.gain, spec.slope, spec.clamp)

    return _in_steps(resample, activate, spec, x, fu, fd, b), written[0]


def read_signs(
    resample: Callable[..., Tensor], spec: Spec, x: Tensor, fu: Operand, fd: Operand, codes: Tensor
) -> Tensor:
    def activate(v: Tensor) -> Tensor:
        return signs.read(v, codes, (spec.sign_x, spec.sign_y), spec.gain, spec.slope)

    return _in_steps(resample, activate, spec, x, fu, fd, None)
