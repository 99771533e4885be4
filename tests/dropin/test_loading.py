"""Each way of asking for a plugin gets ours, if and only if the sources are known."""

import importlib
import importlib.machinery
import importlib.util
import os
import shutil
import sys

import pytest
import torch
from dropin_kit import (
    append,
    enter,
    fake_compiler,
    is_rebound,
    isolated,
    make_unknown,
    messages,
    write,
)
from harness import oracle
from torch.utils import cpp_extension

import stylegan_ops


@isolated
def test_load_is_served_in_silence(eager):
    compiled = fake_compiler()
    with messages() as said:
        enter(eager)
        from op import fused_act
    assert (compiled, said) == ([], [])
    assert fused_act.extension.__name__ == "fused"
    assert is_rebound(fused_act.fused_leaky_relu)


@isolated
def test_an_unknown_wrapper_runs_on_the_plugins(eager, device):
    make_unknown(eager / "op/fused_act.py", eager / "op/upfirdn2d.py")
    enter(eager)
    from op import fused_leaky_relu, upfirdn2d

    assert not is_rebound(fused_leaky_relu) and not is_rebound(upfirdn2d)
    torch.manual_seed(0)
    x, b, k = (torch.randn(*shape).double().to(device) for shape in [(1, 2, 3, 3), (2,), (4, 4)])

    def layer(x, b):
        return fused_leaky_relu(upfirdn2d(x, k, 2, 1, (2, 1)), b)

    resampled = oracle.upfirdn2d(x, k, 2, 1, (2, 1, 2, 1))
    assert torch.allclose(layer(x, b).cpu(), oracle.bias_act(resampled, b, 1, "lrelu", 0.25, 1.5))
    assert torch.autograd.gradcheck(layer, [x.requires_grad_(), b.requires_grad_()])
    assert torch.autograd.gradgradcheck(layer, [x, b])


@isolated
def test_get_plugin_is_served_before_it_looks_for_a_compiler(lazy):
    enter(lazy)
    from torch_utils.ops import bias_act, filtered_lrelu, upfirdn2d

    assert bias_act._init() and callable(bias_act._plugin.bias_act)
    assert upfirdn2d._init() is upfirdn2d._init()
    assert callable(filtered_lrelu._init().filtered_lrelu_act_)


@isolated
def test_a_served_plugin_can_be_imported_by_name_but_shadows_nothing(lazy, eager):
    (lazy / "fused.py").write_text("MINE = True\n")
    enter(lazy)
    from torch_utils.custom_ops import build

    assert build("bias_act_plugin", [str(lazy / "torch_utils/ops/bias_act.cu")]).bias_act
    assert build("fused", [str(eager / "op/fused.cu")]).MINE


@isolated
def test_tensorflows_get_plugin_is_left_alone(tmp_path):
    (tmp_path / "custom_ops.py").write_text("def get_plugin(cuda_file):\n    return cuda_file\n")
    enter(tmp_path)
    import custom_ops

    assert custom_ops.get_plugin("upfirdn2d") == "upfirdn2d"
    assert not hasattr(custom_ops.get_plugin, "__wrapped__")


@pytest.mark.parametrize("state", ["unbuilt", "built for another torch", "without sources"])
@isolated
def test_a_prebuilt_extension_is_supplied(prebuilt, state):
    folder = prebuilt / "restorer/fused_act"
    if state == "without sources":
        shutil.rmtree(str(folder / "src"))
    elif state != "unbuilt":
        (folder / ("fused_act_ext" + importlib.machinery.EXTENSION_SUFFIXES[0])).write_text("no")
    enter(prebuilt)
    from restorer.fused_act import fused_act

    assert callable(fused_act.fused_act_ext.fused_bias_act)
    assert is_rebound(fused_act.fused_leaky_relu)


@isolated
def test_a_python_module_with_a_prebuilt_name_is_not_shadowed(prebuilt):
    (prebuilt / "restorer/fused_act/fused_act_ext.py").write_text("MINE = True\n")
    enter(prebuilt)
    assert importlib.import_module("restorer.fused_act.fused_act_ext").MINE


@isolated
def test_content_decides_and_not_the_name(eager, tmp_path):
    compiled = fake_compiler()
    other = tmp_path / "inplace_abn.cu"
    other.write_text("int other;")
    enter(eager, trust=True)
    with messages() as said:
        assert cpp_extension.load("renamed", [str(eager / "op/fused.cu")]).fused_bias_act
        assert cpp_extension.load("upfirdn2d", str(eager / "op/fused.cu")).fused_bias_act
        assert cpp_extension.load("inplace_abn", [str(other)]) == "compiled inplace_abn"
        cpp_extension.load("fused", [str(eager / "op/fused.cu")], is_python_module=False)
    assert (compiled, said) == (["inplace_abn", "fused"], [])


@isolated
def test_unfamiliar_sources_go_to_the_compiler_with_one_message(eager):
    append(eager / "op/fused.cu", "int changed;")
    compiled = fake_compiler()
    with messages() as said:
        enter(eager)
        import op

        stylegan_ops.install()
    assert compiled == ["fused"]
    assert not is_rebound(op.fused_leaky_relu) and is_rebound(op.upfirdn2d)
    (message,) = said
    assert str(eager / "op/fused.cu") in message and "fused.cpp" not in message
    assert "--trust" in message and "install(trust=True)" in message

    stylegan_ops.install(trust=True)
    assert is_rebound(op.fused_act.fused_leaky_relu)
    assert importlib.reload(op.fused_act).extension.fused_bias_act


@isolated
def test_a_changed_header_keeps_everything_that_depends_on_it(lazy):
    append(lazy / "torch_utils/ops/common.h", "int changed;")
    os.environ["COMPILER"] = "1"
    compiled = fake_compiler()
    with messages() as said:
        enter(lazy)
        from torch_utils.ops import conv2d_resample, upfirdn2d

        with pytest.raises(ImportError):  # The fake compiler made nothing to import.
            upfirdn2d._init()
    assert compiled == ["upfirdn2d_plugin"]
    assert len(said) == 1 and "common.h" in said[0]
    assert not is_rebound(upfirdn2d.upfirdn2d) and not is_rebound(conv2d_resample.conv2d_resample)


@isolated
def test_an_unfamiliar_prebuilt_extension_needs_trust(prebuilt):
    append(prebuilt / "restorer/fused_act/src/fused.cu", "int changed;")
    with messages() as said:
        enter(prebuilt)
        from restorer.fused_act import fused_act
    assert len(said) == 1 and not hasattr(fused_act, "fused_act_ext")
    stylegan_ops.install(trust=True)
    assert fused_act.fused_act_ext.fused_bias_act


@isolated
def test_install_after_a_failed_import(eager):
    cpp_extension._jit_compile = lambda *args, **kwargs: 1 / 0
    sys.path.insert(0, str(eager))
    with pytest.raises(ZeroDivisionError):
        import model
    stylegan_ops.install()
    import model

    assert model.Generator()(torch.randn(2, 8)).shape == (2, 3, 16, 16)


@isolated
def test_install_revives_wrappers_that_had_given_up(lazy, prebuilt):
    make_unknown(lazy / "torch_utils/ops/bias_act.py")
    sys.path[:0] = [str(lazy), str(prebuilt)]
    from restorer.fused_act import fused_leaky_relu
    from torch_utils.ops import bias_act

    x, b = torch.tensor([[1.0, -6.0]]), torch.ones(2)
    with pytest.raises(RuntimeError, match="no plugin"):
        bias_act.bias_act(x, b)
    with pytest.raises(NameError):
        fused_leaky_relu(x, b)
    stylegan_ops.install()
    assert bias_act.bias_act(x, b).tolist() == [[2, -5]]
    assert fused_leaky_relu(x, b).tolist() == [[2, -1]]


@isolated
def test_a_second_install_changes_nothing(eager):
    enter(eager)
    from op import fused_act

    def state():
        patched = cpp_extension.load, torch.optim.Adam.__init__, fused_act.fused_leaky_relu
        return patched, list(sys.meta_path), dict(os.environ)

    before = state()
    stylegan_ops.install()
    assert state() == before
    assert type(fused_act.__loader__) is importlib.machinery.SourceFileLoader


@isolated
def test_verbose_reports_each_replacement_once(eager):
    with messages() as said:
        enter(eager, verbose=True, ops_only=True)
        importlib.import_module("op")
        stylegan_ops.install()
    assert [line for line in said if str(eager) in line] == [
        f"stylegan-ops: served the plugin 'fused' of {eager / 'op'}",
        f"stylegan-ops: rebound fused_leaky_relu in {eager / 'op/fused_act.py'}",
        f"stylegan-ops: served the plugin 'upfirdn2d' of {eager / 'op'}",
        f"stylegan-ops: rebound upfirdn2d in {eager / 'op/upfirdn2d.py'}",
    ]


@isolated
def test_another_kind_of_get_plugin_gets_its_calls(tmp_path):
    source = """
        def get_plugin(module_name, sources=None):
            return module_name, sources
    """
    write(tmp_path, {"custom_ops.py": source})
    enter(tmp_path, trust=True)
    from custom_ops import get_plugin

    for arguments in [("a", None), ("fused", 3), ("fused", ["notes.txt"])]:
        assert get_plugin(*arguments) == arguments
    assert get_plugin("a") == ("a", None)


BUILT_BY_SETUP = {
    "op/__init__.py": "",
    "op/fused_bias_act.cpp": "int made_up;",
    "op/upfirdn2d_kernel.cu": "int made_up_too;",
    "op/src/bias_act_cuda.cc": "int and_this;",
    "op/fused_act.py": "import fused",
    "op/upfirdn2d.py": "import upfirdn2d as native",
    "op/bias_act.py": "import bias_act_cuda",
    "unrelated.py": "import fused",
}


@isolated
def test_plugins_that_a_setup_py_would_have_built(tmp_path):
    write(tmp_path, BUILT_BY_SETUP)
    enter(tmp_path)
    with messages() as said, pytest.raises(ModuleNotFoundError):
        importlib.import_module("op.fused_act")
    assert len(said) == 1 and "fused_bias_act.cpp" in said[0] and "--trust" in said[0]
    stylegan_ops.install(trust=True)
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("unrelated")
    from op import bias_act, fused_act, upfirdn2d

    x, b, none = torch.tensor([[-1.0, 2.0]]), torch.full([2], 0.5), torch.empty(0)
    expected = torch.tensor([[-0.2, 5.0]])
    assert torch.allclose(fused_act.fused.fused_bias_act(x, b, none, 3, 0, 0.2, 2.0), expected)
    y = bias_act.bias_act_cuda.bias_act_cuda(x, b, none, none, none, 0, 1, 3, 0.2, 2.0, -1)
    assert torch.allclose(y, expected)
    y = upfirdn2d.native.upfirdn2d(torch.ones(1, 2, 2, 1), torch.ones(2, 2), 2, 2, 1, 1, 1, 0, 1, 0)
    assert y.sum() == 16


@pytest.mark.parametrize("is_basicsr", [True, False])
@isolated
def test_basicsr_jit_compiles_another_extension_only_when_it_is_used(tmp_path, is_basicsr):
    source = "from torch.utils.cpp_extension import load\next = load('deform_conv', ['dcn.cu'])\n"
    write(tmp_path, {"dcn.py": source + "BASICSR_JIT = True\n" * is_basicsr})
    os.environ["BASICSR_JIT"] = "True"
    compiled = fake_compiler()
    enter(tmp_path)
    from dcn import ext

    assert compiled == ([] if is_basicsr else ["deform_conv"])
    assert ext.upper() == ext.upper() == "COMPILED DEFORM_CONV" and compiled == ["deform_conv"]


MMCV = {
    "mmcv/__init__.py": "",
    "mmcv/utils/ext_loader.py": """
        def load_ext(name, funcs):
            return __import__("mmcv." + name, fromlist=funcs)
    """,
    "mmcv/ops/__init__.py": """
        from ..utils import ext_loader
        ext = ext_loader.load_ext("_ext", ["nms"])
    """,
    "detector.py": """
        try:
            from mmcv.ops import ext
        except ImportError:
            ext = None
    """,
    "eager_detector.py": "from mmcv.ops import ext",
}


@isolated
def test_mmcv_without_its_compiled_part(tmp_path):
    write(tmp_path, MMCV)
    enter(tmp_path)
    assert importlib.import_module("detector").ext is None
    ext = importlib.import_module("eager_detector").ext
    assert importlib.util.find_spec("mmcv._ext") is None
    with pytest.raises(ImportError, match=r"'nms' needs its compiled part"):
        ext.nms()
    x, b, ones = torch.tensor([[-1.0, 2.0]]), torch.full([2], 0.5), torch.ones(2, 2)
    y = ext.fused_bias_leakyrelu(x, b, b[:0], act=3, grad=0, alpha=0.2, scale=2.0)
    assert torch.allclose(y, torch.tensor([[-0.2, 5.0]]))
    sides = {"pad_y1": 0, "pad_y0": 1, "pad_x1": 0, "pad_x0": 1, "up_x": 2, "up_y": 1}
    y = ext.upfirdn2d(ones[None, :, :, None], ones, down_x=1, down_y=1, **sides)
    assert y.shape == (1, 2, 4, 1)
    assert ext.upfirdn2d(ones[None, None], ones, 2, 2, 1, 1, 1, 0, 1, 0, False, 2.0).sum() == 32


@isolated
def test_a_finder_that_asks_all_the_others(tmp_path):
    class Curious:
        def find_spec(self, name, path=None, target=None):
            others = [f for f in sys.meta_path if f is not self and hasattr(f, "find_spec")]
            return next(filter(None, (f.find_spec(name, path, target) for f in others)), None)

    write(tmp_path, {"plain.py": ""})
    sys.meta_path.insert(0, Curious())
    enter(tmp_path)
    assert type(importlib.util.find_spec("plain").loader) is importlib.machinery.SourceFileLoader


UNRELATED = """
def get_plugin(module_name, sources):
    return list(sources)
"""


@isolated
def test_an_unrelated_get_plugin_gets_its_iterator_whole(tmp_path):
    write(tmp_path, {"registry.py": UNRELATED})
    enter(tmp_path)
    from registry import get_plugin

    assert get_plugin("fused", iter(["a.cu", "b.cu"])) == ["a.cu", "b.cu"]


@isolated
def test_an_error_of_ours_is_reported_and_nothing_goes_to_the_compiler(eager):
    from stylegan_ops.dropin import plugins

    compiled = fake_compiler()
    enter(eager)
    plugins.build = lambda plugin, name: {}[plugin]
    with messages() as said, pytest.raises(KeyError):
        __import__("op")
    assert said == ["stylegan-ops: could not serve a plugin (KeyError: 'fused')"] and not compiled
