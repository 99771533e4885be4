"""Tensors past 2^31 elements, where a 32-bit index wraps."""

import pytest
import torch
from harness.calls import KERNELS, Layer, close, gradients, noise


@pytest.mark.gpu
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_the_last_sample_of_a_huge_result(layout):
    if torch.cuda.get_device_properties(0).total_memory < 64 << 30:
        pytest.skip("needs a GPU with 64 GiB")
    for op, side in [("upsample2d", 512), ("bias_act", 1024), ("filtered_lrelu", 1024)]:
        layer = Layer(op).cuda()
        if op != "upsample2d":
            layer.b = torch.nn.Parameter(layer.b[:1].repeat(64))
        x = torch.empty(
            33, 64, side, side, device="cuda", dtype=torch.float16, memory_format=layout
        )
        y = layer(x.normal_().requires_grad_())
        assert y.numel() > 2**31
        (dx,) = torch.autograd.grad(y, x, y.detach())
        last = x[-1:, -1:].detach().requires_grad_()
        want = layer.exact(last, **({} if op == "upsample2d" else {"b": layer.b[:1]}))
        (want_dx,) = torch.autograd.grad(want, last, y[-1:, -1:].detach().cpu().double())
        close(y[-1:, -1:], want, 4e-3)
        # A norm, as rounding moves a few of a million hidden samples across a kink.
        assert (dx[-1:, -1:] - want_dx).float().norm() < 3e-2 * want_dx.float().norm()
        del x, y, dx, last, want
        torch.cuda.empty_cache()


@pytest.mark.parametrize("op", KERNELS)
def test_strides_past_32_bits(op, device):
    """Only the touched pages of the storage ever get memory on the CPU."""
    stride = 2**31 + 64
    x = torch.empty(stride + 189, device=device, dtype=torch.float16)
    x = x.as_strided([2, 3, 7, 9], [stride, 63, 9, 1]).copy_(noise(2, 3, 7, 9))
    layer = Layer(op).to(device)
    close(gradients(layer, x), gradients(layer, x.contiguous()), 2e-3)
