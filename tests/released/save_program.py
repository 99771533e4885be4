"""How program-0.1.0.pt2 was made: with release 0.1.0 installed, beside torch 2.13.

The file stands for those that users have saved, so never make it again with a later release.
"""

import math
import sys

import torch

import stylegan_ops


class Program(torch.nn.Module):
    """Calls all six registered operators. The last three are what a traced backward pass holds."""

    def forward(self, x, b, f, dy):
        registered = torch.ops.stylegan_ops
        activated = stylegan_ops.bias_act(x, b, act="lrelu", alpha=0.1, gain=2, clamp=1.5)
        upsampled = stylegan_ops.upfirdn2d(x, f, up=2, padding=[6, 5, 7, 4], gain=4)
        filtered = stylegan_ops.filtered_lrelu(x, f, f, b, 2, 2, [10, 11, 9, 12], 2, 0.1, 0.5)
        gradient = registered.bias_act_gradient(dy, activated, None, 1, 3, 0.1, 2.0, 1.5, False)
        again, signs = registered.filtered_lrelu_record(
            x, f, f, b, 2, 2, 10, 11, 9, 12, False, 2.0, 0.1, 0.5, 0, 0
        )
        filtered_gradient = registered.filtered_lrelu_replay(
            dy, f, f, signs, 2, 2, 12, 9, 13, 8, True, 2.0, 0.1, math.inf, -1, -2
        )
        return activated, upsampled, filtered, gradient, again, filtered_gradient


if __name__ == "__main__":
    example = torch.ones(2, 3, 7, 9), torch.ones(3), torch.ones(12), torch.ones(2, 3, 7, 9)
    batch = {0: torch.export.Dim("batch")}
    with torch.no_grad():
        program = torch.export.export(Program(), example, dynamic_shapes=(batch, None, None, batch))
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # holds this machine's paths
    program.example_inputs = None
    with open(sys.argv[1], "wb") as file:
        torch.export.save(program, file)
