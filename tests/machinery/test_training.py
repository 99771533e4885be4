"""Mixed precision and determinism."""

import pytest
import torch
from harness.calls import KERNELS, Layer, close, gradients, layer_and_input, noise, r1_gradients

from stylegan_ops.ops.bias_act import derivatives


@pytest.mark.parametrize("impl", ["cuda", "ref"])
@pytest.mark.parametrize("op", KERNELS)
def test_autocast_changes_neither_dtype_nor_precision(op, impl, device):
    layer, x = layer_and_input(op, device)
    with torch.autocast(device):
        y = layer(x.requires_grad_(), impl=impl)
    assert y.dtype == torch.float32
    close([y, *torch.autograd.grad(y.pow(2).sum(), x)], gradients(layer.exact, x))


def test_autocast_with_a_scaler_through_a_double_backward(network, device):
    def step(is_mixed):
        scaler = torch.amp.GradScaler(device, init_scale=16, enabled=is_mixed)
        optimizer = torch.optim.SGD(network.parameters(), lr=0)
        optimizer.zero_grad()
        x = noise(4, 3, 16, 16, device=device).requires_grad_()
        with torch.autocast(device, torch.float16, enabled=is_mixed):
            y = network(x)
        assert y.dtype == (torch.float16 if is_mixed else torch.float32)
        score = y.float().pow(2).sum() / 16
        (slope,) = torch.autograd.grad(scaler.scale(score), x, create_graph=True)
        scaler.scale(score + (slope / scaler.get_scale()).pow(2).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
        assert scaler.get_scale() == (16 if is_mixed else 1), "the scaler met an overflow"
        return torch.cat([parameter.grad.flatten() for parameter in network.parameters()])

    close(step(True), step(False), 3e-2)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize("op", KERNELS)
def test_deterministic_mode_repeats_bit_for_bit(op, layout, dtype, device, monkeypatch):
    """On several threads, and with the bias gradient summed in the kernel where one can."""
    monkeypatch.setattr(derivatives, "FUSED_SUM_ELEMENTS", 1)
    layer = Layer(op).to(device)
    x = noise(6, 3, 256, 256, device=device, dtype=dtype).contiguous(memory_format=layout) / 64
    threads = torch.get_num_threads()
    torch.use_deterministic_algorithms(True)
    torch.set_num_threads(3)
    try:
        first, again = (
            gradients(layer, x, *layer.parameters()) + r1_gradients(layer, x) for _ in range(2)
        )
    finally:
        torch.use_deterministic_algorithms(False)
        torch.set_num_threads(threads)
    assert all(map(torch.equal, first, again))
