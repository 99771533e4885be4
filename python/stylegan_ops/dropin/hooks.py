"""Watches imports, and applies the loaders, the rebinding and the mends where they are due."""

import sys
import threading
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from types import ModuleType
from typing import Any, Optional, Sequence

from . import digests, loaders, mends, rebinding, recognition
from .startup._stylegan_ops_startup import find_elsewhere, is_watched, run_after

_CPP_EXTENSION = "torch.utils.cpp_extension"
_lock = threading.RLock()


def _concerns_us(name: str) -> bool:
    return name == _CPP_EXTENSION or name in mends.LIBRARY_MODULES or is_watched(name)


def adapt(module: ModuleType) -> None:
    """Do all that is due to a module that has run. Doing it again changes nothing."""
    if module.__name__ == _CPP_EXTENSION:
        loaders.intercept_load(module)
    elif module.__name__ in mends.LIBRARY_MODULES:
        mends.mend_library(module)
    else:
        path = vars(module).get("__file__") or ""
        try:
            text = digests.read(path) if path.endswith(".py") else ""
        except OSError:  # It came from an archive.
            text = ""
        loaders.intercept_get_plugin(module)
        mends.mend_repository(module, text)
        verdict, dialect = recognition.plan(path, text)
        if verdict is not None and loaders.accept(verdict):
            loaders.forget_failure(module, text, verdict)
        if dialect is not None:
            rebinding.rebind(module, dialect)


class _Ready:
    """A loader for a module that has been made already."""

    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self._module

    def exec_module(self, module: ModuleType) -> None:
        pass


def _spec_for(name: str, module: Optional[ModuleType]) -> Optional[ModuleSpec]:
    loader: Any = None if module is None else _Ready(module)
    return loader and ModuleSpec(name, loader, origin="stylegan-ops")


class _Watcher:
    """The first finder: it lets the others find a module, and follows up on it."""

    def find_spec(
        self, name: str, path: Optional[Sequence[str]] = None, target: Optional[ModuleType] = None
    ) -> Optional[ModuleSpec]:
        if not _concerns_us(name):
            return None
        spec = find_elsewhere(self, name, path, target)
        stem = name.rpartition(".")[2]
        is_python = spec is not None and not isinstance(spec.loader, ExtensionFileLoader)
        if recognition.is_prebuilt_name(stem) and path and not is_python:
            verdict = recognition.judge_prebuilt(stem, next(iter(path)))
            return _spec_for(name, loaders.serve(stem, verdict)) or spec
        return spec and run_after(spec, adapt)


class _LastResort:
    """The last finder. It sees only imports that would fail, so it can shadow nothing."""

    def find_spec(
        self, name: str, path: Optional[Sequence[str]] = None, target: Optional[ModuleType] = None
    ) -> Optional[ModuleSpec]:
        module = loaders.served.get(name) or mends.stand_in(name)
        if module is None or find_elsewhere(self, name, path, target):
            return None
        return _spec_for(name, module)


_watcher, _last_resort = _Watcher(), _LastResort()


def _is_running(module: ModuleType) -> bool:
    """Whether its import is under way. The start-up hook follows up on such a module."""
    return bool(getattr(module.__spec__, "_initializing", False))


def activate() -> None:
    """Watch imports from now on, and catch up on the modules that have been imported."""
    with _lock:
        if _watcher not in sys.meta_path:
            sys.meta_path.insert(0, _watcher)
        if _last_resort not in sys.meta_path:
            sys.meta_path.append(_last_resort)
    for name, module in list(sys.modules.items()):
        if _concerns_us(name) and isinstance(module, ModuleType) and not _is_running(module):
            adapt(module)
