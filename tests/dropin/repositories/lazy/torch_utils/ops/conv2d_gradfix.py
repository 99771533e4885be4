"""Convolutions that need an operator which torch 1.11 removed."""

import torch
from torch.nn import functional

enabled = False
calls = []


def _should_use_custom_op(input):
    return enabled


def conv2d(input, weight, **options):
    calls.append("conv2d")
    if _should_use_custom_op(input):
        assert hasattr(torch.ops.aten, "cudnn_convolution_backward_weight"), "no such operator"
    return functional.conv2d(input, weight, **options)


def conv_transpose2d(input, weight, **options):
    calls.append("conv_transpose2d")
    return functional.conv_transpose2d(input, weight, **options)
