"""Only its signatures and its way of loading matter: the functions work once they are rebound."""

import os

from .. import custom_ops


def _init():
    source = os.path.join(os.path.dirname(__file__), "upfirdn2d.cu")
    return custom_ops.get_plugin("upfirdn2d_plugin", [source])


def upfirdn2d(x, f, up=1, down=1, padding=0, flip_filter=False, gain=1, impl="cuda"):
    raise NotImplementedError


def filter2d(x, f, padding=0, flip_filter=False, gain=1, impl="cuda"):
    raise NotImplementedError


def upsample2d(x, f, up=2, padding=0, flip_filter=False, gain=1, impl="cuda"):
    raise NotImplementedError


def downsample2d(x, f, down=2, padding=0, flip_filter=False, gain=1, impl="cuda"):
    raise NotImplementedError
