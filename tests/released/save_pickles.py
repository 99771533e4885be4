"""How the two .pkl files here were made: with release 0.2.0 installed, beside torch 2.13.

They name private modules of ours, and stand for the files that users have saved. So never make them
again with a later release.
"""

import pickle
import sys
from pathlib import Path

import torch

import stylegan_ops
from stylegan_ops.compat import nvlabs, rosinality

SOURCE = """
import dnnlib, torch
from torch_utils import persistence
from torch_utils.ops import bias_act

@persistence.persistent_class
class Generator(torch.nn.Module):
    def __init__(self, width):
        super().__init__()
        self.bias = torch.nn.Parameter(torch.arange(width) - 1.0)
        self.options = dnnlib.EasyDict(act="lrelu", clamp=2)

    def forward(self, x):
        return bias_act.bias_act(x, self.bias, **self.options)
"""


def every_function(x, b, f, w):
    """Each leaves a node that names the module in which it was defined."""
    return (
        stylegan_ops.bias_act(x, b, act="lrelu", alpha=0.1, gain=2, clamp=1.5),
        stylegan_ops.upfirdn2d(x, f, up=2, padding=[2, 1, 3, 0], gain=4),
        stylegan_ops.filter2d(x, f),
        stylegan_ops.upsample2d(x, f),
        stylegan_ops.downsample2d(x, f),
        stylegan_ops.filtered_lrelu(x, f, f, b, 2, 2, 3, 2, 0.1, 0.5),
        stylegan_ops.conv2d_resample(x, w, f, up=2, padding=1),
        stylegan_ops.modulated_conv2d(x, w, x[:, :, 0, 0], b, f=f, up=2, padding=1, act="lrelu"),
        nvlabs.bias_act.bias_act(x, b, clamp=0.5),
        nvlabs.conv2d_gradfix.conv2d(x, w, padding=1),
        nvlabs.conv2d_gradfix.conv_transpose2d(x, w, stride=2),
        nvlabs.grid_sample_gradfix.grid_sample(x, x[..., :2]),
        rosinality.fused_leaky_relu(x, b),
        rosinality.upfirdn2d(x, w[0, 0], pad=(1, 2)),
    )


if __name__ == "__main__":
    from stylegan_ops.dropin.networks import persistence

    folder, network = Path(sys.argv[1]), persistence._module_from(SOURCE).Generator(3)
    (folder / "network-0.2.0.pkl").write_bytes(pickle.dumps({"G_ema": network}))
    (folder / "graph-0.2.0.pkl").write_bytes(pickle.dumps(torch.fx.symbolic_trace(every_function)))
