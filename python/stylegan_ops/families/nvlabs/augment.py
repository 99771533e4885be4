"""NVlabs' `AugmentPipe`, for its geometric and colour augmentations.

The original builds a few 3x3 matrices with hundreds of launches, and then waits for the GPU to
learn how much to pad. This draws the same random numbers in the same order, and does the
matrices' arithmetic on the host, while the GPU is still making the images.
"""

import math
from types import ModuleType
from typing import Dict, List, NamedTuple, Optional, Sequence, Tuple

import torch
from torch import Tensor

from ...ops import torch_internals as internals
from ...ops.routing import is_plain
from ..common.family import Function
from . import transfers

Draws = Dict[str, Sequence[float]]  # The random values of the augmentations that one image gets.


class _Pipe(torch.nn.Module):
    """What we read of the repository's class, besides the probability of each augmentation."""

    p: Tensor
    Hz_geom: Tensor
    imgfilter: float
    noise: float
    cutout: float
    xint_max: float
    rotate_max: float
    hue_max: float
    scale_std: float
    aniso_std: float
    xfrac_std: float
    brightness_std: float
    contrast_std: float
    saturation_std: float


class _Step(NamedTuple):
    name: str
    option: str  # The pipe's attribute that multiplies its probability.
    draw: Function
    values: int = 1  # How many it draws for each image.


_GEOMETRY = (
    _Step("xflip", "xflip", torch.rand),
    _Step("rotate90", "rotate90", torch.rand),
    _Step("xint", "xint", torch.rand, 2),
    _Step("scale", "scale", torch.randn),
    _Step("rotate before", "rotate", torch.rand),
    _Step("aniso", "aniso", torch.randn),
    _Step("rotate after", "rotate", torch.rand),
    _Step("xfrac", "xfrac", torch.randn, 2),
)
_LUMA = (
    _Step("brightness", "brightness", torch.randn),
    _Step("contrast", "contrast", torch.randn),
    _Step("lumaflip", "lumaflip", torch.rand),
)
_CHROMA = (_Step("hue", "hue", torch.rand), _Step("saturation", "saturation", torch.randn))


class _Affine(NamedTuple):
    """A 2x2 matrix and a shift, row by row."""

    xx: float = 1
    xy: float = 0
    x: float = 0
    yx: float = 0
    yy: float = 1
    y: float = 0

    def at(self, x: float, y: float) -> Tuple[float, float]:
        return self.xx * x + self.xy * y + self.x, self.yx * x + self.yy * y + self.y

    def after_shift(self, x: float, y: float) -> "_Affine":
        new_x, new_y = self.at(x, y)
        return _Affine(self.xx, self.xy, new_x, self.yx, self.yy, new_y)

    def after_scale(self, x: float, y: float) -> "_Affine":
        return _Affine(self.xx * x, self.xy * y, self.x, self.yx * x, self.yy * y, self.y)

    def after_turn(self, angle: float) -> "_Affine":
        cos, sin = math.cos(angle), math.sin(angle)
        xx, xy, x, yx, yy, y = self
        return _Affine(
            xx * cos + xy * sin, xy * cos - xx * sin, x, yx * cos + yy * sin, yy * cos - yx * sin, y
        )


def _draw(steps: Sequence[_Step], batch: int, device: torch.device) -> List[float]:
    """Each step draws its values for the whole batch, and then whether it applies to each image."""
    with transfers.ahead_of_the_queue(device):
        drawn = []
        for step in steps:
            drawn.append(step.draw(batch * step.values, device=device))
            drawn.append(torch.rand(batch, device=device))
        return torch.cat(drawn).tolist()


def _choose(
    pipe: _Pipe, steps: Sequence[_Step], numbers: List[float], batch: int, p: float
) -> List[Draws]:
    results: List[Draws] = [{} for _ in range(batch)]
    start = 0
    for name, option, _, count in steps:
        chance = getattr(pipe, option) * p
        if option == "rotate":  # So that at least one of the two turns has this chance.
            chance = 1 - math.sqrt(min(max(1 - chance, 0), 1))
        for i, result in enumerate(results):
            if numbers[start + batch * count + i] < chance:
                result[name] = numbers[start + count * i : start + count * (i + 1)]
        start += batch * (count + 1)
    return results


def _motion(pipe: _Pipe, draws: Draws, width: int, height: int) -> _Affine:
    """Takes a place in the result to its place in the image, in pixels from the middle."""
    motion = _Affine()
    for name, values in draws.items():
        value = values[0]
        if name == "xflip":
            motion = motion.after_scale(-1 if value >= 0.5 else 1, 1)
        elif name == "rotate90":
            motion = motion.after_turn(int(value * 4) * math.pi / 2)
        elif name == "xint":
            x, y = ((1 - 2 * each) * pipe.xint_max for each in values)
            motion = motion.after_shift(round(x * width), round(y * height))
        elif name == "scale":
            motion = motion.after_scale(*[2 ** (-value * pipe.scale_std)] * 2)
        elif name in ("rotate before", "rotate after"):
            motion = motion.after_turn((2 * value - 1) * math.pi * pipe.rotate_max)
        elif name == "aniso":
            stretch = 2 ** (value * pipe.aniso_std)
            motion = motion.after_scale(1 / stretch, stretch)
        elif name == "xfrac":
            x, y = (-each * pipe.xfrac_std for each in values)
            motion = motion.after_shift(x * width, y * height)
    return motion


def _colours(pipe: _Pipe, draws: Draws, channels: int) -> List[float]:
    """An offset for all channels, and then the matrix that mixes them.

    Each of these augmentations scales the grey axis, or scales and turns the plane across it.
    """

    def normal(name: str, deviation: float) -> float:
        return draws[name][0] * deviation if name in draws else 0

    contrast = 2 ** normal("contrast", pipe.contrast_std)
    luma = -contrast if draws.get("lumaflip", [0])[0] >= 0.5 else contrast
    offset = luma * normal("brightness", pipe.brightness_std)
    if channels == 1:
        return [offset, luma]
    chroma = contrast * 2 ** normal("saturation", pipe.saturation_std)
    angle = (2 * draws.get("hue", [0.5])[0] - 1) * math.pi * pipe.hue_max
    along, across = chroma * math.cos(angle), chroma * math.sin(angle) / math.sqrt(3)
    grey = (luma - along) / 3
    same, ahead, behind = grey + along, grey - across, grey + across
    return [offset, same, ahead, behind, behind, same, ahead, ahead, behind, same]


def _margins(motions: Sequence[_Affine], width: int, height: int, border: int) -> List[int]:
    """Left, right, top and bottom: the padding that covers what any image samples."""
    half_x, half_y = (width - 1) / 2, (height - 1) / 2
    corners = [
        motion.at(x, y) for motion in motions for x in (-half_x, half_x) for y in (-half_y, half_y)
    ]
    margins = []
    for places, half, size in zip(zip(*corners), (half_x, half_y), (width, height)):
        for reach in -min(places), max(places):
            margins.append(math.ceil(min(max(reach - half + border, 0), size - 1)))
    return margins


def _sampling(motion: _Affine, margins: Sequence[int], width: int, height: int) -> List[float]:
    """The motion between the padded image and the result, both at twice their size.

    It takes pixels from the middle to `grid_sample`'s range, and is listed column by column.
    """
    left, right, top, bottom = margins
    x, y = motion.at(0.25, 0.25)  # Upsampling moves the middle by half a new pixel.
    x, y = 2 * x + left - right - 0.5, 2 * y + top - bottom - 0.5
    per_x, per_y = 1 / (width + left + right), 1 / (height + top + bottom)
    pairs = (motion.xx, motion.yx), (motion.xy, motion.yy), (x, y)
    return [value for pair in pairs for value in (pair[0] * per_x, pair[1] * per_y)]


def _grid(sampling: Tensor, width: int, height: int) -> Tensor:
    columns, rows = (
        torch.arange((1 - size) / 2, size / 2, dtype=sampling.dtype, device=sampling.device)
        for size in (width, height)
    )
    by_column, by_row, middle = sampling[:, None, None].chunk(3, 3)
    return torch.addcmul(
        torch.addcmul(middle, rows[:, None, None], by_row), columns[:, None], by_column
    )


def _transform(
    module: ModuleType, pipe: _Pipe, images: Tensor, draws: List[Draws], has_colours: bool
) -> Tensor:
    batch, channels, height, width = images.shape
    f = pipe.Hz_geom
    border = len(f) // 4 * 2
    motions = [_motion(pipe, each, width, height) for each in draws]
    margins = _margins(motions, width, height, border)
    rows = [
        _sampling(motion, margins, width, height) + _colours(pipe, each, channels)
        for motion, each in zip(motions, draws)
    ]
    sampling, offsets, mixtures = torch.split(
        transfers.upload(rows, images), [6, 1, channels**2], 1
    )

    padded = torch.nn.functional.pad(images, margins, mode="reflect")
    large = module.upfirdn2d.upsample2d(x=padded, f=f, up=2)
    grid = _grid(sampling, 2 * (width + border), 2 * (height + border))
    moved = module.grid_sample_gradfix.grid_sample(large, grid)
    downsample2d: Function = module.upfirdn2d.downsample2d
    images = downsample2d(x=moved, f=f, down=2, padding=-border, flip_filter=True)
    if not has_colours:
        return images
    mixtures = mixtures.reshape(batch, channels, channels)
    return torch.baddbmm(offsets[:, None], mixtures, images.flatten(2)).view(images.shape)


class _Last:
    p = 0.0


def _augment(module: ModuleType, pipe: _Pipe, images: Tensor, steps: Sequence[_Step]) -> Tensor:
    """The pipe's `p` lies on the GPU, and seldom changes. So the work is queued for its last value,
    and again if that turns out to be wrong."""
    p, batch = transfers.Arriving(pipe.p), len(images)
    numbers = _draw(steps, batch, images.device)

    def transform(p: float) -> Tensor:
        draws = _choose(pipe, steps, numbers, batch, p)
        return _transform(module, pipe, images, draws, steps[-1] not in _GEOMETRY)

    guess = p.wait() if p.is_here() else _Last.p
    result = transform(guess)
    _Last.p = true = p.wait()
    return result if true == guess else transform(true)


def augment_pipe(module: ModuleType, original: Function) -> Function:
    def forward(self: _Pipe, images: Tensor, debug_percentile: Optional[float]) -> Tensor:
        if not (
            debug_percentile is None
            and is_plain((images, self.p))
            and images.dim() == 4
            and images.shape[1] in (1, 3)
            and images.is_contiguous()
            and images.numel() > 0
            and images.dtype == self.p.dtype == torch.get_default_dtype() == torch.float32
            and (self.p.dim(), self.p.device) == (0, images.device)
            and not (self.imgfilter > 0 or self.noise > 0 or self.cutout > 0)
            and not internals.is_autocast_on(images)
            and not any(isinstance(each, Tensor) for each in vars(self).values())
            and not self._parameters  # Ours passes no gradient to a strength that is learnt.
        ):
            return original(self, images, debug_percentile)
        possible = _GEOMETRY + _LUMA + (_CHROMA if images.shape[1] == 3 else ())
        steps = [step for step in possible if getattr(self, step.option) > 0]
        if not steps or steps[0] not in _GEOMETRY:  # Then the original does not wait for the GPU.
            return original(self, images, debug_percentile)
        return _augment(module, self, images, steps)

    return forward
