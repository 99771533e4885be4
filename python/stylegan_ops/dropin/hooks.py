"""What the import hook does once it is awake: it follows up on modules, and supplies missing ones.

This module is loaded while Python starts. It leaves the rest of the drop-in unloaded until a module
turns up that may hold StyleGAN code.
"""

import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from types import ModuleType
from typing import Any, Dict, Iterable, List, Optional, Tuple

from .. import settings
from . import mends, patching
from .mends import lookups, removed
from .startup import _stylegan_ops_startup as startup

# The function that gets each of these modules once it has run. It is loaded only then. Besides,
# `lookups` gets the libraries that have removed names.
_LIBRARIES = {
    "argparse": "mends.local_rank:mend",
    "mmcv.utils.ext_loader": "loaders:intercept_load_ext",
    "multiprocessing.spawn": "children:watch",
    "subprocess": "children:watch",
    "torch": "mends:mend_torch",
    "torch.utils.cpp_extension": "loaders:intercept_load",
}
_PLUGIN_NAMES = ("fused", "upfirdn2d", "bias_act", "filtered_lrelu")  # How they begin.


def _adapt_sources(modules: List[Tuple[ModuleType, str]]) -> None:
    """Do all that is due to modules of a repository, each given with its text."""
    from . import loaders, rebinding, recognition, repairs

    readings = []
    for module, text in modules:
        reading = recognition.Reading(vars(module).get("__file__"), text)
        readings.append((module, reading))
        loaders.intercept_get_plugin(module)
        if reading.verdict is not None and loaders.accept(reading.verdict):
            loaders.forget_failure(module, reading.source, reading.verdict)
    rebinding.rebind(readings)
    for module, text in modules:
        repairs.apply(module, text)
        _watch_pickles(module)


def _adapt_pickled(module: ModuleType, text: str) -> None:
    if startup.concerns(text):
        _adapt_sources([(module, text)])


def _watch_pickles(persistence: ModuleType) -> None:
    """NVlabs' pickles carry the source of their networks, which `_src_to_module` executes."""
    made = vars(persistence).get("_src_to_module_dict")
    if not isinstance(made, dict):
        return

    def src_to_module(original: Any, src: str) -> Any:
        is_new = src not in made
        module = original(src)
        if is_new:
            _adapt_pickled(module, src)
        return module

    patching.wrap(persistence, "_src_to_module", src_to_module)
    for text, module in list(made.items()):
        _adapt_pickled(module, text)


def _adapt_all(modules: Iterable[Tuple[str, ModuleType]]) -> None:
    """Do all that is due to modules that have run. Doing it again changes nothing."""
    sources = []
    for name, module in modules:
        if name in removed.HOMES:
            lookups.watch(module)
        if name in _LIBRARIES:
            lookups.resolve(f"{__package__}.{_LIBRARIES[name]}")(module)
        text = startup.text_of(name, _variables(module).get("__file__"))
        if text:
            sources.append((module, text))
    if sources:
        _adapt_sources(sources)


def adapt(module: ModuleType) -> None:
    """Follow up on the import of one module."""
    _adapt_all([(module.__name__, module)])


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
    if spec is not None and (name in _LIBRARIES or name in removed.HOMES):
        return startup.run_after(spec, adapt)
    module = None
    is_compiled = spec is None or isinstance(spec.loader, ExtensionFileLoader)
    if is_compiled and name.rpartition(".")[2].startswith(_PLUGIN_NAMES):
        from . import loaders

        module = loaders.answer_import(name, is_missing=spec is None)
    if spec is None and module is None:
        module = lookups.stand_in(name)
    loader: Any = module and _Ready(module)
    return ModuleSpec(name, loader, origin="stylegan-ops") if loader else spec


def _variables(module: ModuleType) -> Dict[str, Any]:
    """Like `vars`, which would make a lazy module load."""
    return ModuleType.__getattribute__(module, "__dict__")  # type: ignore[no-any-return]


def _has_run(module: Any) -> bool:
    """False also while its import is under way."""
    if not issubclass(type(module), ModuleType):
        return False
    return not getattr(_variables(module).get("__spec__"), "_initializing", False)


def activate() -> None:
    """Watch imports from now on, and catch up on the modules that have been imported."""
    if settings.is_off():
        return
    startup.arm().hooks = sys.modules[__name__]
    if settings.graphs() and settings.ops_only():
        settings.tell("--graphs does nothing with --ops-only, as it needs the layers rebound.")
    mends.start()
    _adapt_all(
        (name, module)
        for name, module in list(sys.modules.items())
        if _has_run(module) and name not in ("__main__", "__mp_main__")
    )
