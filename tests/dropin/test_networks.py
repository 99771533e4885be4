"""`load_network` opens NVlabs' kind of pickle without its repository."""

import copy
import io
import pickle
import sys
import types

import pytest
import torch
from harness import oracle

import stylegan_ops

SOURCE = """
import torch
import scipy.signal
import dnnlib
from torch_utils import misc, persistence
from torch_utils.ops import bias_act
from torch_utils.ops.upfirdn2d import upsample2d

@persistence.persistent_class
class Generator(torch.nn.Module):
    def __init__(self, width, inner=None):
        super().__init__()
        self.bias = torch.nn.Parameter(torch.zeros(width))
        self.inner = inner

    @misc.profiled_function
    def forward(self, x):
        misc.assert_shape(x, [None, len(self.bias), None, None])
        x = upsample2d(x, misc.constant([0.5, 0.5], device=x.device))
        return bias_act.bias_act(self.inner(x) if self.inner else x, self.bias, act="lrelu")
"""


class Named:
    """Pickles as a call of a function of a module that is not there."""

    def __init__(self, module, name, *arguments):
        self.place, self.arguments = (module, name), arguments

    def __reduce__(self):
        module, name = self.place
        for each in ("dnnlib", "dnnlib.tflib", "torch_utils", module):
            sys.modules.setdefault(each, types.ModuleType(each))

        def function():
            pass

        function.__module__, function.__qualname__ = self.place
        return vars(sys.modules[module]).setdefault(name, function), self.arguments


def dumps(content):
    before = set(sys.modules)
    data = pickle.dumps(content)
    for name in set(sys.modules) - before:
        if name.startswith(("dnnlib", "torch_utils")):
            del sys.modules[name]
    return data


def generator(inner=None, source=SOURCE, version=6):
    state = vars(torch.nn.Module())
    state["_parameters"]["bias"] = torch.nn.Parameter(torch.tensor([1.0, -2.0]))
    state["_modules"]["inner"] = inner
    state.update(_init_args=(2,), _init_kwargs={})
    fields = {"version": version, "module_src": source, "class_name": "Generator", "state": state}
    return Named("torch_utils.persistence", "_reconstruct_persistent_obj", fields)


def test_a_network_draws_and_can_be_copied_saved_and_rebuilt(tmp_path):
    options = Named("dnnlib.util", "EasyDict", {"resolution": 8})
    (tmp_path / "a.pkl").write_bytes(dumps({"G_ema": generator(generator()), "options": options}))
    finders = list(sys.meta_path)
    content = stylegan_ops.load_network(tmp_path / "a.pkl")
    assert not {"torch_utils", "dnnlib"} & set(sys.modules) and sys.meta_path == finders
    assert content["options"].resolution == 8

    network, x = content["G_ema"], torch.linspace(-3, 3, 18).reshape(1, 2, 3, 3)
    taps = torch.tensor([0.5, 0.5])
    expected = oracle.upsample2d(oracle.upsample2d(x, taps), taps)
    for _ in range(2):
        expected = oracle.bias_act(expected, network.bias, 1, "lrelu")
    saved = stylegan_ops.load_network(io.BytesIO(pickle.dumps(content)))["G_ema"]
    for each in (network, copy.deepcopy(network), saved):
        assert torch.allclose(each(x).double(), expected, atol=1e-5)
    assert copy.deepcopy(network).bias is not network.bias
    assert type(network)(*network.init_args, inner=None).init_kwargs == {"inner": None}
    with pytest.raises(AssertionError, match="shape"):
        network(x[:, :1])


def saved_by_torch():
    file = io.BytesIO()
    torch.save({"g_ema": torch.zeros(1)}, file)
    return file.getvalue()


WHOLE = dumps({"G_ema": generator()})
REFUSED = {
    "tensorflow": (dumps((Named("dnnlib.tflib.network", "Network"),)), ValueError, "legacy.py"),
    "empty": (b"", ValueError, "cut short"),
    "cut": (WHOLE[: len(WHOLE) // 2], ValueError, "cut short"),
    "web page": (b"<html>", ValueError, "no pickle"),
    "checkpoint": (saved_by_torch(), ValueError, "torch.load"),
    "no networks": (dumps({"a": 1}), ValueError, "holds no networks"),
    "newer": (dumps(generator(version=7)), ValueError, "version 7"),
    "a fork's": (dumps(generator(source="import renderer")), ImportError, "'renderer'.*sys.path"),
}


@pytest.mark.parametrize("kind", sorted(REFUSED))
def test_another_kind_of_file_gets_a_clear_error(kind):
    data, error, words = REFUSED[kind]
    with pytest.raises(error, match=words):
        stylegan_ops.load_network(io.BytesIO(data))
