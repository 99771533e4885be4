import importlib
import os

from torch.utils import cpp_extension


def get_plugin(module_name, sources, **options):
    """Like the real one on Windows, this gives up before it reaches `load`."""
    if "COMPILER" not in os.environ:
        raise RuntimeError("no compiler was found")
    return build(module_name, sources)


def get_plugin_v3(module_name, sources, headers=None, source_dir=None):
    raise RuntimeError("no compiler was found")


def build(name, sources):
    cpp_extension.load(name=name, sources=sources)
    return importlib.import_module(name)
