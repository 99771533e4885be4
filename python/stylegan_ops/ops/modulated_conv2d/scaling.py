"""Scaling each channel of each image, and its derivatives of every order, by the planar pass."""

from typing import Optional, Tuple

from torch import Tensor

from ...native.descriptions import Description
from ...native.devices import Kernels
from .. import layout
from ..autograd import Context
from ..plans import Run
from ..primitive import Primitive
from . import launches
from .forms import aligned


def scaled(images: Tensor, scales: Tensor) -> Tensor:
    """`scales` are [N, C], in the compute dtype."""
    result: Tensor = _SCALE((), images, scales, None)
    return result


def scaled_with_dots(images: Tensor, scales: Tensor, other: Tensor) -> Tuple[Tensor, Tensor]:
    """Also the sums of `images * other` over the pixels, which never pass through 16 bits."""
    results: Tuple[Tensor, Tensor] = _SCALE((), images, scales, other)
    return results


def _prepare(
    kernels: Kernels,
    spec: Tuple[()],
    images: Description,
    scales: Description,
    other: Optional[Description],
) -> Run:
    planar = images.new(images.shape)
    needed = planar, layout.wide_form(scales, images), other and planar
    launch, sums = launches.image_pass(
        kernels,
        launches.SCALE_AND_DOT,
        planar,
        planar,
        images.shape[1],
        factors=needed[1],
        other=needed[2],
        leaves_sums=other is not None,
    )

    def run(images: Tensor, scales: Tensor, other: Optional[Tensor]) -> object:
        found = launch(aligned(images), scales, None, None, None, aligned(other), None)
        return (found[0], found[1][:, :, 0].sum(2)) if sums else found

    return layout.converting(run, (images, scales, other), needed)


def _reference(spec: Tuple[()], images: Tensor, scales: Tensor, other: Optional[Tensor]) -> object:
    wide = images.to(scales.dtype)
    result = (wide * scales[:, :, None, None]).to(images.dtype)
    return result if other is None else (result, (wide * other).sum((2, 3)))


def _backward(
    ctx: Context, by_result: Tensor, by_dots: Optional[Tensor] = None
) -> Tuple[Optional[Tensor], ...]:
    images, scales, other = ctx.saved_tensors
    by_images, by_scales = scaled_with_dots(by_result, scales, images)
    if by_dots is None:
        return by_images, by_scales, None
    return by_images + scaled(other, by_dots), by_scales, scaled(images, by_dots)


_SCALE: Primitive = Primitive(
    name="scale_channels",
    operator="modulated_conv2d",
    prepare=_prepare,
    reference=_reference,
    save=lambda ctx, result, spec, *tensors: ctx.save_for_backward(*tensors),
    backward=_backward,
)
