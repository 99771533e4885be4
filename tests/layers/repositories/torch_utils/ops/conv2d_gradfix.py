from torch.nn import functional

enabled = False


def _should_use_custom_op():
    return enabled and False


def conv2d(input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    assert not _should_use_custom_op()
    return functional.conv2d(input, weight, bias, stride, padding, dilation, groups)


def conv_transpose2d(
    input, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1
):
    options = stride, padding, output_padding, groups, dilation
    return functional.conv_transpose2d(input, weight, bias, *options)
