"""upfirdn2d on a branch: of an image that also goes on as it is, as in a residual block.

Autograd would add the image's two gradients in a pass of its own. Here the kernel that makes the
second adds the first, which halves the traffic.
"""

from typing import Optional, Tuple

from torch import Tensor

from ...native.descriptions import Description
from ...native.devices import Kernels
from ..autograd import Context
from ..plans import Run
from ..primitive import Primitive
from . import RESAMPLE, backward, launches, save
from .reference import reference
from .spec import Spec, adjoint


def branch(spec: Spec, x: Tensor, f: Optional[Tensor]) -> Tuple[Tensor, Tensor]:
    """What to use in x's place from here on, without changing it; and x resampled."""
    results: Tuple[Tensor, Tensor] = _BRANCH(spec, x, f)
    return results


def _prepare(kernels: Kernels, spec: Spec, x: Description, f: Optional[Description]) -> Run:
    resample = launches.prepare(kernels, spec, x, f)
    return lambda x, f: (x.view_as(x), resample(x, f))


def _join(ctx: Context, dx: Tensor, dy: Tensor) -> Tuple[Optional[Tensor], ...]:
    (f,) = ctx.saved_tensors
    return _JOIN(adjoint(ctx.spec, ctx.input_shape, dy.shape, f), dy, f, dx), None


_BRANCH: Primitive = Primitive(
    name="upfirdn2d_branch",
    operator="upfirdn2d",
    prepare=_prepare,
    reference=lambda spec, x, f: (x, RESAMPLE(spec, x, f)),
    save=save,
    backward=_join,
    constants=(1,),
)
_JOIN: Primitive = Primitive(
    name="upfirdn2d_join",
    operator="upfirdn2d",
    prepare=launches.prepare_with_sum,
    reference=lambda spec, x, f, addend: addend + reference(spec, x, f),
    save=save,
    backward=lambda ctx, dy: (*backward(ctx, dy), dy),
    constants=(1,),
)
