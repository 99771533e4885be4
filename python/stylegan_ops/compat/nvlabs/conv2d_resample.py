"""A convolution between upsampling and downsampling."""

from ...ops.conv2d_resample import conv2d_resample

__all__ = ["conv2d_resample"]
