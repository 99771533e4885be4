"""Stand-ins for the few names that repositories take from modules that no longer exist.

A stand-in answers one unguarded ``from module import name`` and then leaves sys.modules. Code that
tests for such a module, or wants more of it, still finds that it is missing.
"""

import functools
import importlib
import linecache
import re
import sys
from types import FrameType, ModuleType
from typing import Any, Callable, Dict, List, Optional, Tuple

#: For each module and name, a function that gives the name's value.
Offers = Dict[Tuple[str, str], Callable[[], Any]]

_ANY = "*"
_STATEMENT = re.compile(r"from ([\w.]+) import (\w+)(?: as \w+)?\s*(?:#.*)?$")
_VERSION = re.compile(r"v?(\d+(?:\.\d+)*)(?:[._-]?(dev|a|b|rc|post)(\d*))?")
_PHASES = ("dev", "a", "b", "rc", None, "post")


@functools.total_ordering
class Version:
    """A version that can be compared with another. A local part such as ``+cu118`` is ignored."""

    def __init__(self, text: str) -> None:
        match = _VERSION.match(str(text))
        if match is None:
            raise ValueError(f"not a version: {text!r}")
        release = re.sub(r"(\.0+)+$", "", match.group(1)).split(".")
        self._text = str(text)
        self._key = (
            tuple(map(int, release)),
            _PHASES.index(match.group(2)),
            int(match.group(3) or 0),
        )

    def __str__(self) -> str:
        return self._text

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, (str, Version)):
            return NotImplemented
        return self._key == Version(str(other))._key

    def __lt__(self, other: object) -> bool:
        return self._key < Version(str(other))._key


def strtobool(text: str) -> int:
    for value, words in enumerate(("n no f false off 0", "y yes t true on 1")):
        if text.lower() in words.split():
            return value
    raise ValueError(f"{text!r} means neither yes nor no")


def _packaging() -> ModuleType:
    importlib.import_module("packaging.version")
    return sys.modules["packaging"]


PKG_RESOURCES: Offers = {
    ("pkg_resources", "parse_version"): lambda: Version,
    ("pkg_resources", "packaging"): _packaging,  # For cpp_extension.py of torch 1.11 to 2.1.
}
DISTUTILS: Offers = {
    ("distutils.util", "strtobool"): lambda: strtobool,
    ("distutils.version", "LooseVersion"): lambda: Version,
}
FUNCTIONAL_TENSOR: Offers = {
    ("torchvision.transforms.functional_tensor", "rgb_to_grayscale"): lambda: (
        importlib.import_module("torchvision.transforms.functional").rgb_to_grayscale
    )
}
# While it is imported, cpp_extension.py takes only base classes, and `load` has no use for them.
SETUPTOOLS: Offers = {
    (module, _ANY): lambda: type("Missing", (), {})
    for module in ("setuptools", "setuptools.command.build_ext")
}


def _importer() -> Optional[FrameType]:
    """The frame of the innermost module that is being run."""
    frame: Optional[FrameType] = sys._getframe()
    while frame is not None and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return frame


def _request(frame: FrameType) -> Optional[Tuple[str, str]]:
    """The module and the name that the frame's current line imports, if it is an unguarded one."""
    line = linecache.getline(frame.f_code.co_filename, frame.f_lineno)
    if line.startswith(("import setuptools", "from setuptools")):
        is_torch = frame.f_globals.get("__name__") == "torch.utils.cpp_extension"
        return (line.split()[1], _ANY) if is_torch else None
    statement = _STATEMENT.match(line)
    return (statement.group(1), statement.group(2)) if statement else None


def _lineage(module: str) -> List[str]:
    """A module's name, after those of the packages above it."""
    parts = module.split(".")
    return [".".join(parts[: count + 1]) for count in range(len(parts))]


def stand_in(name: str, offers: Offers, announce: Callable[[str], None]) -> Optional[ModuleType]:
    """The module `name`, if the statement that imports it wants one of `offers` from it."""
    frame = _importer() if any(name in _lineage(module) for module, _ in offers) else None
    request = _request(frame) if frame else None
    if not frame or not request or request not in offers or name not in _lineage(request[0]):
        return None
    (source, wanted), path = request, frame.f_code.co_filename

    class StandIn(ModuleType):
        def __getattr__(self, attribute: str) -> Any:
            is_any = wanted == _ANY and attribute[0] != "_" and _importer() is frame
            if attribute != wanted and not is_any:
                raise AttributeError(f"{name} is not installed, so it has no {attribute}")
            for each in _lineage(source):
                if type(sys.modules.get(each)).__qualname__ == StandIn.__qualname__:
                    del sys.modules[each]
            announce(path)
            return offers[source, wanted]()

    module = StandIn(name)
    if name != source or wanted == _ANY:
        module.__path__ = []
    return module
