"""What the import hook does once it is awake: it follows up on modules, and supplies missing ones.

This module is loaded while Python starts. It leaves the rest of the drop-in unloaded until a module
turns up that may hold StyleGAN code.
"""

import contextlib
import os
import sys
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, Callable, Dict, Iterable, List, Optional, Tuple, cast

from .. import settings
from . import mends, patching
from .mends import lookups, removed
from .startup import _stylegan_ops_startup as startup

if TYPE_CHECKING:
    from importlib.abc import Loader

_PLUGIN_NAMES = ("fused", "upfirdn2d", "bias_act", "filtered_lrelu")  # How they begin.
# These make a file worth a look for its plugin, its pickles, its loader, a repair or a trace.
_WORDS = (
    *("upfirdn2d", "bias_act", "fused_leaky_relu", "filtered_lrelu", ".demodulate"),
    *("_src_to_module", "def get_plugin", "def is_custom_kernel_supported"),
    *("grid_sampler_2d_backward", "convolution_backward", "weight_gradients_disabled"),
)


def concerns(text: str) -> bool:
    """Whether a module's text may hold something for the drop-in."""
    if not text:
        return False
    if any(map(text.__contains__, _WORDS)):
        return True
    if not ("torch" in text or "torch" in sys.modules):
        return False
    from .. import families

    return families.may_be_in(text) and bool(families.catalogue(settings.ops_only()).named_in(text))


def _adapt_torch(torch: ModuleType) -> None:
    from . import tracing

    mends.mend_torch(torch)
    tracing.watch(torch, has_just_run=not _has_run(torch))


def _mend_local_rank(argparse: ModuleType) -> None:
    if "LOCAL_RANK" in os.environ:
        from .mends import local_rank

        local_rank.mend(argparse)


def _watch_children(module: ModuleType) -> None:
    from .processes import children

    children.watch(module)


def _intercept_load(cpp_extension: ModuleType) -> None:
    from . import loaders

    loaders.intercept_load(cpp_extension)


def _intercept_load_ext(ext_loader: ModuleType) -> None:
    from . import loaders

    loaders.intercept_load_ext(ext_loader)


# The function that gets each of these modules once it has run. Besides, `lookups` gets the
# libraries that have removed names.
_LIBRARIES: Dict[str, Callable[[ModuleType], None]] = {
    "argparse": _mend_local_rank,
    "mmcv.utils.ext_loader": _intercept_load_ext,
    "multiprocessing.spawn": _watch_children,
    "subprocess": _watch_children,
    "torch": _adapt_torch,
    "torch.utils.cpp_extension": _intercept_load,
}
#: The modules of libraries that `answer` follows up on, or may supply.
FOLLOWED = frozenset({*_LIBRARIES, *removed.HOMES, *lookups.SUPPLIED})


def _adapt_sources(modules: List[Tuple[ModuleType, str]], have_just_run: bool) -> None:
    """Do all that is due to modules of a repository, each given with its text."""
    from . import loaders, rebinding, repairs

    if settings.graphs() and "torch" in sys.modules:
        from . import graphing

        graphing.start()
    readings = []
    for module, text in modules:
        reading = rebinding.read(vars(module).get("__file__"), text)
        readings.append((module, reading))
        loaders.intercept_get_plugin(module)
        if reading.verdict is not None and loaders.accept(reading.verdict):
            loaders.forget_failure(module, reading.source, reading.verdict)
    rebinding.rebind(readings, have_just_run)
    for module, text in modules:
        repairs.apply(module, text)
        _watch_pickles(module)


def _adapt_pickled(module: ModuleType, text: str, has_just_run: bool) -> None:
    if concerns(text):
        _adapt_sources([(module, text)], has_just_run)


def _watch_pickles(persistence: ModuleType) -> None:
    """NVlabs' pickles carry the source of their networks, which `_src_to_module` executes."""
    made = vars(persistence).get("_src_to_module_dict")
    if not isinstance(made, dict):
        return

    def src_to_module(original: Callable[[str], ModuleType], src: str) -> ModuleType:
        is_new = src not in made
        module = original(src)
        if is_new:
            _adapt_pickled(module, src, has_just_run=True)
        return module

    patching.wrap(persistence, "_src_to_module", src_to_module)
    for text, module in list(made.items()):
        _adapt_pickled(module, text, has_just_run=False)


def _adapt_all(modules: Iterable[Tuple[str, ModuleType]], have_just_run: bool) -> None:
    """Do all that is due to modules that have run. Doing it again changes nothing."""
    sources = []
    for name, module in modules:
        if name in removed.HOMES:
            lookups.watch(module)
        if name in _LIBRARIES:
            _LIBRARIES[name](module)
        path = _variables(module).get("__file__")
        if concerns(startup.text_of(name, path)):
            from ..recognition import syntax

            with contextlib.suppress(SyntaxError, ValueError):  # It has been damaged since it ran.
                sources.append((module, syntax.read(str(path))))
    if sources:
        _adapt_sources(sources, have_just_run)


def adapt(module: ModuleType) -> None:
    """Follow up on the import of one module."""
    _adapt_all([(module.__name__, module)], have_just_run=True)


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
    if spec is not None and not isinstance(spec.loader, ExtensionFileLoader):
        return spec
    module = None
    if name.rpartition(".")[2].startswith(_PLUGIN_NAMES):
        from . import loaders

        module = loaders.answer_import(name, is_missing=spec is None)
    if spec is None and module is None:
        module = lookups.supplied_module(name)
    loader = cast("Loader", module and _Ready(module))
    return spec if module is None else ModuleSpec(name, loader, origin="stylegan-ops")


def _variables(module: ModuleType) -> Dict[str, object]:
    """Like `vars`, which would make a lazy module load."""
    return ModuleType.__getattribute__(module, "__dict__")  # type: ignore[no-any-return]


def _has_run(module: ModuleType) -> bool:
    """False also while its import is under way."""
    if not issubclass(type(module), ModuleType):
        return False
    return not getattr(_variables(module).get("__spec__"), "_initializing", False)


def activate() -> None:
    """Watch imports from now on, and catch up on the modules that have been imported."""
    if settings.is_off():
        return
    startup.arm().hooks = sys.modules[__name__]
    mends.start()
    imported = [
        (name, module)
        for name, module in list(sys.modules.items())
        if _has_run(module) and name not in ("__main__", "__mp_main__")
    ]
    _adapt_all(imported, have_just_run=False)
