"""Operators in mmcv's signatures. The files here only name their parameters: each returns "own"."""

import pytest
import torch
from dropin_kit import enter, isolated, learn, write
from harness import oracle

LOADS = """
        from ..utils import ext_loader
        ext = ext_loader.load_ext("_ext", [])
"""
MMCV = {
    "mmcv/__init__.py": "",
    "mmcv/utils/ext_loader.py": "def load_ext(name, funcs):\n    return None\n",
    "mmcv/ops/__init__.py": "",
    "mmcv/ops/switch.py": """
        import torch

        ENABLED = True

        def conv2d(*arguments):
            return torch.nn.functional.conv2d(*arguments) if ENABLED else None
    """,
    "mmcv/ops/upfirdn2d.py": LOADS
    + """
        from .switch import conv2d

        def upfirdn2d(input, filter, up=1, down=1, padding=0, flip_filter=False, gain=1,
                      use_custom_op=True):
            return conv2d and "own"
    """,
    "mmcv/ops/bias_act.py": LOADS
    + """
        def bias_act(input, bias=None, dim=1, act="linear", alpha=None, gain=None, clamp=None,
                     use_custom_op=True):
            return "own"
    """,
    "mmcv/ops/filtered_lrelu.py": LOADS
    + """
        from .bias_act import bias_act
        from .upfirdn2d import upfirdn2d

        def filtered_lrelu(input, filter_up=None, filter_down=None, bias=None, up=1, down=1,
                           padding=0, gain=2, slope=0.2, clamp=None, flip_filter=False,
                           use_custom_op=True):
            return bias_act and upfirdn2d and "own"
    """,
}


@pytest.mark.parametrize("use_custom_op", [False, True])
@isolated
def test_they_are_rebound_though_the_plain_path_has_its_own_convolution(tmp_path, use_custom_op):
    write(tmp_path, MMCV)
    learn(tmp_path)
    enter(tmp_path)
    from mmcv.ops.bias_act import bias_act
    from mmcv.ops.filtered_lrelu import filtered_lrelu
    from mmcv.ops.upfirdn2d import upfirdn2d

    torch.manual_seed(0)
    x, b, f, g = (torch.randn(shape).double() for shape in [(2, 3, 6, 5), (3,), (4,), (2,)])
    sides = [1, 2, 3, 0]
    for function, arguments in [
        (bias_act, (x, b, 1, "lrelu", 0.1, 3, 2)),
        (upfirdn2d, (x, f, 2, 1, sides, True, 4)),
        (filtered_lrelu, (x, f, g, b, 2, 1, sides, 3, 0.1, 2, True)),
    ]:
        expected = getattr(oracle, function.__name__)(*arguments)
        assert torch.allclose(function(*arguments, use_custom_op), expected), function.__name__
