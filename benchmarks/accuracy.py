"""Prints the error of 16-bit filtered_lrelu on a GPU, beside plain PyTorch's and any peer's.

python benchmarks/accuracy.py [PEER_MODULE]
"""

import itertools
import math
import sys
from typing import Callable, Dict, List

import torch
from torch import Tensor

from stylegan_ops.bench import contenders

SHAPE = (8, 64, 86, 86)
# The sizes of the activations and of the incoming gradients.
SCALES = {"ordinary": (1, 1), "tiny": (1e-4, 1e-6), "clamped": (300, 1e3), "huge": (1.2e4, 1e4)}


def kaiser(taps: int, cutoff: float, is_radial: bool = False) -> Tensor:
    """A low-pass filter of StyleGAN3's kind. The cutoff is in cycles a sample."""
    axis = torch.arange(taps, dtype=torch.float64) - (taps - 1) / 2
    window = torch.kaiser_window(taps, periodic=False, beta=4.5, dtype=torch.float64)
    if is_radial:
        radius = torch.hypot(axis[:, None], axis)
        f = torch.special.bessel_j1(2 * math.pi * cutoff * radius) / radius
        f = f * window[:, None] * window
    else:
        f = torch.sinc(2 * cutoff * axis) * window
    return (f / f.sum()).float().cuda()


def noise(shape: torch.Size, scale: float, dtype: torch.dtype, seed: int) -> Tensor:
    generator = torch.Generator("cuda").manual_seed(seed)
    return (torch.randn(shape, device="cuda", generator=generator).clamp(-4, 4) * scale).to(dtype)


def errors(
    functions: List[Callable[..., Tensor]], dtype: torch.dtype, up: int, is_radial: bool, scale: str
) -> List[List[float]]:
    """Each function's relative L2 errors of the value and x's gradient, against float64."""
    x_scale, dy_scale = SCALES[scale]
    x = noise(torch.Size(SHAPE), x_scale, dtype, 0)
    b = noise(x.shape[1:2], x_scale / 2, dtype, 1)
    filters = kaiser(6 * up, 0.35 / up), kaiser(12, 0.175, is_radial)
    padding = [9, 8, 9, 8] if up == 2 else [-6, -9, -6, -9]

    def run(function: Callable[..., Tensor], kind: torch.dtype) -> List[Tensor]:
        leaf = x.to(kind).detach().requires_grad_()
        y = function(leaf, *filters, b.to(kind), up=up, down=2, padding=padding, clamp=256)
        dy = noise(y.shape, dy_scale, dtype, 2).to(kind)
        return [y.detach().double(), torch.autograd.grad(y, leaf, dy)[0].double()]

    exact = run(contenders.plain("filtered_lrelu"), torch.float64)
    return [
        [float((got - want).norm() / want.norm()) for got, want in zip(run(f, dtype), exact)]
        for f in functions
    ]


def main() -> None:
    rivals: Dict[str, contenders.Contender] = {"ours": contenders.ours, "plain": contenders.plain}
    rivals.update((name, contenders.peer(name)) for name in sys.argv[1:])
    for dtype, scale in itertools.product([torch.float16, torch.bfloat16], SCALES):
        names = list(rivals) if dtype == torch.float16 else ["ours", "plain"]
        functions = [rivals[name]("filtered_lrelu") for name in names]
        shapes = itertools.product([2, 4], [False, True])
        table = torch.tensor([errors(functions, dtype, *shape, scale) for shape in shapes])
        for index, part in enumerate(["value", "gradient"]):
            worst = table[..., index].max(0).values
            ratio = (table[:, 0, index] / table[:, 1, index]).max()
            cells = ", ".join(f"{name} {value:.1e}" for name, value in zip(names, worst))
            print(f"{dtype} {scale} {part}: {cells}; ours / plain at most {ratio:.2f}")


if __name__ == "__main__":
    main()
