"""The launches over weights, and the passes over images: see csrc/modulated_conv2d/call.h."""

from typing import Dict, List, NamedTuple, Optional, Tuple

import torch

from ...native.descriptions import Description, as_filter
from ...native.devices import Kernels
from ...native.launch import Launch, Slots
from .. import upfirdn2d
from ..plans import Run as Run
from ..routing import Operand
from . import forms
from .forms import Descriptions, Epilogue, WeightLayout
from .spec import Spec

SCALE_AND_FINISH, THROUGH_ACTIVATION, SCALE_AND_DOT = range(3)
_AS_PLANAR, _ROUNDED_TO_TF32, _NARROWED = range(3)
_SUMS = 3
# The pieces of a KeepCall, in its order. The noise comes first, as it must start on a whole vector.
_KEPT = "noise", "weight", "styles", "b", "input_gain", "noise_gain", "f"

Part = Tuple[Tuple[int, ...], Tuple[int, ...], int]  # the shape, the strides and the offset


class Wanted(NamedTuple):
    """The gradients that a backward pass asks for."""

    x: bool
    weight: bool
    styles: bool
    b: bool
    noise_gain: bool


def keep_operands(
    kernels: Kernels, operands: Descriptions
) -> Tuple[Run, Description, Dict[int, Part]]:
    """A function of the operands from the weight on, which copies them into one array.

    With it come that array's description, and its parts by their positions among the operands.
    """
    pieces = dict(zip(operands._fields[1:], operands[1:]))
    counts = {name: piece.numel() if piece else 0 for name, piece in pieces.items()}
    kept = forms.wide(operands, sum(counts.values()))
    launch = Launch(
        kernels,
        "keep_operands",
        operands.x.dtype,
        inputs={f"{name}.data": piece for name, piece in pieces.items()},
        outputs={"kept": kept},
        constants={f"{name}.count": count for name, count in counts.items()},
    )
    parts, offset = {}, 0
    for name in _KEPT:
        piece = pieces[name]
        if piece:
            parts[operands._fields.index(name)] = piece.shape, piece.strides, offset
            offset += counts[name]
    return launch.run, kept, parts


def factors_of(spec: Spec, operands: Descriptions, are_shared: bool) -> Optional[Description]:
    """The `Factors` of weights.h, if these weights have any."""
    if not (spec.demodulate or (are_shared and operands.styles)):
        return None
    return forms.wide(operands, count_factors(operands, forms.modulated_images(operands)))


def count_factors(operands: Descriptions, images: int) -> int:
    outputs, inputs = operands.weight.shape[:2]
    return images * (outputs + inputs + 1) + outputs


def pack_weights(
    kernels: Kernels,
    spec: Spec,
    operands: Descriptions,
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
            "batch": forms.modulated_images(operands),
        },
    ).run
    return run if factors else lambda *tensors: (run(*tensors), None)


def fit_gradients(
    kernels: Kernels,
    spec: Spec,
    operands: Descriptions,
    packed: Description,
    layout: WeightLayout,
    needs_weights: bool,
) -> Tuple[Run, Description]:
    """(dy, x, weight, styles, input_gain, f) -> the packed weights and their `Fit`; see fit.h.

    With it comes the description of the second.
    """
    x, y = operands.x, forms.result_of(spec, operands)
    f = operands.f if spec.up != spec.down else None
    inputs = {"dy": y, "x": x if needs_weights else None, **forms.modulation_inputs(operands)}
    inputs["filter.data"] = f
    constants = {
        "modulation": forms.modulation_fields(spec, operands),
        "filter": as_filter(f, flip=False),
        "layout": layout._asdict(),
        "dy_gain": spec.activation.gain * max(spec.activation.alpha, 1),
        "filter_gain": spec.up**2,
        "is_filter_first": spec.down > 1,
        "images": x.shape[0],
        "dy_pixels": y.shape[2] * y.shape[3],
        "x_pixels": x.shape[2] * x.shape[3],
    }

    def launch(fit: Description) -> Launch:
        outputs: Slots = {"packed": packed, "fit": fit}
        return Launch(kernels, "fit_gradients", x.dtype, inputs, outputs, constants)

    fit = forms.wide(operands, launch(forms.wide(operands, 1)).ask("floats"))
    return launch(fit).run, fit


def _pixel_form(
    source: Description, result: Description, rounds_to_tf32: bool
) -> Tuple[torch.dtype, int]:
    """The dtype of a pass's planar side, and its `PixelForm`."""
    if source.dtype is not result.dtype:
        return torch.float32, _NARROWED
    return source.dtype, _ROUNDED_TO_TF32 if rounds_to_tf32 else _AS_PLANAR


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
    convolved: Optional[Description] = None,
    leaves_bare_result: bool = False,
    leaves_sums: bool = False,
    pitches: Tuple[int, int] = (0, 0),
    rounds_to_tf32: bool = False,
) -> Tuple[Run, Optional[Description]]:
    """A pass, and the description of its sums.

    It takes (source, factors, b, noise, noise_gain, other, convolved). It gives the result, and
    then the bare result or the sums if it leaves them.
    """
    images, _, height, width = source.shape
    dtype, pixel_form = _pixel_form(source, result, rounds_to_tf32)
    inputs = {"source": source, "factors": factors, **epilogue.inputs()}
    inputs.update(other=other, convolved=convolved)
    bare_result = result if leaves_bare_result else None
    constants = {
        "epilogue": epilogue.fields(),
        "scales_offset": scales_offset,
        "images": images,
        "channels": channels,
        "pixels": height * width,
        "source_pitch": pitches[0],
        "result_pitch": pitches[1],
        "mode": mode,
        "pixel_form": pixel_form,
    }

    def launch(sums: Optional[Description]) -> Launch:
        outputs = {"result": result, "bare_result": bare_result, "sums": sums}
        return Launch(kernels, "modulated_pass", dtype, inputs, outputs, constants)

    if not leaves_sums:
        return launch(None).run, None
    wide = torch.promote_types(dtype, torch.float32)
    sums = source.new((images, channels, _SUMS, launch(None).ask("parts")), wide)
    return launch(sums).run, sums


def blur_pass(
    kernels: Kernels,
    f: Optional[Description],
    resampling: Optional[upfirdn2d.Spec],
    source: Description,
    result: Description,
    factors: Optional[Description],
    scales_offset: int,
    epilogue: Epilogue = forms.NO_EPILOGUE,
    leaves_bare_result: bool = False,
    rounds_to_tf32: bool = False,
) -> Optional[Run]:
    """A filter and a change of layout in one pass, or None.

    It takes (source, f, factors, b, noise, noise_gain).
    """
    if resampling is None or (resampling.up_x, resampling.down_x) != (1, 1):
        return None
    dtype, pixel_form = _pixel_form(source, result, rounds_to_tf32)
    launch = Launch(
        kernels,
        "modulated_blur_pass",
        dtype,
        inputs={"source.data": source, "filter.data": f, "factors": factors, **epilogue.inputs()},
        outputs={"result.data": result, "bare_result": result if leaves_bare_result else None},
        constants={
            "source": source.as_images(),
            "result": result.as_images(),
            "filter": as_filter(f, resampling.flip),
            "epilogue": epilogue.fields(),
            "filter_gain": resampling.gain,
            "scales_offset": scales_offset,
            "is_to_pixels": source.stride(3) == 1,
            "pixel_form": pixel_form,
            "pad_x": resampling.pad_x0,
            "pad_y": resampling.pad_y0,
        },
    )
    return launch.run if launch.is_accepted() else None


def parameter_gradients(
    kernels: Kernels,
    spec: Spec,
    operands: Descriptions,
    wanted: Wanted,
    layout: WeightLayout,
    packed_gradient: Optional[Description],
    output_sums: Optional[Description],
    are_shared: bool,
    lacks_result: bool,
    input_sums: Optional[Description] = None,
    fit: Optional[Description] = None,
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
        torch.float16 if fit else operands.x.dtype,
        inputs={
            **forms.modulation_inputs(operands),
            "packed_gradient": packed_gradient,
            "factors": fit or (factors_of(spec, operands, True) if are_shared else None),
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
            "lacks_result": lacks_result,
            "is_fitted": fit is not None,
        },
    ).run

    def with_gaps(*tensors: Operand) -> List[Operand]:
        results = iter(run(*tensors))
        return [next(results) if is_wanted else None for is_wanted in chosen]

    return with_gaps
