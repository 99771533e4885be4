from .. import misc
from . import conv2d_gradfix, upfirdn2d
from .upfirdn2d import _sides


def _convolve(x, w, groups, flip_weight):
    return conv2d_gradfix.conv2d(x, w if flip_weight else w.flip(2, 3), groups=groups)


@misc.profiled_function
def conv2d_resample(
    x, w, f=None, up=1, down=1, padding=0, groups=1, flip_weight=True, flip_filter=False
):
    if up > 1:
        padding = _sides(padding, (len(f) + up - 1) // 2, (len(f) - up) // 2)
    if down > 1:
        padding = _sides(padding, (len(f) - down + 1) // 2, (len(f) - down) // 2)
    x = upfirdn2d.upfirdn2d(x, f if up > 1 else None, up, 1, padding, flip_filter, up * up)
    y = _convolve(x, w, groups, flip_weight)
    return upfirdn2d.upfirdn2d(y, f, 1, down, 0, flip_filter) if down > 1 else y
