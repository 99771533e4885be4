"""Only its signature matters: the function works once it is rebound."""

from . import conv2d_gradfix, upfirdn2d


def conv2d_resample(
    x, w, f=None, up=1, down=1, padding=0, groups=1, flip_weight=True, flip_filter=False
):
    raise NotImplementedError(conv2d_gradfix, upfirdn2d)
