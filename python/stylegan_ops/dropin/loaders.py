"""Hands out our plugins at each of the places where repositories ask for a compiled one."""

import functools
import inspect
import os
import sys
from types import ModuleType
from typing import Any, Callable, Dict, Hashable, List, Optional

from . import extensions, plugins, recognition, settings, syntax

#: What was served under each name, since some loaders go on to import the plugin by that name.
served: Dict[str, ModuleType] = {}

_MARK = "_stylegan_ops_loader"
_IMPORT_SYSTEM = ("importlib", "_frozen_importlib", "stylegan_ops.", "_stylegan_ops_startup")


def accept(verdict: extensions.Verdict) -> bool:
    """Whether to stand in for an extension. A near miss is explained, once."""
    if verdict.plugin is not None and not verdict.served:
        settings.tell(verdict.refusal(), key=verdict.identity)
    return verdict.served


def serve(name: str, verdict: extensions.Verdict) -> Optional[ModuleType]:
    """Our plugin under `name`, or None if the extension is for the real compiler."""
    folder = os.path.dirname(next(iter(verdict.sources), ""))
    if not accept(verdict) or verdict.plugin is None:
        settings.report(f"left the extension '{name}' of {folder} to the compiler")
        return None
    settings.report(
        f"served the plugin '{name}' of {folder}" + (", on trust" if verdict.unfamiliar else "")
    )
    served[name] = plugins.build(verdict.plugin, name)
    return served[name]


def _paths(sources: Any, folder: Any = None) -> List[str]:
    if isinstance(sources, (str, os.PathLike)):
        sources = [sources]
    return [os.path.join(folder or "", os.fspath(source)) for source in sources or ()]


def _intercept(
    module: ModuleType, name: str, choose: Callable[[Dict[str, Any]], Optional[ModuleType]]
) -> None:
    """Let `choose` answer calls of a function, given its arguments by name, or else pass."""
    original = getattr(module, name)
    if getattr(original, _MARK, False):
        return
    signature = inspect.signature(original)

    @functools.wraps(original)
    def loader(*args: Any, **kwargs: Any) -> Any:
        try:
            plugin = choose(signature.bind(*args, **kwargs).arguments)
        except (TypeError, KeyError):  # Not the call that we know: the function itself decides.
            plugin = None
        return original(*args, **kwargs) if plugin is None else plugin

    setattr(loader, _MARK, True)
    setattr(module, name, loader)


def intercept_load(cpp_extension: ModuleType) -> None:
    """Intercept ``torch.utils.cpp_extension.load``."""

    def choose(arguments: Dict[str, Any]) -> Optional[ModuleType]:
        # Another library may have wrapped `load` first, behind (*args, **kwargs).
        arguments = {
            **dict(zip(("name", "sources"), arguments.get("args", ()))),
            **arguments.get("kwargs", {}),
            **arguments,
        }
        if not arguments.get("is_python_module", True) or not arguments.get("sources"):
            return None
        name = arguments["name"]
        return serve(name, extensions.judge(name, _paths(arguments["sources"])))

    _intercept(cpp_extension, "load", choose)


def intercept_get_plugin(custom_ops: ModuleType) -> None:
    """Intercept NVlabs' ``get_plugin*``, which look for a compiler before they call `load`.

    TensorFlow's function of that name has other parameters, and is left alone.
    """
    answers: Dict[Hashable, Optional[ModuleType]] = {}  # Some wrappers ask again on every call.

    def choose(arguments: Dict[str, Any]) -> Optional[ModuleType]:
        name, folder = arguments["module_name"], arguments.get("source_dir")
        paths = _paths(arguments["sources"], folder) + _paths(arguments.get("headers"), folder)
        if not any(path.endswith(extensions.SOURCE_SUFFIXES) for path in paths):
            return None
        key = (name, settings.trust(), *paths)
        if key not in answers:
            answers[key] = serve(name, extensions.judge(name, paths))
        return answers[key]

    for name, function in list(vars(custom_ops).items()):
        if not (name.startswith("get_plugin") and inspect.isfunction(function)):
            continue
        if list(inspect.signature(function).parameters)[:2] == ["module_name", "sources"]:
            _intercept(custom_ops, name, choose)


def forget_failure(module: ModuleType, source: syntax.Source, verdict: extensions.Verdict) -> None:
    """Let a wrapper that gave up on its plugin before `install()` have it after all."""
    names = vars(module)
    if names.get("_inited") is True and names.get("_plugin", module) is None:
        names["_inited"] = False
    prebuilt = extensions.prebuilt_import(source)
    if prebuilt is not None and prebuilt[0] not in names:
        names[prebuilt[0]] = serve(prebuilt[1], verdict)


def _importer() -> str:
    """The file whose import statement is being answered."""
    frame: Any = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_IMPORT_SYSTEM):
        frame = frame.f_back
    return os.path.abspath(str(frame.f_code.co_filename))


def answer_import(name: str, is_missing: bool) -> Optional[ModuleType]:
    """Our plugin for a module that is missing or compiled, if it is one that we stand in for."""
    if is_missing and name in served:
        return served[name]
    verdict = recognition.supplied(name, _importer())
    return verdict and serve(name.rpartition(".")[2], verdict)
