"""Hands out our plugins at each of the places where repositories ask for a compiled one."""

import functools
import inspect
import os
from types import ModuleType
from typing import Any, Callable, Dict, Hashable, List, Optional

from . import plugins, recognition, settings

#: What was served under each name, since some loaders go on to import the plugin by that name.
served: Dict[str, ModuleType] = {}

_MARK = "_stylegan_ops_loader"


def accept(verdict: recognition.Verdict) -> bool:
    """Whether to stand in for an extension. A near miss is explained, once."""
    if verdict.plugin is not None and not verdict.served:
        settings.tell(verdict.refusal(), key=verdict.identity)
    return verdict.served


def serve(name: str, verdict: recognition.Verdict) -> Optional[ModuleType]:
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
        plugin = choose(signature.bind(*args, **kwargs).arguments)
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
        return serve(name, recognition.judge(name, _paths(arguments["sources"])))

    _intercept(cpp_extension, "load", choose)


def intercept_get_plugin(custom_ops: ModuleType) -> None:
    """Intercept NVlabs' ``get_plugin*``, which look for a compiler before they call `load`.

    TensorFlow's function of that name has other parameters, and is left alone.
    """
    answers: Dict[Hashable, Optional[ModuleType]] = {}  # Some wrappers ask again on every call.

    def choose(arguments: Dict[str, Any]) -> Optional[ModuleType]:
        name, folder = arguments["module_name"], arguments.get("source_dir")
        paths = _paths(arguments["sources"], folder) + _paths(arguments.get("headers"), folder)
        key = (name, settings.trust(), *paths)
        if key not in answers:
            answers[key] = serve(name, recognition.judge(name, paths))
        return answers[key]

    for name, function in list(vars(custom_ops).items()):
        if not (name.startswith("get_plugin") and inspect.isfunction(function)):
            continue
        if list(inspect.signature(function).parameters)[:2] == ["module_name", "sources"]:
            _intercept(custom_ops, name, choose)


def forget_failure(module: ModuleType, text: str, verdict: recognition.Verdict) -> None:
    """Let a wrapper that gave up on its plugin before `install()` have it after all."""
    names = vars(module)
    if names.get("_inited") is True and names.get("_plugin", module) is None:
        names["_inited"] = False
    name = recognition.prebuilt_import(text)
    if name is not None and name not in names:
        names[name] = serve(name, verdict)
