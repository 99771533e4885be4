import torch
from torch.nn import functional

from . import conv2d_gradfix

PLUGIN = "upfirdn2d_plugin", "upfirdn2d.cu"


def setup_filter(taps):
    f = torch.tensor(taps, dtype=torch.float32) / sum(taps)
    return f if len(taps) >= 8 else f[:, None] * f


def _sides(padding, before=0, after=0):
    x0, x1, y0, y1 = [padding] * 4 if isinstance(padding, int) else padding
    return [x0 + before, x1 + after, y0 + before, y1 + after]


def upfirdn2d(x, f, up=1, down=1, padding=0, flip_filter=False, gain=1, impl="cuda"):
    f = torch.ones(1, 1, device=x.device) if f is None else f if f.dim() == 2 else f[:, None] * f
    n, c, h, w = x.shape
    spread = functional.pad(x.reshape(n * c, h, 1, w, 1), [0, up - 1, 0, 0, 0, up - 1])
    spread = functional.pad(spread.reshape(n * c, 1, h * up, w * up), _sides(padding))
    taps = (f if flip_filter else f.flip(0, 1)) * gain
    y = conv2d_gradfix.conv2d(spread, taps[None, None].to(x.dtype), stride=down)
    return y.reshape(n, c, y.shape[2], y.shape[3]).clone()


def upsample2d(x, f, up=2, padding=0, flip_filter=False, gain=1, impl="cuda"):
    sides = _sides(padding, (len(f) + up - 1) // 2, (len(f) - up) // 2)
    return upfirdn2d(x, f, up, 1, sides, flip_filter, gain * up * up)


def downsample2d(x, f, down=2, padding=0, flip_filter=False, gain=1, impl="cuda"):
    sides = _sides(padding, (len(f) - down + 1) // 2, (len(f) - down) // 2)
    return upfirdn2d(x, f, 1, down, sides, flip_filter, gain)
