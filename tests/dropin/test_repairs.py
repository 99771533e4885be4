"""Code that no table knows is passed over only if it fails, and agrees with ours where it works."""

import importlib
import warnings

import pytest
import torch
from dropin_kit import enter, isolated, write


def sampling_operands(device):
    torch.manual_seed(0)
    image = torch.randn(1, 2, 3, 3).double().to(device).requires_grad_()
    return image, (torch.rand(1, 2, 2, 2).double() * 2.4 - 1.2).to(device)


@pytest.mark.parametrize("name", ["non_leaking", "torch_utils.ops.grid_sample_gradfix"])
@isolated
def test_grid_sample_gets_its_second_derivative(eager, lazy, device, name):
    enter(eager)
    enter(lazy)
    module = importlib.import_module(name)
    module.enabled = True
    image, grid = sampling_operands(device)

    def penalty(sample):
        (first,) = torch.autograd.grad(sample(image).pow(3).sum(), image, create_graph=True)
        return torch.autograd.grad(first.pow(2).sum(), image)[0]

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        actual = penalty(lambda image: module.grid_sample(image, grid))
    assert not [warning for warning in caught if "second derivative" in str(warning.message)]
    pixels = torch.eye(9).to(image).reshape(1, 9, 3, 3)
    matrix = torch.nn.functional.grid_sample(pixels, grid, align_corners=False).reshape(9, 4)
    assert torch.allclose(actual, penalty(lambda image: image.flatten(2) @ matrix))


@pytest.mark.parametrize("switch", ["_should_use_custom_op", "renamed"])
@isolated
def test_convolutions_avoid_the_removed_operator(lazy, switch):
    path = lazy / "torch_utils/ops/conv2d_gradfix.py"
    path.write_text(path.read_text().replace("_should_use_custom_op", switch))
    enter(lazy)
    from torch_utils.ops import conv2d_gradfix

    conv2d_gradfix.enabled = True
    x, w = torch.randn(1, 2, 5, 5), torch.randn(3, 2, 3, 3)
    assert torch.equal(conv2d_gradfix.conv2d(x, w, stride=2), torch.conv2d(x, w, stride=2))


SAMPLER = """
import torch

enabled = True

class Sample(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, grid):
        ctx.save_for_backward(x, grid)
        return torch.nn.functional.grid_sample(x, grid, align_corners=False) * {factor}

    @staticmethod
    def backward(ctx, dy):
        both = {operator}(dy, *ctx.saved_tensors, 0, 0, False, *MASK)
        return tuple(each.clamp(-{limit}, {limit}) for each in both)

MASK = [[True, True]] if tuple(map(int, torch.__version__.split(".")[:2])) >= (1, 11) else []

def grid_sample(input, grid):
    return Sample.apply(input, grid)
"""
WORKING = "torch.ops.aten.grid_sampler_2d_backward"
BROKEN = "torch._C._jit_get_operation('aten::grid_sampler_2d_backward')"


@pytest.mark.parametrize("operator", [WORKING, BROKEN], ids=["working", "broken"])
@pytest.mark.parametrize("factor, limit", [(2, "1e300"), (1, "0.01"), (1, "1e4")])
@isolated
def test_a_sampler_with_a_meaning_of_its_own_keeps_it(tmp_path, operator, factor, limit):
    write(
        tmp_path, {"custom_ops.py": SAMPLER.format(operator=operator, factor=factor, limit=limit)}
    )
    enter(tmp_path)
    from custom_ops import grid_sample

    image, grid = sampling_operands("cpu")
    assert type(grid_sample(image, grid).grad_fn).__name__ == "SampleBackward"


@isolated
def test_a_convolution_with_a_meaning_of_its_own_keeps_it(tmp_path):
    source = """
        import torch
        OPERATOR = "aten::cudnn_convolution_backward_weight"
        def conv2d(x, w):
            return torch.nn.functional.conv2d(x, w.sign() + 0 * torch.rand(1))
    """
    write(tmp_path, {"custom_ops.py": source})
    torch.manual_seed(0)
    second = [torch.rand(1) for _ in range(2)][1]
    enter(tmp_path)
    from custom_ops import conv2d

    torch.manual_seed(0)
    assert conv2d(torch.ones(1, 1, 2, 2), torch.full((1, 1, 2, 2), 0.1)).item() == 4
    assert torch.rand(1) == second


@isolated
def test_a_word_in_a_file_gets_nothing_called(tmp_path):
    source = """
        # TODO: call aten::cudnn_convolution_backward_weight directly
        '''Or aten.convolution_backward, or grid_sampler_2d_backward.'''
        calls = []
        def conv2d(x, w):
            calls.append(x)
        grid_sample = conv2d
    """
    write(tmp_path, {"custom_ops.py": source})
    enter(tmp_path)
    from custom_ops import calls, conv2d, grid_sample

    conv2d(*sampling_operands("cpu")), grid_sample(*sampling_operands("cpu"))
    assert len(calls) == 2


@isolated
def test_the_cuda_version_check_on_a_cpu_build(tmp_path):
    source = """
        import torch
        def is_custom_kernel_supported():
            return torch.version.cuda.split(".")[1] != "0"
    """
    write(tmp_path, {"util/util.py": source})
    enter(tmp_path)
    from util import util

    torch.version.cuda = None
    assert util.is_custom_kernel_supported()
    torch.version.cuda = "13.0"
    assert not util.is_custom_kernel_supported()
