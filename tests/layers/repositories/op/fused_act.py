from torch.nn import functional

PLUGIN = "fused", "fused.cu"


def fused_leaky_relu(input, bias=None, negative_slope=0.2, scale=2**0.5):
    """As in the real one, only the GPU's path heeds the slope."""
    x = input if bias is None else input + bias.view([-1] + [1] * (input.dim() - 2))
    return functional.leaky_relu(x, negative_slope if x.is_cuda else 0.2).contiguous() * scale
