"""What the import hook does once it is awake: it follows up on modules, and supplies missing ones.

This module is loaded while Python starts. It leaves the rest of the drop-in unloaded until a module
turns up that may hold StyleGAN code.
"""

import functools
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from types import ModuleType
from typing import Any, List, Optional, Tuple

from . import children, mends, settings
from .startup import _stylegan_ops_startup as startup

_CPP_EXTENSION = "torch.utils.cpp_extension"
_PLUGIN_NAMES = ("fused", "upfirdn2d", "bias_act", "filtered_lrelu")  # How they begin.


def _adapt_sources(modules: List[Tuple[ModuleType, str]]) -> None:
    """Do all that is due to modules of a repository, each given with its text."""
    from . import loaders, rebinding, recognition, repairs

    readings = []
    for module, text in modules:
        reading = recognition.Reading(vars(module).get("__file__"), text)
        readings.append((module, reading))
        loaders.intercept_get_plugin(module)
        loaders.intercept_load_ext(module)
        if reading.verdict is not None and loaders.accept(reading.verdict):
            loaders.forget_failure(module, reading.source, reading.verdict)
    rebinding.rebind(readings)
    for module, text in modules:
        repairs.apply(module, text)
        _watch_pickles(module)


def adapt_source(module: ModuleType, text: str) -> None:
    """Rebind in a module that has been made by executing `text`."""
    if startup.concerns(text):
        _adapt_sources([(module, text)])


def _watch_pickles(persistence: ModuleType) -> None:
    """NVlabs' pickles carry the source of their networks, which `_src_to_module` executes."""
    original, made = map(vars(persistence).get, ("_src_to_module", "_src_to_module_dict"))
    if not callable(original) or not isinstance(made, dict):
        return
    for text, module in list(made.items()):
        adapt_source(module, text)
    if hasattr(original, "__wrapped__"):
        return

    @functools.wraps(original)
    def _src_to_module(src: str) -> Any:
        is_new = src not in made
        module = original(src)
        if is_new:
            adapt_source(module, src)
        return module

    vars(persistence)["_src_to_module"] = _src_to_module


def _is_library(name: str) -> bool:
    return name in (_CPP_EXTENSION, *children.MODULES) or name in mends.LIBRARY_MODULES


def _adapt_library(module: ModuleType) -> None:
    if module.__name__ == _CPP_EXTENSION:
        from . import loaders

        loaders.intercept_load(module)
    if module.__name__ in children.MODULES and children.is_reaching():
        children.watch(module)
    if module.__name__ in mends.LIBRARY_MODULES:
        mends.mend_library(module)


def adapt(module: ModuleType) -> None:
    """Do all that is due to a module that has run. Doing it again changes nothing."""
    _adapt_library(module)
    text = startup.text_of(module.__name__, vars(module).get("__file__"))
    if text:
        _adapt_sources([(module, text)])


class _Ready:
    """A loader for a module that has been made already."""

    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self._module

    def exec_module(self, module: ModuleType) -> None:
        pass


def answer(name: str, spec: Optional[ModuleSpec]) -> Optional[ModuleSpec]:
    """What to import for `name`, given what the other finders have found."""
    if spec is not None and _is_library(name):
        return startup.run_after(spec, adapt)
    module = None
    is_compiled = spec is None or isinstance(spec.loader, ExtensionFileLoader)
    if is_compiled and name.rpartition(".")[2].startswith(_PLUGIN_NAMES):
        from . import loaders

        module = loaders.answer_import(name, is_missing=spec is None)
    if spec is None and module is None:
        module = mends.stand_in(name)
    loader: Any = module and _Ready(module)
    return ModuleSpec(name, loader, origin="stylegan-ops") if loader else spec


def _has_run(module: Any) -> bool:
    """False also while its import is under way."""
    if not issubclass(type(module), ModuleType):
        return False
    spec = ModuleType.__getattribute__(module, "__dict__").get("__spec__")
    return not getattr(spec, "_initializing", False)


def activate() -> None:
    """Watch imports from now on, and catch up on the modules that have been imported."""
    if settings.is_off():
        return
    startup.arm().hooks = sys.modules[__name__]
    if settings.graphs() and settings.ops_only():
        settings.tell("--graphs does nothing with --ops-only, as it needs the layers rebound.")
    mends.start()
    sources = []
    for name, module in list(sys.modules.items()):
        if not _has_run(module) or name in ("__main__", "__mp_main__"):
            continue
        if _is_library(name):
            _adapt_library(module)
        # Not `vars`, which would make a lazy module load.
        path = ModuleType.__getattribute__(module, "__dict__").get("__file__")
        text = startup.text_of(name, path)
        if text:
            sources.append((module, text))
    if sources:
        _adapt_sources(sources)
