"""Loads the small networks in repositories/, as they are or with their layers rebound."""

import copy
import functools
import itertools
import os
import sys
import tempfile
import types
from pathlib import Path
from unittest import mock

import torch

from stylegan_ops.compat import nvlabs, rosinality
from stylegan_ops.dropin import dialects, fingerprints, rebinding, recognition, replacements, syntax

REPOSITORIES = Path(__file__).resolve().parent / "repositories"
FAMILIES = ["nvlabs2", "nvlabs3", "rosinality"]
_PREFIXES = {
    "nvlabs2": ("stylegan2.", "nvlabs.Synthesis"),
    "nvlabs3": ("stylegan3.", "stylegan2.FullyConnectedLayer", "nvlabs.Synthesis"),
    "rosinality": ("rosinality.",),
    "augment": ("nvlabs.AugmentPipe",),
}
_numbers = itertools.count()


def _module(name, **members):
    module = types.ModuleType(name)
    vars(module).update(members)
    return module


def _operators():
    """`torch_utils.ops` and `op`, as they are once the drop-in has rebound them."""
    modules = {
        name: _module(name, **{k: v for k, v in vars(module).items() if not k.startswith("__")})
        for name, module in vars(nvlabs).items()
        if isinstance(module, types.ModuleType)
    }
    bias_act = modules["bias_act"]
    bias_act.activation_funcs = copy.deepcopy(bias_act.activation_funcs)
    for activation in bias_act.activation_funcs.values():  # The module's own count as unedited.
        activation["func"] = eval("lambda x, **_: NotImplemented", vars(bias_act))
    bias_act.bias_act = dialects.nvlabs_bias_act(bias_act, None)
    bias_act.bias_act.__defaults__ = nvlabs.bias_act.bias_act.__defaults__
    for name in "bias_act", "conv2d_resample", "filtered_lrelu":
        rebinding.RECOGNISED[getattr(modules[name], name)] = f"nvlabs.{name}"
    rebinding.RECOGNISED[nvlabs.conv2d_gradfix.conv2d] = "nvlabs.conv2d"
    rebinding.RECOGNISED[rosinality.fused_leaky_relu] = "rosinality.fused_act"
    rebinding.RECOGNISED[rosinality.upfirdn2d] = "rosinality.upfirdn2d"
    return {"torch_utils": _module(""), "torch_utils.ops": _module("", **modules), "op": rosinality}


@functools.lru_cache(maxsize=None)
def table():
    """A folder whose table.json knows the test networks."""
    functions = {}
    for family in _PREFIXES:
        source = syntax.Source((REPOSITORIES / f"{family}.py").read_text())
        for name, entry in replacements.by_name().items():
            if name.startswith(_PREFIXES[family]) and entry.digest(source):
                functions.setdefault(name, {})[entry.digest(source)] = family
    folder = tempfile.TemporaryDirectory()
    fingerprints.write(folder.name + "/table.json", fingerprints.Table({}, {}, functions))
    return folder


def load(family, rebound=True):
    """A new copy of a family's module."""
    path = REPOSITORIES / f"{family}.py"
    text, module = path.read_text(), _module(f"{family}_{next(_numbers)}")
    sys.modules[module.__name__] = module
    operators = _operators()
    sys.modules.update(operators)
    try:
        exec(compile(text, str(path), "exec"), vars(module))
    finally:
        for name in operators:
            del sys.modules[name]
    variables = {"STYLEGAN_OPS_FINGERPRINTS": table().name + "/table.json"}
    if rebound:
        with mock.patch.dict(os.environ, variables):
            rebinding.rebind([(module, recognition.Reading(None, text))])
    return module


def _roughened(network, device):
    """A zero bias or noise strength would hide a missing term."""
    for parameter in network.parameters():
        if not parameter.detach().abs().sum():
            parameter.data.normal_(0, 0.3)
    return network.to(device)


def generator(family, device="cpu", **options):
    """Takes `latents` and a `noise_mode`, and draws 3x8x8 images. Always with the same weights."""
    module = load(family, **options)
    torch.manual_seed(0)
    network = module.Synthesis() if family == "rosinality" else module.SynthesisNetwork()
    return _roughened(network, device)


def discriminator(family, device="cpu", **options):
    module = load("nvlabs2" if family == "nvlabs3" else family, **options)
    torch.manual_seed(1)
    return _roughened(module.Discriminator(), device)


def latents(batch, device="cpu", seed=2):
    return torch.randn(batch, 4, 8, generator=torch.Generator().manual_seed(seed)).to(device)


def source_of(network):
    return sys.modules[type(network).__module__]


def assert_close(ours, theirs, tolerance=1e-4, floor=0.1):
    """Two tensors, or nests of them, agree in all but rounding, relative to at least `floor`."""
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        assert_close(list(ours.values()), list(theirs.values()), tolerance, floor)
    elif isinstance(theirs, (list, tuple)):
        assert len(ours) == len(theirs)
        for pair in zip(ours, theirs):
            assert_close(*pair, tolerance, floor)
    elif isinstance(theirs, torch.Tensor):
        assert (ours.shape, ours.dtype, ours.device) == (theirs.shape, theirs.dtype, theirs.device)
        error = (ours.double() - theirs.double()).abs().max()
        assert error <= tolerance * max(theirs.abs().max().item(), floor), (error, theirs)
    else:
        assert ours == theirs
