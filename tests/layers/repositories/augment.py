"""Geometric and colour augmentation with the attributes and meaning of NVlabs', by matrices."""

import math

import torch
from torch_utils.ops import grid_sample_gradfix, upfirdn2d

OPTIONS = "xflip rotate90 xint scale rotate aniso xfrac brightness contrast lumaflip hue saturation"


def shift(x, y):
    return torch.tensor([[1, 0, x], [0, 1, y], [0, 0, 1]], dtype=torch.float64)


def stretch(x, y):
    return torch.tensor([x, y, 1], dtype=torch.float64).diag()


def turn(angle):
    cos, sin = math.cos(angle), math.sin(angle)
    return torch.tensor([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]], dtype=torch.float64)


class AugmentPipe(torch.nn.Module):
    def __init__(self, options=OPTIONS):
        super().__init__()
        vars(self).update({name: 0.9 * (name in options.split()) for name in OPTIONS.split()})
        self.imgfilter = self.noise = self.cutout = 0
        self.xint_max, self.rotate_max, self.hue_max = 0.3, 0.8, 0.7
        self.scale_std, self.aniso_std, self.xfrac_std = 0.2, 0.3, 0.1
        self.brightness_std, self.contrast_std, self.saturation_std = 0.25, 0.5, 0.9
        self.register_buffer("p", torch.tensor(0.7))
        self.register_buffer("Hz_geom", upfirdn2d.setup_filter([0, -1, 2, 8, 7, 3, -1, 0]))

    def forward(self, images, debug_percentile=None):
        n, channels, h, w = images.shape

        def chosen(option, draw, count=1):
            chance = getattr(self, option) * self.p.item()
            if chance:
                values = draw(n, count, device=self.p.device).tolist()
                chance = 1 - (1 - chance) ** 0.5 if option == "rotate" else chance
                for i, luck in enumerate(torch.rand(n, device=self.p.device).tolist()):
                    if luck < chance:
                        yield (i, *values[i])

        forwards = stretch(1, 1).repeat(n, 1, 1)
        rotation = "rotate", torch.rand, 1, lambda u: turn((1 - 2 * u) * math.pi * self.rotate_max)
        for option, draw, count, matrix in [
            ("xflip", torch.rand, 1, lambda u: stretch((-1) ** int(2 * u), 1)),
            ("rotate90", torch.rand, 1, lambda u: turn(-int(4 * u) * math.pi / 2)),
            ("xint", torch.rand, 2, lambda *u: shift(*map(self.jump, u, (w, h)))),
            ("scale", torch.randn, 1, lambda z: stretch(*[2 ** (z * self.scale_std)] * 2)),
            rotation,
            ("aniso", torch.randn, 1, lambda z: stretch(*[2 ** (s * z * 0.3) for s in (1, -1)])),
            rotation,
            ("xfrac", torch.randn, 2, lambda x, y: shift(x * w / 10, y * h / 10)),
        ]:
            for i, *values in chosen(option, draw, count):
                forwards[i] = matrix(*values) @ forwards[i]
        images = self.move(images, forwards.inverse())

        images = list(images)
        for i, z in chosen("brightness", torch.randn):
            images[i] = images[i] + z * self.brightness_std
        for i, z in chosen("contrast", torch.randn):
            images[i] = images[i] * 2 ** (z * self.contrast_std)
        for i, u in chosen("lumaflip", torch.rand):
            images[i] = images[i] - 2 * int(2 * u) * images[i].mean(0)
        for i, u in chosen("hue", torch.rand) if channels > 1 else ():
            angle, grey = (2 * u - 1) * math.pi * self.hue_max, images[i].mean(0)
            across = (images[i].roll(1, 0) - images[i].roll(-1, 0)) / 3**0.5
            images[i] = grey + (images[i] - grey) * math.cos(angle) + across * math.sin(angle)
        for i, z in chosen("saturation", torch.randn) if channels > 1 else ():
            grey = images[i].mean(0)
            images[i] = grey + (images[i] - grey) * 2 ** (z * self.saturation_std)
        return torch.stack(images)

    def jump(self, u, size):
        return round((2 * u - 1) * self.xint_max * size)

    def move(self, images, backwards):
        n, channels, h, w = images.shape
        half = torch.tensor([w - 1, h - 1, 2]).double() / 2
        corners = torch.tensor([[1, 1, 1], [1, -1, 1], [-1, 1, 1], [-1, -1, 1]]).double() * half
        reach = (corners @ backwards.transpose(1, 2)).flatten(0, 1)
        (left, top, _), (right, bottom, _) = (
            torch.min(side.max(0)[0] - half + 4, 2 * half).clamp(0).add(-1e-9).ceil().int().tolist()
            for side in (-reach, reach)
        )
        padded = torch.nn.functional.pad(images, [left, right, top, bottom], "reflect")
        large = upfirdn2d.upsample2d(padded, self.Hz_geom)
        inward = stretch(4 / large.shape[3], 4 / large.shape[2])
        inward = inward @ shift((left - right) / 2 - 0.25, (top - bottom) / 2 - 0.25)
        theta = inward @ backwards @ shift(0.25, 0.25) @ stretch(w / 2 + 2, h / 2 + 2)
        shape = [n, channels, 2 * h + 8, 2 * w + 8]
        grid = torch.nn.functional.affine_grid(theta[:, :2].to(images), shape, False)
        moved = grid_sample_gradfix.grid_sample(large, grid)
        return upfirdn2d.downsample2d(moved, self.Hz_geom, padding=-4, flip_filter=True)
