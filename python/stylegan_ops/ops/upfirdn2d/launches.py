"""upfirdn2d by the library: the call of csrc/upfirdn2d/call.h."""

from typing import Optional

from torch import Tensor

from ...native.descriptions import Description, as_filter
from ...native.devices import Kernels
from ...native.launch import Launch
from .. import layout
from ..plans import Result, Run
from .spec import Spec, result_size


def prepare(kernels: Kernels, spec: Spec, x: Description, f: Optional[Description]) -> Run:
    y = layout.images_form(x, *result_size(spec, x.shape, f))
    return prepare_with_result(kernels, spec, x, f, y)


def prepare_with_result(
    kernels: Kernels, spec: Spec, x: Description, f: Optional[Description], y: Description
) -> Run:
    """For a result that is laid out as y."""
    taps = layout.wide_form(f, x)
    launch = _launch(kernels, spec, x, taps, y)
    run = launch.run if launch.is_accepted() else _in_two_passes(kernels, spec, x, taps, y)
    return layout.converting(run, (x, f), (x, taps))


def prepare_with_sum(
    kernels: Kernels, spec: Spec, x: Description, f: Optional[Description], addend: Description
) -> Run:
    """A function of those three. It adds the last to the result, if it can in the same kernel."""
    taps, y = layout.wide_form(f, x), layout.images_form(x, *result_size(spec, x.shape, f))
    launch = _launch(kernels, spec, x, taps, y, addend)
    if addend == y and launch.is_accepted():
        return layout.converting(launch.run, (x, f, addend), (x, taps, addend))
    resample = prepare(kernels, spec, x, f)
    return lambda x, f, addend: addend + resample(x, f)


def _in_two_passes(
    kernels: Kernels, spec: Spec, x: Description, f: Optional[Description], y: Description
) -> Run:
    """Along the rows and then down the columns, for a long separable filter."""
    assert f is not None
    rows = layout.images_form(x, x.shape[2], y.shape[3])
    along = spec._replace(up_y=1, down_y=1, pad_y0=0, gain=1.0)
    across = spec._replace(up_x=1, down_x=1, pad_x0=0)
    first = _launch(kernels, along, x, f.new((1, f.shape[0])), rows).run
    second = _launch(kernels, across, rows, f.new((f.shape[0], 1)), y).run

    def run(x: Tensor, f: Tensor) -> Result:
        return second(first(x, f), f)

    return run


def _launch(
    kernels: Kernels,
    spec: Spec,
    x: Description,
    f: Optional[Description],
    y: Description,
    addend: Optional[Description] = None,
) -> Launch:
    return Launch(
        kernels,
        "upfirdn2d",
        x.dtype,
        inputs={"x.data": x, "filter.data": f, **({"addend": addend} if addend else {})},
        outputs={"y.data": y},
        constants={
            **({} if addend else {"addend": 0}),
            "x": x.as_images(),
            "y": y.as_images(),
            "filter": as_filter(f, spec.flip),
            "gain": spec.gain,
            "up_x": spec.up_x,
            "up_y": spec.up_y,
            "down_x": spec.down_x,
            "down_y": spec.down_y,
            "pad_x": spec.pad_x0,
            "pad_y": spec.pad_y0,
        },
    )
