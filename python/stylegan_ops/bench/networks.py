"""Every distinct call of StyleGAN2 and StyleGAN3 at 1024 pixels, from their published geometry."""

import math
from typing import Iterator, List, Tuple

from .cases import BOTH, FORWARD, Call, Case, bias_act, filtered_lrelu, up2, upfirdn2d

RESOLUTION = 1024
CLAMP = 256

Calls = Iterator[Tuple[Call, bool]]  # with whether the layer runs in float16


def stylegan2(batch: int) -> Calls:
    """The generator and the residual discriminator."""

    def features(side: int) -> Tuple[int, int, int, int]:
        return batch, min(32768 // side, 512), side, side

    yield bias_act("dense", (batch, 512), act="lrelu"), False
    for side in (2**power for power in range(2, 11)):
        is_half = side * 16 > RESOLUTION
        shape = features(side)
        yield bias_act("lrelu", shape, act="lrelu", clamp=CLAMP), is_half
        yield bias_act("torgb", (batch, 3, side, side), clamp=CLAMP), is_half
        if side == 4:
            continue
        yield upfirdn2d("g-blur", (*shape[:2], side + 1, side + 1), padding=1, gain=4), is_half
        yield up2((batch, 3, side // 2, side // 2)), False
        yield upfirdn2d("d-blur", shape, padding=2), is_half
        yield upfirdn2d("d-down2", shape, down=2, padding=1), is_half
        halved, share = features(side // 2), math.sqrt(0.5)
        yield bias_act("d-lrelu", halved, act="lrelu", gain=1, clamp=CLAMP * share), is_half
        yield bias_act("d-skip", halved, has_bias=False, gain=share), is_half


def stylegan3(batch: int, is_rotational: bool) -> Calls:
    """Fourteen layers whose band limits rise geometrically, the last two critically sampled."""
    layers, scale, kernel = 14, 2 if is_rotational else 1, 1 if is_rotational else 3
    nyquist = RESOLUTION / 2
    rate, side = 16, 36
    for layer in range(layers):
        progress = min(layer / (layers - 2), 1)
        cutoff = 2 * (nyquist / 2) ** progress
        stopband = 2**2.1 * (nyquist * 2**0.3 / 2**2.1) ** progress
        out_rate = 2 ** math.ceil(math.log2(min(2 * stopband, RESOLUTION)))
        out_side = RESOLUTION if layer == layers - 1 else out_rate + 20
        channels = round(min(16384 * scale / cutoff, 512 * scale))
        up, convolved = 2 * out_rate // rate, side + kernel - 1
        padding = 2 * out_side - 1 - convolved * up + 6 * up + 10
        before = (padding + up) // 2
        is_radial = is_rotational and layer < layers - 2
        shape = batch, channels, convolved, convolved
        yield (
            filtered_lrelu(shape, up, is_radial, before, padding - before),
            out_rate * 16 > RESOLUTION,
        )
        rate, side = out_rate, out_side
    options = {"gain": 1, "slope": 1, "clamp": CLAMP}
    yield Call("filtered_lrelu", "torgb", (batch, 3, side, side), {"b": (3,)}, options), True


def cases() -> Iterator[Case]:
    for batch in 1, 8:
        seen: List[Tuple[Call, bool]] = []
        for suite, calls in (
            ("stylegan2", stylegan2(batch)),
            ("stylegan3-t", stylegan3(batch, False)),
            ("stylegan3-r", stylegan3(batch, True)),
        ):
            for call, is_half in calls:
                if (call, is_half) not in seen:
                    seen.append((call, is_half))
                    for mode in FORWARD, BOTH:
                        yield Case(suite, call, "float16" if is_half else "float32", "nchw", mode)
