"""Answers a failed lookup, import or call from the table of removed names.

The library always goes first. Only when it has failed, and the program has no guard for that
failure, does the table answer. Nothing is stored under a removed name, so `hasattr`, `dir` and
`find_spec` go on saying that it is missing.
"""

import functools
import importlib
import re
import sys
from types import FrameType, FunctionType, MethodType, ModuleType
from typing import Any, Callable, List, Optional, Type

from ... import settings
from .. import patching
from . import removed
from .removed import Changed, Moved

IGNORE_CATCH_ALLS = "STYLEGAN_OPS_IGNORE_CATCH_ALLS"

_EARLY = r"(^|\.)(dnnlib\.util|\w+_gradfix|basicsr\.data\.degradations)$"
#: The instructions by which source code spells out a name, and what each raises if it is missing.
_LOOKUPS = {"LOAD_ATTR": AttributeError, "LOAD_METHOD": AttributeError, "IMPORT_FROM": ImportError}

_has_seen_stylegan = False


def resolve(target: str) -> Any:
    """The object that the table writes as ``module`` or ``module:attribute``."""
    module, _, attribute = target.partition(":")
    value = importlib.import_module(module)
    return getattr(value, attribute) if attribute else value


def equivalent(row: Moved) -> Any:
    """The first of a row's alternatives that exists here, or None."""
    for target in row.new.split():
        try:
            value = resolve(target)
        except (ImportError, AttributeError):
            continue
        if row.with_submodules:
            for name in ("markers", "requirements", "specifiers", "utils", "version"):
                importlib.import_module(f"{target}.{name}")
        return value
    return None


def note_stylegan() -> None:
    """Say that a function has been recognised, or a plugin served."""
    global _has_seen_stylegan
    _has_seen_stylegan = True


def _is_stylegan(frame: FrameType) -> bool:
    """Whether StyleGAN code has been recognised, or this is the part of it that runs first."""
    return _has_seen_stylegan or bool(re.search(_EARLY, str(frame.f_globals.get("__name__"))))


def may_mend(mend: str, name: str, frame: FrameType, error: Type[BaseException]) -> bool:
    """Whether the program would die of the error that `frame` is about to get for `name`."""
    from . import guards

    guard = guards.find(frame, error)
    if guard is None:
        return True
    is_own = guard.is_aimed and guard.place == f"{frame.f_code.co_filename}:{frame.f_lineno}"
    if mend in removed.NEEDED_TO_START and not is_own and _is_stylegan(frame):
        return True
    if guard.is_aimed:
        settings.report(f"did not mend {name}, as {guard.place} handles the error")
        return False
    if settings.is_on(IGNORE_CATCH_ALLS):
        return True
    settings.tell(
        f"did not mend {name}, as {guard.place} catches every error and may rely on this one. "
        f"If it does not, set {IGNORE_CATCH_ALLS}=1."
    )
    return False


def _offer(name: str, frame: FrameType) -> Any:
    """The equivalent of a dotted name, if the table has one for the module that `frame` runs."""
    _, row = removed.MOVED.get(name, (None, None))
    if row is None or row.only_for not in (None, frame.f_globals.get("__name__")):
        return None
    return equivalent(row)


def _announce(mend: str, place: str) -> None:
    settings.report(f"mended '{mend}' in {place}")


def _answer(name: str, frame: FrameType) -> Any:
    """What a frame gets for a dotted name that it did not find. None leaves it the error."""
    if name not in removed.MOVED:
        return None
    from . import askers

    mend, _ = removed.MOVED[name]
    error = _LOOKUPS.get(askers.instruction(frame))
    if error is None and askers.is_scripting(frame):
        error = RuntimeError
    elif error is None and askers.is_unpickling(frame):
        error = AttributeError
    value = _offer(name, frame) if error and may_mend(mend, name, frame, error) else None
    if value is not None:
        _announce(mend, frame.f_code.co_filename)
    return value


# Names that are missing from a module or a class


def _watch_module(module: ModuleType, home: str) -> None:
    previous = vars(module).get("__getattr__")
    if getattr(previous, "__module__", None) == __name__:
        return

    def __getattr__(attribute: str) -> Any:
        name = f"{home}.{attribute}"
        try:
            if previous is None:
                raise AttributeError(f"module '{module.__name__}' has no attribute '{attribute}'")
            value = previous(attribute)
        except AttributeError:
            value = _answer(name, sys._getframe(1))
            if value is None:
                raise
            return value
        if name in removed.CHANGED:  # scikit-image loads its functions on first use.
            vars(module)[attribute] = value
            _retry_refused(module, attribute, *removed.CHANGED[name])
            return vars(module)[attribute]
        return value

    vars(module)["__getattr__"] = __getattr__


def _watch_class(owner: Any, home: str) -> None:
    def __getattr__(self: Any, attribute: str) -> Any:
        method = _answer(f"{home}.{attribute}", sys._getframe(1))
        if method is None:
            return object.__getattribute__(self, attribute)  # Raises the usual error.
        return MethodType(method, self)

    if not hasattr(owner, "__getattr__"):
        owner.__getattr__ = __getattr__


# Calls that a function refuses


class _EqualToOriginal:
    """Wraps a NumPy function, which other array libraries use as a key to their own versions."""

    def __init__(self, wrapper: Any) -> None:
        self._call: Callable[..., Any] = wrapper
        self.__wrapped__ = wrapper.__wrapped__
        functools.update_wrapper(self, self.__wrapped__)
        vars(self).update(vars(wrapper))

    @property
    def __call__(self) -> Callable[..., Any]:
        """A method's frame would be taken for that of the caller, whose guards count."""
        return self._call

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.__wrapped__

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __reduce__(self) -> Any:
        return self.__wrapped__.__name__


def _has_parameter(function: Callable[..., object], name: str) -> bool:
    """`inspect.signature` would take a noticeable part of our start."""
    while hasattr(function, "__wrapped__"):
        function = function.__wrapped__
    code = getattr(function, "__code__", None)
    return bool(code and name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])


def _retry_refused(owner: Any, attribute: str, mend: str, row: Changed) -> None:
    function = vars(owner).get(attribute) or _inherited(owner, attribute)
    if row.keyword and _has_parameter(function, row.keyword):
        return

    def around(original: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return original(*args, **kwargs)
        except (TypeError, ValueError) as error:
            is_known = re.search(row.refusal, f"{type(error).__name__}: {error}")
            caller = sys._getframe(2)  # The frame between is the wrapper's.
            if not is_known or not may_mend(mend, removed.dotted(row), caller, type(error)):
                raise
        result = resolve(row.retry)(original, *args, **kwargs)
        _announce(mend, removed.home(row))
        return result

    setattr(owner, attribute, function)
    if patching.wrap(owner, attribute, around) and not isinstance(function, FunctionType):
        setattr(owner, attribute, _EqualToOriginal(vars(owner)[attribute]))


def _answer_for_stub(owner: object, attribute: str, mend: str, row: Moved) -> None:
    """torch keeps some removed functions, to raise an error that says so."""

    def around(original: Callable[..., object], *args: object, **kwargs: object) -> object:
        try:
            return original(*args, **kwargs)
        except (RuntimeError, TypeError) as error:  # A stub may lack some of the old parameters.
            caller = sys._getframe(2)  # The frame between is the wrapper's.
            if not may_mend(mend, removed.dotted(row), caller, type(error)):
                raise
        _announce(mend, caller.f_code.co_filename)
        return equivalent(row)(*args, **kwargs)

    patching.wrap(owner, attribute, around)


def _inherited(owner: Any, attribute: str) -> Callable[..., Any]:
    """The method that a class does not define, which depends on the bases of each instance."""

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(super(owner, self), attribute)(*args, **kwargs)

    method.__name__ = attribute
    return method


def watch(module: ModuleType) -> None:
    """Prepare a library's module for the table's rows on it. Doing it again changes nothing."""
    for mend, row in () if isinstance(module, _StandIn) else removed.HOMES.get(module.__name__, ()):
        home, _, path = row.old.partition(":")
        class_name, _, attribute = path.rpartition(".")
        owner = getattr(module, class_name, None) if class_name else module
        if owner is None:
            continue
        original = vars(owner).get(attribute)
        if isinstance(row, Changed) and (original or class_name):
            _retry_refused(owner, attribute, mend, row)
        elif isinstance(row, Moved) and row.may_remain and (original or class_name):
            if isinstance(original, FunctionType):  # Those that work are built in.
                _answer_for_stub(owner, attribute, mend, row)
        elif original is None and class_name:
            _watch_class(owner, f"{home}.{class_name}")
        elif original is None:
            _watch_module(module, home)


# Modules that are missing


def _lineage(module: str) -> List[str]:
    """A module's name, after those of the packages above it."""
    parts = module.split(".")
    return [".".join(parts[: count + 1]) for count in range(len(parts))]


class _StandIn(ModuleType):
    """A module of which the table has only some names. It serves one import statement.

    Nobody else may take it for the whole module, so it withdraws when the first name is taken.
    """

    def __getattr__(self, attribute: str) -> Any:
        value = _answer(f"{self.__name__}.{attribute}", sys._getframe(1))
        if value is None:
            raise AttributeError(f"{self.__name__} is not installed, so it has no {attribute}")
        for name in _lineage(self.__name__):
            if isinstance(sys.modules.get(name), _StandIn):
                del sys.modules[name]
                parent, _, child = name.rpartition(".")
                getattr(sys.modules.get(parent), "__dict__", {}).pop(child, None)
        return value


#: The names that `supplied_module` may answer.
SUPPLIED = {*removed.MOVED, *(name for home in removed.HOMES for name in _lineage(home))}


def supplied_module(name: str) -> Optional[ModuleType]:
    """A module that no finder has, if the table has all that the import statement asks of it."""
    if name not in SUPPLIED:
        return None
    from . import askers

    statement = askers.import_under_way(sys._getframe(), name)
    if statement is None or name not in _lineage(statement.module):
        return None
    frame = statement.frame
    whole = _offer(name, frame)
    wanted = [f"{statement.module}.{each}" for each in statement.names] or [
        old for old, (_, row) in removed.MOVED.items() if row.only_for and removed.home(row) == name
    ]
    has_all = bool(wanted) and all(_offer(each, frame) is not None for each in wanted)
    is_whole = isinstance(whole, ModuleType)
    if not (is_whole or has_all):
        return None
    mend, _ = removed.MOVED[name if is_whole else wanted[0]]
    if not may_mend(mend, name, frame, ModuleNotFoundError):
        return None
    if is_whole:  # It only has another name now.
        _announce(mend, frame.f_code.co_filename)
        module = ModuleType(name)
        vars(module).update(vars(whole), __name__=name, __loader__=None)
    else:
        module = _StandIn(name)
        module.__path__ = []
    return module
