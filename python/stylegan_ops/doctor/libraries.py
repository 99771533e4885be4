"""Whether a name exists in this Python and its libraries, and if not, whether a mend supplies it.

The libraries below are imported to find out. No other package is, and nothing of the repository.
"""

import contextlib
import dis
import functools
import importlib
import importlib.util
import inspect
import io
import logging
import os
import sys
from importlib.machinery import ModuleSpec
from types import FunctionType, ModuleType
from typing import Any, Dict, Iterable, Iterator, List, NamedTuple, Optional, Sequence, Set

from ..dropin.mends import known_errors, lookups, removed

INSPECTED = ("numpy", "PIL", "scipy", "skimage", "matplotlib", "torch", "torchvision")

_STANDARD_LIBRARY = os.path.dirname(inspect.__file__) + os.sep
_ACTS_ON_IMPORT = ("antigravity", "this", "idlelib", "test", "__main__")
# The packages that these repositories often need, and whose name on PyPI is not the module's.
_PACKAGES = {
    # BasicSR's build would fetch a torch of its own.
    **{name: f"--no-build-isolation {name}" for name in ("basicsr", "gfpgan", "realesrgan")},
    "cv2": "opencv-python",
    "dlib": "dlib-bin",
    "imageio": "imageio imageio-ffmpeg",
    "mmcv": "mmcv-lite",
    "mpl_toolkits": "matplotlib",
    "OpenGL": "PyOpenGL",
    "PIL": "pillow",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "PyYAML",
}
_ELSEWHERE = {
    **dict.fromkeys(
        ("dnnlib", "legacy", "model", "models", "op", "torch_utils", "training", "utils"),
        "put the repository that holds it on PYTHONPATH; it is not the one on PyPI",
    ),
    **dict.fromkeys(("kaolin", "nvdiffrast"), "install it from NVIDIA's repository"),
    "clip": "install OpenAI's CLIP from its repository; `clip` on PyPI is something else",
    "pytorch3d": "install a pytorch3d that was built for this torch, or build it from its source",
    "torch": f"install torch ({known_errors.CHOOSE_TORCH})",
}


class Answer(NamedTuple):
    """With neither a cause nor a mend, all is well."""

    cause: str = ""
    remedy: str = ""
    mend: str = ""


@contextlib.contextmanager
def apart_from(repository: str) -> Iterator[None]:
    """Keep the repository off the path, where `python -m` puts it, and the libraries quiet."""
    path, level = sys.path[:], logging.root.manager.disable
    unwanted = {os.path.realpath(repository), os.path.realpath(os.curdir)}
    sys.path[:] = [each for each in path if os.path.realpath(each) not in unwanted]
    logging.disable(logging.WARNING)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            yield
    finally:
        sys.path[:] = path
        logging.disable(level)


def find(top: str) -> Optional[ModuleSpec]:
    """Look for an installed top-level module without importing it."""
    try:
        return importlib.util.find_spec(top)
    except ValueError:  # It is loaded, but was not made by an import.
        return ModuleSpec(top, None)


def is_inspected(spec: ModuleSpec) -> bool:
    origin = spec.origin or ""
    is_standard = origin.startswith(_STANDARD_LIBRARY) and "-packages" not in origin
    is_standard |= origin in ("built-in", "frozen")
    is_mended = spec.name in ("distutils", "pkg_resources")
    return (is_standard and spec.name not in _ACTS_ON_IMPORT) or is_mended or spec.name in INSPECTED


@functools.lru_cache(maxsize=None)
def _load(name: str) -> Any:
    """The module, None if there is none, or the error of one that is broken."""
    try:
        return None if name.endswith(".__main__") else importlib.import_module(name)
    except ModuleNotFoundError as error:
        return None if f"{name}.".startswith(f"{error.name}.") else error
    except Exception as error:
        return error


def _mend_for(name: str) -> str:
    mend, row = removed.MOVED.get(name, ("", None))
    return mend if row and not row.only_for and lookups.equivalent(row) is not None else ""


def _package(top: str) -> str:
    torches = known_errors.installed_torches()
    if top == "torchvision" and torches:  # Or pip would replace torch with the newest.
        return f"torchvision torch=={torches[0].version.partition('+')[0]}"
    return _PACKAGES.get(top, top)


def missing_module(name: str, wanted: Sequence[str] = ()) -> Answer:
    """For a module that does not exist, of which an import statement wants some names."""
    mends = [_mend_for(f"{name}.{each}") for each in wanted]
    mend = _mend_for(name) or (mends and all(mends) and mends[0])
    if mend:
        return Answer(mend=mend)
    top = name.partition(".")[0]
    remedy = removed.advice(name) or ""
    if not remedy and find(top):
        return Answer(f"{name} is missing from the installed {top}", _older(top))
    remedy = remedy or _ELSEWHERE.get(top) or f"pip install {_package(top)}"
    return Answer(f"no module named '{name if find(top) else top}'", remedy)


def _older(top: str) -> str:
    return f"change that line, or install the release of {top} that the repository was written for"


def _broken(name: str, error: Exception) -> Answer:
    top = name.partition(".")[0]
    remedy = known_errors.explain(error)
    if remedy is None and isinstance(error, ModuleNotFoundError):
        remedy = missing_module(str(error.name)).remedy
    reason = f"{type(error).__name__}: {error}".splitlines()[0]
    return Answer(f"{name} can't be imported ({reason})", remedy or f"reinstall {top}")


def _member(module: ModuleType, name: str) -> Any:
    """An attribute or a submodule, given its dotted name. Raises AttributeError for neither."""
    try:
        return getattr(module, name.rpartition(".")[2])
    except (AttributeError, ImportError):
        if _load(name) is None:
            raise AttributeError(name) from None
        return _load(name)


def _missing_name(name: str, whole: str) -> Answer:
    mend = _mend_for(name)
    if mend:
        return Answer(mend=mend)
    advice = removed.advice(whole)
    if advice:
        return Answer(f"{whole} has been removed", advice)
    top = name.partition(".")[0]
    return Answer(f"{name} does not exist here", _older(top if top in INSPECTED else "Python"))


def _only_raises(value: object) -> bool:
    """Whether a function, or the constructor of a class, has no way out but an error."""
    function = vars(value).get("__init__") if isinstance(value, type) else value
    if isinstance(function, FunctionType):
        function = inspect.unwrap(function)
    if not isinstance(function, FunctionType):
        return False
    kinds = {each.opname.partition("_")[0] for each in dis.get_instructions(function)}
    return "RAISE" in kinds and "RETURN" not in kinds and "YIELD" not in kinds


def _stub(name: str, value: object) -> Iterator[Answer]:
    top = name.partition(".")[0]
    if top in INSPECTED and _only_raises(value):
        mend = _mend_for(name)
        cause = f"{name} exists only to raise an error"
        yield Answer(mend=mend) if mend else Answer(cause, removed.advice(name) or _older(top))


@functools.lru_cache(maxsize=None)
def _lost_methods(library: str) -> Dict[str, Answer]:
    """Those that a library's classes no longer have, or have only to raise, by their bare names."""
    found = {}
    for _, row in removed.rows():
        module, _, path = row.old.partition(":")
        owner, _, method = path.rpartition(".")
        if module.partition(".")[0] != library or isinstance(row, removed.Changed):
            continue
        kind = getattr(_load(module), owner, None)
        if isinstance(kind, type) and not hasattr(kind, method):
            found[method] = _missing_name(removed.dotted(row), removed.dotted(row))
    torch = _load("torch") if library == "torch" else None
    for name, method in vars(torch.Tensor).items() if isinstance(torch, ModuleType) else ():
        if isinstance(method, FunctionType):  # It may pass the call on to torch's function.
            stubs = (
                _stub(f"torch.Tensor.{name}", each) for each in (method, vars(torch).get(name))
            )
            found.update((name, answer) for stub in stubs for answer in stub)
    return found


def check_method(name: str, imported: Iterable[str]) -> List[Answer]:
    """For a call on an object of unknown class, in a program that imports some libraries."""
    return [lost[name] for lost in map(_lost_methods, imported) if name in lost]


def check_import(name: str, wanted: Sequence[str]) -> Iterator[Answer]:
    module = _load(name)
    if module is None:
        yield missing_module(name, wanted)
    elif isinstance(module, Exception):
        yield _broken(name, module)
    else:
        for member in (f"{name}.{each}" for each in wanted if each != "*"):
            try:
                yield from _stub(member, _member(module, member))
            except AttributeError:
                yield _missing_name(member, member)


def _parameters(function: Any) -> Optional[Dict[str, inspect.Parameter]]:
    try:
        return dict(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return None


def check_name(whole: str, keywords: Sequence[str], imported: Set[str]) -> Iterator[Answer]:
    """For a dotted name and the keywords of its call, in a file that imports some modules."""
    name, *attributes = whole.split(".")
    value = _load(name)
    for attribute in attributes:
        if type(value) is not ModuleType or name == "sys":  # Others may grow attributes.
            return
        name = f"{name}.{attribute}"
        try:
            value = _member(value, name)
        except AttributeError:
            if name not in imported:  # Or `check_import` has judged it.
                yield _missing_name(name, whole)
            return
    yield from _stub(whole, value)
    parameters = _parameters(value) if keywords else None
    if parameters is None or any(p.kind == p.VAR_KEYWORD for p in parameters.values()):
        return
    _, row = removed.CHANGED.get(whole) or removed.CHANGED.get(f"{whole}.__init__") or ("", None)
    for keyword in keywords:
        if keyword not in parameters and not (row and row.keyword == keyword):
            yield Answer(f"{whole} takes no `{keyword}` here", _older(whole.partition(".")[0]))


def refuses(row: removed.Changed) -> bool:
    """Whether the installed function may refuse the call that a row is about."""
    function = _load(removed.home(row))
    for attribute in row.old.partition(":")[2].split("."):
        function = getattr(function, attribute, None)
    return function is not None and row.keyword not in (_parameters(function) or ())
