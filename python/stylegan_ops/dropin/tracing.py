"""Finds the functions that are worth a trace, and sends their calls to `families.traced`.

A layer is seen when its class is made. That reads no file, and so serves installed packages,
scripts, notebook cells and files that are loaded by their path alike. Every program's classes come
here, so little is imported until one of them is a candidate.
"""

import contextlib
import inspect
import sys
import weakref
from collections import defaultdict
from types import CodeType, FunctionType, ModuleType
from typing import (
    TYPE_CHECKING,
    Callable,
    Container,
    Dict,
    Iterable,
    Iterator,
    List,
    MutableMapping,
    Optional,
    Set,
    Tuple,
    cast,
)

from .. import settings
from ..recognition import candidates
from ..recognition.candidates import Evidence
from .startup._stylegan_ops_startup import is_no_repository

if TYPE_CHECKING:
    from ..reads.redirect import Redirect

_DEEPEST_HELPER = 3
_REDIRECTS = __name__.replace("dropin.tracing", "reads.redirect")

_evidence: MutableMapping[type, Evidence] = weakref.WeakKeyDictionary()
_holders_of_whole_layers: "weakref.WeakSet[type]" = weakref.WeakSet()
_traced: "Dict[FunctionType, Redirect]" = {}
# By module: its classes that are no candidates so far, each with the names that it uses.
_undecided: Dict[str, MutableMapping[type, Set[str]]] = defaultdict(weakref.WeakKeyDictionary)


def _programs_function(value: object) -> Optional[FunctionType]:
    """Under its decorators, if it is the program's."""
    from ..reads import libraries
    from ..reads.snapshot import look

    if type(value) not in (FunctionType, staticmethod):
        return None
    *_, inner = libraries.unwrapped(value)
    if not isinstance(inner, FunctionType) or libraries.is_library(libraries.home_of(inner)):
        return None
    for cell in inner.__closure__ or ():  # As NVlabs' profiling decorator holds it.
        held = look(cell, "cell_contents") if inner.__name__ != inner.__code__.co_name else None
        if isinstance(held, FunctionType) and held.__name__ == inner.__name__:
            return held
    return inner


def _functions_in(values: List[object]) -> Iterator[FunctionType]:
    """Those that are not torch's, with those that they wrap or close over."""
    seen = set()
    for value in values:
        value = value.__func__ if type(value) is staticmethod else value
        if type(value) is FunctionType and value not in seen:
            seen.add(value)
            values.append(vars(value).get("__wrapped__"))
            for cell in value.__closure__ or ():
                with contextlib.suppress(ValueError):  # It is still empty.
                    values.append(cell.cell_contents)
            if not is_no_repository(str(value.__globals__.get("__name__"))):
                yield value


def _own_code(function: FunctionType) -> CodeType:
    redirects = sys.modules.get(_REDIRECTS)  # Until it is loaded, there are none.
    return (redirects.original_of(function) if redirects else function).__code__


def _names_in(code: CodeType) -> Set[str]:
    names = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names |= _names_in(constant)
        elif isinstance(constant, tuple) and "groups" in constant:  # The keywords of a call.
            names.add("groups")
    return names


def _layers_among(values: Iterable[object]) -> List[type]:
    classes = cast("List[type]", [each for each in values if issubclass(type(each), type)])
    return [each for each in classes if issubclass(each, sys.modules["torch"].nn.Module)]


def _survey(kind: type) -> Tuple[Set[str], List[type]]:
    """The names that a class's constructor, `forward` and their helpers use, and the classes
    among those."""
    members, names, held = vars(kind), {kind.__name__}, []
    values = [members.get("__init__"), members.get("forward")]
    for _ in range(_DEEPEST_HELPER):
        functions, values = list(_functions_in(values)), []
        for function in functions:
            new = _names_in(_own_code(function)) - names
            names |= new
            variables = function.__globals__
            values += [members[name] for name in new & members.keys()]
            values += [variables[name] for name in (new & variables.keys()) - members.keys()]
        held += _layers_among(values)
    return names, [each for each in held if each not in kind.__mro__]


def _has_whole_layers(kind: type) -> bool:
    """Whether it is, or holds, a hand-written layer that no trace would take in."""
    from ..families.traced import replaced

    forward = inspect.getattr_static(kind, "forward", None)
    target = replaced.LAYERS.get(id(getattr(forward, "__code__", None)))
    is_one = target is not None and not replaced.may_take_in([target])
    return is_one or any(each in _holders_of_whole_layers for each in kind.__mro__)


def attach(function: Optional[FunctionType], evidence: Evidence) -> None:
    from ..reads.redirect import Redirect, copy_of, redirect_of

    if function is None or not evidence or redirect_of(function) is not None:
        return
    is_deferred = inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function)
    if is_deferred or not function.__code__.co_name.isidentifier():
        return
    from ..families.common import counts
    from ..families.traced import calls, modes

    original = copy_of(function)
    programs = calls.Programs(original, is_stylegan=evidence is Evidence.STYLEGAN)
    if settings.verbose():
        programs.count = counts.counter(function)
    _traced[function] = Redirect(function, original, programs.call, modes.is_eager, False)


def _consider(kind: type, at_least: Evidence = Evidence.NONE, left: Container[object] = ()) -> None:
    names, held = _survey(kind)
    inherited = [_evidence.get(each, Evidence.NONE) for each in kind.__bases__]
    inherited += [_evidence.get(each, Evidence.NONE).of_holder() for each in held]
    evidence = _evidence[kind] = max(candidates.of_class(names), at_least, *inherited)
    undecided = _undecided[kind.__module__]
    if not evidence:
        undecided[kind] = names
        return
    undecided.pop(kind, None)
    forward = _programs_function(vars(kind).get("forward"))
    if any(map(_has_whole_layers, held)):
        _holders_of_whole_layers.add(kind)
    elif forward not in left:
        attach(forward, evidence)
    for holder, used in list(undecided.items()):
        if kind.__name__ in used and evidence.of_holder():
            _consider(holder, evidence.of_holder(), left)


def _on_subclass(kind: type) -> None:
    if not (is_no_repository(str(kind.__module__)) or settings.is_off() or settings.ops_only()):
        _consider(kind)


def watch(torch: ModuleType, has_just_run: bool) -> None:
    """Consider each subclass of `torch.nn.Module`: those that there are, and those to come."""
    base = torch.nn.Module
    earlier = vars(base).get("__init_subclass__")

    def __init_subclass__(kind: type, **options: object) -> None:
        inherited = earlier.__get__(None, kind) if earlier else super(base, kind).__init_subclass__
        inherited(**options)
        _on_subclass(kind)

    if earlier is None or earlier.__func__.__module__ != __name__:
        base.__init_subclass__ = classmethod(cast(Callable[..., None], __init_subclass__))
    classes = [] if has_just_run else [base]
    for kind in classes:
        classes += type.__subclasses__(kind)
        if kind not in _evidence:
            _on_subclass(kind)


def release(module: ModuleType) -> None:
    """Give a module's functions their code back, so that a family may have them first."""
    for function, redirect in _traced.items():
        if function.__globals__ is vars(module) and function.__code__ is redirect.code:
            function.__code__ = redirect.original.__code__


def attach_all(module: ModuleType, left: Container[object], has_plugin: bool) -> List[str]:
    """For a module that has run, all but some functions. Returns the names of the traced ones."""
    variables, ops_only = vars(module), settings.ops_only()
    if "torch" not in sys.modules:
        return []
    for name, value in [] if has_plugin else list(variables.items()):  # No trace enters a plugin.
        function = _programs_function(value)
        is_free = function and function.__globals__ is variables and function not in left
        if function and is_free and (candidates.is_operator(name) or not ops_only):
            attach(function, candidates.of_function(name, _names_in(function.__code__)))
    for layer in [] if ops_only else _layers_among(list(variables.values())):
        for kind in reversed(layer.__mro__):  # NVlabs' decorator makes a subclass.
            if kind.__module__ == module.__name__:
                _consider(kind, left=left)
    return [
        function.__qualname__
        for function, redirect in _traced.items()
        if function.__globals__ is variables and function.__code__ is redirect.code
    ]
