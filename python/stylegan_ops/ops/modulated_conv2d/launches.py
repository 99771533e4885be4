"""The launches over weights, and the passes over images: see csrc/modulated_conv2d/call.h."""

from typing import Any, Callable, NamedTuple, Optional, Tuple

import torch

from ...native.descriptions import Description, as_filter
from ...native.devices import Kernels
from ...native.launch import Launch
from .. import upfirdn2d
from . import forms
from .forms import Epilogue, WeightLayout
from .spec import Operands, Spec

SCALE_AND_FINISH, THROUGH_ACTIVATION, SCALE_AND_DOT = range(3)
_SUMS = 3

Run = Callable[..., Any]


class Wanted(NamedTuple):
    """The gradients that a backward pass asks for."""

    x: bool
    weight: bool
    styles: bool
    b: bool
    noise_gain: bool


def factors_of(spec: Spec, operands: Operands, are_shared: bool) -> Optional[Description]:
    """The `Factors` of weights.h, if these weights have any."""
    if not (spec.demodulate or (are_shared and operands.styles)):
        return None
    outputs, inputs = operands.weight.shape[:2]
    return forms.wide(operands, operands.styles.shape[0] * (outputs + inputs + 1) + outputs)


def pack_weights(
    kernels: Kernels,
    spec: Spec,
    operands: Operands,
    packed: Description,
    layout: WeightLayout,
    are_shared: bool,
) -> Run:
    """(weight, styles, input_gain) -> the packed weights, and their factors or None."""
    factors = factors_of(spec, operands, are_shared)
    run = Launch(
        kernels,
        "pack_weights",
        operands.x.dtype,
        inputs=forms.modulation_inputs(operands),
        outputs={"packed": packed, "factors": factors},
        constants={
            "modulation": forms.modulation_fields(spec, operands),
            "layout": layout._asdict(),
            "are_shared": are_shared,
        },
    ).run
    return run if factors else lambda *tensors: (run(*tensors), None)


def image_pass(
    kernels: Kernels,
    mode: int,
    source: Description,
    result: Description,
    channels: int,
    epilogue: Epilogue = forms.NO_EPILOGUE,
    factors: Optional[Description] = None,
    scales_offset: int = 0,
    other: Optional[Description] = None,
    leaves_sums: bool = False,
    pitches: Tuple[int, int] = (0, 0),
    rounds_to_tf32: bool = False,
) -> Tuple[Run, Optional[Description]]:
    """A pass, and the description of its sums.

    It takes (source, factors, b, noise, noise_gain, other), and gives the result, then any sums.
    """
    images, _, height, width = source.shape
    inputs = {"source": source, "factors": factors, **epilogue.inputs(), "other": other}
    constants = {
        "epilogue": epilogue.fields(),
        "scales_offset": scales_offset,
        "images": images,
        "channels": channels,
        "pixels": height * width,
        "source_pitch": pitches[0],
        "result_pitch": pitches[1],
        "mode": mode,
        "rounds_to_tf32": rounds_to_tf32,
    }

    def launch(sums: Optional[Description]) -> Launch:
        outputs = {"result": result, "sums": sums}
        return Launch(kernels, "modulated_pass", source.dtype, inputs, outputs, constants)

    if not leaves_sums:
        return launch(None).run, None
    dtype = torch.promote_types(source.dtype, torch.float32)
    sums = source.new((images, channels, _SUMS, launch(None).ask("parts")), dtype)
    return launch(sums).run, sums


def blur_pass(
    kernels: Kernels,
    resampling: upfirdn2d.Spec,
    source: Description,
    result: Description,
    f: Optional[Description],
    factors: Optional[Description],
    epilogue: Epilogue,
) -> Optional[Run]:
    """A filter and the last pass in one, of (source, f, factors, b, noise, noise_gain), or None."""
    if (resampling.up_x, resampling.down_x) != (1, 1):
        return None
    launch = Launch(
        kernels,
        "modulated_blur_pass",
        source.dtype,
        inputs={"source.data": source, "filter.data": f, "factors": factors, **epilogue.inputs()},
        outputs={"result.data": result},
        constants={
            "source": source.as_images(),
            "result": result.as_images(),
            "filter": as_filter(f, resampling.flip),
            "epilogue": epilogue.fields(),
            "filter_gain": resampling.gain,
            "pad_x": resampling.pad_x0,
            "pad_y": resampling.pad_y0,
        },
    )
    return launch.run if launch.is_accepted() else None


def parameter_gradients(
    kernels: Kernels,
    spec: Spec,
    operands: Operands,
    wanted: Wanted,
    layout: WeightLayout,
    packed_gradient: Optional[Description],
    output_sums: Optional[Description],
    are_shared: bool,
    input_sums: Optional[Description] = None,
) -> Run:
    """The gradients of the weight, the styles, b and noise_gain; None where they are not wanted.

    It takes (weight, styles, input_gain, packed_gradient, factors, output_sums, input_sums).
    """
    chosen = wanted[1:]
    if not any(chosen):
        return lambda *_: (None,) * len(chosen)
    outputs, inputs = operands.weight.shape[:2]
    has_terms = wanted.styles and (spec.demodulate or not are_shared)
    scratch = forms.wide(
        operands, outputs * (1 + has_terms * forms.modulated_images(operands) * inputs)
    )
    run = Launch(
        kernels,
        "parameter_gradients",
        operands.x.dtype,
        inputs={
            **forms.modulation_inputs(operands),
            "packed_gradient": packed_gradient,
            "factors": factors_of(spec, operands, True) if are_shared else None,
            "output_sums": output_sums,
            "input_sums": input_sums,
        },
        outputs={
            "weight_gradient": operands.weight if wanted.weight else None,
            "styles_gradient": operands.styles if wanted.styles else None,
            "bias_gradient": operands.b if wanted.b else None,
            "noise_gain_gradient": operands.noise_gain if wanted.noise_gain else None,
            "scratch": scratch,
        },
        constants={
            "modulation": forms.modulation_fields(spec, operands),
            "layout": layout._asdict(),
            "batch": operands.x.shape[0],
            "output_parts": output_sums.shape[3] if output_sums else 0,
            "input_parts": input_sums.shape[3] if input_sums else 0,
            "are_shared": are_shared,
        },
    ).run

    def with_gaps(*tensors: Any) -> Any:
        results = iter(run(*tensors))
        return [next(results) if is_wanted else None for is_wanted in chosen]

    return with_gaps
