"""Only its signature and its way of loading matter: the function works once it is rebound."""

import os

from .. import custom_ops


def _init():
    folder = os.path.dirname(__file__)
    return custom_ops.get_plugin_v3("filtered_lrelu_plugin", ["filtered_lrelu.cu"], None, folder)


# fmt: off
def filtered_lrelu(x, fu=None, fd=None, b=None, up=1, down=1, padding=0, gain=2**0.5, slope=0.2,
                   clamp=None, flip_filter=False, impl="cuda"):
    raise NotImplementedError
# fmt: on
