"""Loads the small networks in repositories/, as they are or with their layers rebound."""

import contextlib
import importlib
import itertools
import os
import sys
from pathlib import Path
from unittest import mock

import torch

from stylegan_ops.dropin import hooks
from stylegan_ops.dropin.startup import _stylegan_ops_startup as startup

REPOSITORIES = Path(__file__).resolve().parent / "repositories"
TABLE = REPOSITORIES / "fingerprints.json"
FAMILIES = ["nvlabs2", "nvlabs3", "rosinality"]
_PACKAGES = ("torch_utils", "op")
_imported = {}
_is_rebound = {}
_numbers = itertools.count()


@contextlib.contextmanager
def importing(rebound=True, folder=REPOSITORIES):
    """Meanwhile imports go through our hook. The repository's packages are imported once."""
    modules = _imported.setdefault(rebound, {})
    finder = startup.StyleganFinder(None)
    finder.hooks = hooks
    finders = [finder] * rebound + sys.meta_path
    variables = {"STYLEGAN_OPS_FINGERPRINTS": str(TABLE)}
    sys.modules.update(modules)
    try:
        with mock.patch.multiple(
            sys, meta_path=finders, path=[str(folder), str(REPOSITORIES), *sys.path]
        ):
            with mock.patch.dict(os.environ, variables):
                yield
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] in _PACKAGES]:
            modules[name] = sys.modules.pop(name)


def load(family, rebound=True, folder=REPOSITORIES):
    """A new copy of a family's module. The copies share their operators."""
    with importing(rebound, folder):
        module = importlib.import_module(family)
    module.__name__ = name = f"{family}_{next(_numbers)}"
    sys.modules[name], _is_rebound[name] = sys.modules.pop(family), rebound
    for each in vars(module).values():
        if getattr(each, "__module__", None) == family:
            each.__module__ = name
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


def packages_of(network):
    """The modules of operators and helpers under a network, whichever family uses them."""
    rebound = _is_rebound[type(network).__module__]
    with importing(rebound):
        for name in "op", "torch_utils.ops.conv2d_resample", "torch_utils.ops.filtered_lrelu":
            importlib.import_module(name)
    modules = _imported[rebound]
    return [modules[name] for name in sorted(modules) if "grid_sample" not in name]


def is_called_by_repository():
    """Whether the function that asks this was."""
    return sys._getframe(2).f_code.co_filename.startswith(str(REPOSITORIES))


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
        assert error <= tolerance * max(theirs.abs().max().item(), floor), error
    else:
        assert ours == theirs
