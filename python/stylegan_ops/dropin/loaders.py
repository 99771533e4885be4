"""Hands out our plugins at each of the places where repositories ask for a compiled one."""

import functools
import inspect
import linecache
import os
import re
import sys
from types import FrameType, ModuleType
from typing import Callable, Dict, Hashable, Iterable, List, Mapping, Optional, cast

from .. import families, settings
from ..recognition import extensions, prediction, syntax
from . import patching, plugins
from .mends import guards, lookups

#: What was served under each name, since some loaders go on to import the plugin by that name.
served: Dict[str, ModuleType] = {}

Compile = Callable[[], object]
Arguments = Mapping[str, object]

_PATHS = (str, os.PathLike)
_MMCV_OPERATOR = re.compile(r"fused_?bias_?leakyrelu|upfirdn2d|bias_act|filtered_lrelu", re.I)
_IMPORT_SYSTEM = ("importlib", "_frozen_importlib", "stylegan_ops.", "_stylegan_ops_startup")


def accept(verdict: extensions.Verdict) -> bool:
    """Whether to serve an extension. A near miss is explained, once."""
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
    lookups.note_stylegan()
    served[name] = plugins.build(verdict.plugin, name)
    return served[name]


def _judge(name: object, paths: List[str]) -> Optional[ModuleType]:
    return serve(str(name), extensions.judge(families.catalogue().digests(), str(name), paths))


def _paths(sources: object, folder: object = None) -> List[str]:
    """Nothing, unless it is a path or a list of them. To look into an iterator would use it up."""
    listed = list(sources) if isinstance(sources, (list, tuple, set, frozenset)) else [sources]
    paths = [os.fsdecode(each) for each in (folder or "", *listed) if isinstance(each, _PATHS)]
    return [os.path.join(paths[0], each) for each in paths[1:]] if len(paths) > len(listed) else []


def _intercept(
    module: ModuleType, name: str, choose: Callable[[Arguments, Compile], Optional[ModuleType]]
) -> None:
    """Let `choose` answer calls of a function, given the arguments by name and the call itself."""
    signature = inspect.signature(getattr(module, name))

    def loader(original: Callable[..., object], *args: object, **kwargs: object) -> object:
        compile_ = functools.partial(original, *args, **kwargs)
        try:
            arguments: Arguments = signature.bind(*args, **kwargs).arguments
        except TypeError:  # The function itself says what is wrong with this call.
            arguments = {}
        try:
            plugin = choose(arguments, compile_)
        except Exception as error:  # Said too, since many repositories hide a loader's errors.
            settings.tell(f"could not serve a plugin ({type(error).__name__}: {error})")
            raise
        return compile_() if plugin is None else plugin

    patching.wrap(module, name, loader)


class _Deferred(ModuleType):
    """An extension that is compiled when it is first used."""

    def __init__(self, name: str, compile_: Compile) -> None:
        super().__init__(name)
        self._compiled = functools.lru_cache(maxsize=None)(compile_)

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._compiled(), name)


def _is_for_basicsr_jit() -> bool:
    """With this variable, BasicSR compiles all its extensions on import, used or not."""
    return os.environ.get("BASICSR_JIT") == "True" and "BASICSR_JIT" in _text(_caller())


def intercept_load(cpp_extension: ModuleType) -> None:
    """Intercept ``torch.utils.cpp_extension.load``."""

    def choose(arguments: Arguments, compile_: Compile) -> Optional[ModuleType]:
        # Another library may have wrapped `load` first, behind (*args, **kwargs).
        arguments = {
            **dict(zip(("name", "sources"), cast(Iterable[object], arguments.get("args", ())))),
            **cast(Arguments, arguments.get("kwargs", {})),
            **arguments,
        }
        name, paths = arguments.get("name"), _paths(arguments.get("sources"))
        if not (isinstance(name, str) and paths and arguments.get("is_python_module", True)):
            return None
        plugin = _judge(name, paths)
        return plugin or (_Deferred(name, compile_) if _is_for_basicsr_jit() else None)

    _intercept(cpp_extension, "load", choose)


def intercept_get_plugin(custom_ops: ModuleType) -> None:
    """Intercept NVlabs' ``get_plugin*``, which look for a compiler before they call `load`.

    TensorFlow's function of that name has other parameters, and is left alone.
    """
    answers: Dict[Hashable, Optional[ModuleType]] = {}  # Some wrappers ask again on every call.

    def choose(arguments: Arguments, compile_: Compile) -> Optional[ModuleType]:
        name, folder = str(arguments.get("module_name")), arguments.get("source_dir")
        paths = _paths(arguments.get("sources"), folder)
        if not any(path.endswith(extensions.SOURCE_SUFFIXES) for path in paths):
            return None
        paths += _paths(arguments.get("headers"), folder)
        key = (name, settings.trust(), *paths)
        if key not in answers:
            answers[key] = _judge(name, paths)
        return answers[key]

    for name, function in list(vars(custom_ops).items()):
        if not (name.startswith("get_plugin") and inspect.isfunction(function)):
            continue
        if list(inspect.signature(function).parameters)[:2] == ["module_name", "sources"]:
            _intercept(custom_ops, name, choose)


def _load_ext(original: Callable[..., object], *args: object, **kwargs: object) -> object:
    try:
        return original(*args, **kwargs)
    except ModuleNotFoundError as error:
        if error.name != "mmcv._ext":
            raise
        importer = _caller("mmcv.ops")
        is_wanted = _MMCV_OPERATOR.search(_text(importer))
        if not is_wanted and guards.find(importer, ModuleNotFoundError):
            raise
    from .plugins import mmcv

    settings.report("served StyleGAN's operators to mmcv")
    return mmcv.Extension()


def intercept_load_ext(ext_loader: ModuleType) -> None:
    """Intercept mmcv's ``load_ext``, where mmcv has no compiled part.

    `mmcv._ext` stays missing, so that code which looks for it still does without.
    """
    patching.wrap(ext_loader, "load_ext", _load_ext)


def forget_failure(module: ModuleType, source: syntax.Source, verdict: extensions.Verdict) -> None:
    """Let a wrapper that gave up on its plugin before `install()` have it after all."""
    names = vars(module)
    if names.get("_inited") is True and names.get("_plugin", module) is None:
        names["_inited"] = False
    prebuilt = extensions.prebuilt_import(source)
    if prebuilt is not None and prebuilt[0] not in names:
        names[prebuilt[0]] = serve(prebuilt[1], verdict)


def _caller(*skipped: str) -> FrameType:
    """The innermost frame that is neither ours, the import system's nor in a skipped package."""
    frame, skipped = sys._getframe(), (*skipped, *_IMPORT_SYSTEM)
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(skipped):
        frame = frame.f_back
    return frame


def _text(frame: FrameType) -> str:
    return "".join(linecache.getlines(frame.f_code.co_filename))


def answer_import(name: str, is_missing: bool) -> Optional[ModuleType]:
    """Our plugin for a module that is missing or compiled, if it is one that we serve."""
    if is_missing and name in served:
        return served[name]
    importer = os.path.abspath(_caller().f_code.co_filename)
    verdict = prediction.supplied(families.catalogue(), name, importer)
    return verdict and serve(name.rpartition(".")[2], verdict)
