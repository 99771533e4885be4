from torch.nn import functional

PLUGIN = "upfirdn2d", "upfirdn2d.cu"


def upfirdn2d(input, kernel, up=1, down=1, pad=(0, 0)):
    n, c, h, w = input.shape
    spread = input.new_zeros(n * c, 1, h * up, w * up)
    spread[:, :, ::up, ::up] = input.reshape(n * c, 1, h, w)
    spread = functional.pad(spread, list(pad) * 2 if len(pad) == 2 else pad)
    y = functional.conv2d(spread, kernel.flip(0, 1)[None, None].to(input.dtype), stride=down)
    return y.reshape(n, c, y.shape[2], y.shape[3]).to(input.dtype, copy=True)
