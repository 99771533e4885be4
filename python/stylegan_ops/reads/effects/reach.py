"""Follows the names on the lines that ran to all that a call can reach."""

import builtins
import collections
import functools
import sys
from types import FunctionType, MethodType, ModuleType
from typing import (
    Any,
    Callable,
    Dict,
    Iterable,
    List,
    Mapping,
    Optional,
    Sequence,
    Set,
    Tuple,
    Union,
)

import torch
from torch import Tensor
from torch.nn import Module

from .. import bytecode, libraries, modules, walk
from ..redirect import Redirect, redirect_of
from ..snapshot import MISSING, Read, look
from . import mentions, purity
from .contents import Contents, Parts, View
from .tracing import Line, Ran, Trace

_MOST_OBJECTS = 50000
_MOST_HOST_VALUES = 4096  # In one array or tensor, which is compared at every replay.
_CALL_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_ALL_HOOKS = frozenset(key for key in vars(Module()) if key.endswith("_hooks"))
_CONTAINERS = (dict, list, tuple, set, frozenset, collections.deque)

#: Who may use an object: a line of the program; True for one of torch's layers; or None if only our
#: own code may, which reads plain data and nothing else.
User = Union[Line, bool, None]


class Unproven(Exception):
    """The call can't be shown to be pure. The message completes "because ..."."""


def reach(
    trace: Trace,
    module: Optional[Module],
    others: Sequence[object],
    is_on_device: Callable[[Tensor], bool],
) -> Contents:
    """All that a call with this trace can reach from a module and other objects. Raises Unproven.

    The module's own hooks are left out, since they run outside its `forward`.
    """
    return _Walk(trace, module, is_on_device).finish(others)


def _refuse(user: User, deed: str) -> None:
    if user is not None:
        raise Unproven(f"{'it' if user is True else user} {deed}")


def _is_library(value: object) -> bool:
    return libraries.is_library(libraries.home_of(value))


class _Walk:
    def __init__(
        self, trace: Trace, root: Optional[Module], is_on_device: Callable[[Tensor], bool]
    ) -> None:
        self._ran = list(trace.ran.values())
        self._root, self._is_on_device = root, is_on_device
        self._parts = Parts()
        self._codes = {id(ran.code) for ran in self._ran}
        self._accounted: Set[int] = set()  # Code whose cells and defaults have been followed.
        self._is_used: Dict[int, bool] = {}  # For each object seen: whether it had a user.
        self._users: Dict[str, User] = {}  # Of each attribute.
        self._reflects: Optional[Line] = None
        self._idle: List[Tuple[str, FunctionType]] = []  # Those that did not run, with their names.
        self._replaced: Set[str] = set()  # The attributes that replaced code names.

    def finish(self, others: Sequence[object]) -> Contents:
        if any(modules.GLOBAL_HOOKS):
            raise Unproven("a hook on all modules has to run")
        self._parts.empty += [
            View(hooks, "a hook on all modules") for hooks in modules.GLOBAL_HOOKS
        ]
        for ran in self._ran:
            self._note_names(ran)
        for ran in self._ran:
            self._add_globals(ran)
        if self._root is not None:
            self._add_instance(self._root, "self", True, True)
        for other in (Tensor, *others):
            self._add(other, "an argument", True)
        self._add_inlined()
        self._parts.names.update(self._parts.lines, self._replaced)
        for ran in self._ran:
            if ran.home.startswith(purity.IMPURE_CODE):
                raise Unproven(f"it runs {ran.home}")
            if ran.is_programs and id(ran.code) not in self._accounted:
                line = Line(ran.code, ran.code.co_firstlineno)
                raise Unproven(f"{line} runs, and it is not known from where")
        return Contents(self._parts)

    def _note_names(self, ran: Ran) -> None:
        if ran.home.startswith("torch.nn."):
            for name in ran.code.co_names:
                self._users.setdefault(name, True)
        if not ran.is_programs:
            return
        self._accounted.update(map(id, list(bytecode.nested(ran.code))[1:]))
        keywords = [k for each in ran.code.co_consts if isinstance(each, tuple) for k in each]
        if "non_blocking" in keywords or "pin_memory" in keywords:
            _refuse(Line(ran.code, ran.code.co_firstlineno), "may copy without waiting")
        for kind, (name, *_), number, assigns in mentions.on_lines(ran.code, ran.lines):
            line = Line(ran.code, number)
            if assigns or name not in self._parts.lines:
                self._parts.lines[name] = line
            if name in purity.REFLECTION:
                self._reflects = line
            if kind == mentions.ATTRIBUTE:
                self._users[name] = line
                if name in purity.IMPURE_ATTRIBUTES:
                    _refuse(line, f"uses .{name}")

    def _add_globals(self, ran: Ran) -> None:
        if ran.is_programs:
            for kind, path, number, _ in mentions.on_lines(ran.code, ran.lines):
                line = Line(ran.code, number)
                if kind == mentions.GLOBAL:
                    self._add_path(ran, path, line)
                elif kind == mentions.IMPORT:
                    package = libraries.package_of(path[0])
                    self._demand_pure(sys.modules.get(package), package, line)
        elif ran.code.co_filename == "<stylegan_ops.reads>":  # A replacement asked it.
            self._parts.guards.append(ran.variables["holds"])
        elif ran.home.startswith("torch.nn."):  # The program may patch what these call.
            for kind, path, _, _ in mentions.anywhere(ran.code):
                if kind == mentions.GLOBAL:
                    self._add_path(ran, path, None)

    def _add_path(self, ran: Ran, path: Sequence[str], user: Optional[Line]) -> None:
        name, value = path[0], look(ran.variables, path[0])
        places = [Read(ran.variables, name, value, name, ran.home, ran.code)]
        if value is MISSING:
            value = look(vars(builtins), name)
            places.append(Read(vars(builtins), name, value, name, "builtins", ran.code))
        for key in path[1:]:
            if not isinstance(value, ModuleType):
                break
            if (value.__name__, key) in purity.UNWATCHED:
                value = None
                break
            name = f"{name}.{key}"
            places += walk.attribute(value, key, name, ran.code)
            if places[-1].value is not MISSING or user is None:
                value = places[-1].value
            else:  # The module computes it.
                value = getattr(value, key, MISSING)
                if value is not MISSING and not callable(value):
                    _refuse(user, f"reads {name}, which may change unseen")
        self._parts.places += places
        if isinstance(value, Tensor):
            self._parts.slots.append((places[-1].holder, places[-1].key))
        if user is not None or isinstance(value, FunctionType):
            self._add(value, name, user)

    def _add(self, value: object, name: str, user: User) -> None:
        kind = type(value)
        if value is MISSING or purity.is_constant_type(kind):
            return
        if value is self._root:
            raise Unproven("it holds a reference to itself, so its graphs could not be freed")
        was_used = self._is_used.get(id(value))
        if was_used or (was_used is False and user is None):
            return
        is_new, self._is_used[id(value)] = was_used is None, user is not None
        if len(self._is_used) > _MOST_OBJECTS:
            raise Unproven("it reaches too many objects to check at every call")
        if isinstance(value, Tensor):
            self._add_tensor(value, name, user, is_new)
        elif purity.is_array(value):
            self._add_array(value, name, user, is_new)
        elif isinstance(value, FunctionType):
            self._add_function(value, name, user)
        elif isinstance(value, Redirect):
            self._add_redirect(value)
        elif isinstance(value, type):
            self._add_class(value, name, user, is_new)
        elif isinstance(value, (staticmethod, classmethod)):
            self._add(value.__func__, name, user)
        elif isinstance(value, property):
            self._add_all((value.fget, value.fset, value.fdel), name, user)
        elif isinstance(value, MethodType):
            self._add_all((value.__func__, value.__self__), name, user)
        elif isinstance(value, functools.partial):
            self._add_all((value.func, value.args, value.keywords), name, user)
        elif isinstance(value, slice):
            self._add_all((value.start, value.stop, value.step), name, user)
        elif isinstance(value, ModuleType):
            self._add_module(value, name, user)
        elif isinstance(value, _CONTAINERS) or not _is_library(value) or purity.holds_data(kind):
            self._add_instance(value, name, user, is_new)
        else:
            self._demand_pure(value, name, user)

    def _add_all(self, values: Iterable[object], name: str, user: User) -> None:
        for value in values:
            self._add(value, name, user)

    def _add_module(self, module: ModuleType, name: str, user: User) -> None:
        """One that is used as an object, and not only as the start of a dotted name."""
        is_library = libraries.is_library(module.__name__)
        if is_library:
            self._demand_pure(module, name, user)
        if user is not None:
            self._add_attributes(vars(module), name, True, is_judged=not is_library)

    def _demand_pure(self, value: object, name: str, user: User) -> None:
        if not purity.is_pure(value):
            _refuse(user, f"uses {name}, which is not known to be pure")

    def _add_array(self, array: Any, name: str, user: User, is_new: bool) -> None:
        if array.size > _MOST_HOST_VALUES or array.dtype.hasobject:
            _refuse(user, f"uses {name}, an array that is too large to compare at every call")
        elif is_new:
            self._parts.host_data.append((array, name))

    def _add_tensor(self, tensor: Tensor, name: str, user: User, is_new: bool) -> None:
        if type(tensor) not in (Tensor, torch.nn.Parameter) or tensor.layout != torch.strided:
            _refuse(user, f"uses {name}, a sparse tensor or a subclass of Tensor")
            return
        self._add_attributes(vars(tensor), name, is_new)
        is_small = tensor.numel() <= _MOST_HOST_VALUES and not tensor.requires_grad
        if self._is_on_device(tensor):
            self._parts.tensors += [tensor] * is_new
        elif is_small and tensor.device.type == "cpu":
            self._parts.host_data += [(tensor, name)] * is_new
        else:  # NVlabs' classes keep copies of their constructors' arguments, layers too.
            self._parts.unread[id(tensor)] = name

    def _add_function(self, function: FunctionType, name: str, user: User) -> None:
        """One that did not run can do no harm, as long as it stays what it is."""
        code, home = function.__code__, libraries.home_of(function)
        if libraries.is_library(home):
            if home.startswith(purity.WRAPPERS) and "__wrapped__" in vars(function):
                self._add(vars(function)["__wrapped__"], name, user)
            elif id(code) in self._codes:
                self._demand_pure(function, name, user)
            return
        redirect = redirect_of(function)
        if redirect is None and id(code) not in self._codes:
            self._idle.append((name, function))
            return
        self._accounted.add(id(code))
        user = Line(code, code.co_firstlineno)
        for key in "__code__", "__defaults__", "__kwdefaults__":
            self._parts.places.append(Read(function, key, look(function, key), name, home, code))
        name = f"a default of {code.co_name}"
        self._parts.lines[name] = user
        self._add_all((redirect, function.__defaults__, function.__kwdefaults__), name, user)
        self._add_attributes(vars(function), name, True)
        for variable, cell in zip(code.co_freevars, function.__closure__ or ()):
            value = look(cell, "cell_contents")
            self._parts.places.append(Read(cell, "cell_contents", value, variable, home, code))
            self._parts.lines.setdefault(variable, user)
            self._add(value, variable, user)

    def _add_redirect(self, redirect: Redirect) -> None:
        """Ours may read all that the original would."""
        self._accounted.add(id(redirect.code))
        self._add(redirect.original, redirect.original.__name__, None)
        self._replaced.add("forward")
        self._add_reads(redirect.original)

    def _add_inlined(self) -> None:
        """Ours may also do the work of the methods and layers that the original would call."""
        while any(name in self._replaced for name, _ in self._idle):
            idle, self._idle = self._idle, []
            for name, function in idle:
                if name in self._replaced:
                    self._add_reads(function)
                else:
                    self._idle.append((name, function))

    def _add_reads(self, function: FunctionType) -> None:
        """Watch all that a function would read, whichever branches ran."""
        for read in walk.follow([function]):
            names = bytecode.names_in(read.reader)
            attributes = names.own_attributes | names.other_attributes
            self._replaced |= attributes - purity.IMPURE_ATTRIBUTES
            self._parts.names.add(read.key)
            if (read.home, read.key) not in purity.UNWATCHED:
                self._parts.places.append(read)
                if isinstance(read.value, Tensor) and isinstance(read.holder, dict):
                    self._parts.slots.append((read.holder, read.key))
                self._add(read.value, read.name, None)

    def _add_class(self, kind: type, name: str, user: User, is_new: bool) -> None:
        is_library = _is_library(kind)
        if is_library:
            self._demand_pure(kind, name, user)
        elif vars(kind).get("__slots__"):
            _refuse(user, f"uses {name}, whose slots can't be compared")
        if not is_library or issubclass(kind, (Module, Tensor)):
            self._add_attributes(vars(kind), kind.__name__, is_new, is_judged=not is_library)
        if is_library and kind is not Module and issubclass(kind, Module):
            self._idle += [pair for pair in vars(kind).items() if type(pair[1]) is FunctionType]
        for base in kind.__bases__:
            if base is not object and not (is_library and not issubclass(base, Module)):
                self._add(base, f"{name}, a {base.__name__}", user)

    def _add_instance(self, value: object, name: str, user: User, is_new: bool) -> None:
        kind = type(value)
        self._add(kind, f"{name} (a {kind.__name__})", user)
        if isinstance(value, _CONTAINERS):
            self._add_items(value, name, user, is_new)
            if _is_library(kind):
                return
        elif not hasattr(value, "__dict__"):
            return _refuse(user, f"uses {name}, a {kind.__name__}, whose state can't be compared")
        if isinstance(value, Module) and value is not self._root:
            if modules.has_hooks(value):
                raise Unproven(f"a hook on its {kind.__name__} has to run")
            hooks = [vars(value)[key] for key in _CALL_HOOKS if key in vars(value)]
            self._parts.empty += [View(each, "a hook") for each in hooks * is_new]
        self._parts.objects += [value] * (is_new and value is not self._root)
        return self._add_attributes(getattr(value, "__dict__", {}), name, is_new)

    def _watch(self, container: object, view: View) -> None:
        if view.items:
            self._parts.views.append(view)
        else:
            self._parts.empty.append(view._replace(items=container))  # type: ignore[arg-type]

    def _add_items(self, container: object, name: str, user: User, is_new: bool) -> None:
        if isinstance(container, dict):
            pairs = list(dict.items(container))
            self._add_all(dict.keys(container), name, user)
        else:
            pairs = list(enumerate(container))  # type: ignore[arg-type]
        if is_new and not isinstance(container, (tuple, frozenset)):
            self._watch(container, View(container, name))  # type: ignore[arg-type]
            if pairs and isinstance(container, dict):
                keys = container if name in ("_parameters", "_buffers", "_modules") else ()
                self._watch(container, View(container.values(), name, keys))
        for key, value in pairs:
            if is_new and isinstance(value, Tensor) and isinstance(container, (dict, list)):
                self._parts.slots.append((container, key))
            self._add(
                value,
                key if isinstance(value, (Tensor, Module)) and isinstance(key, str) else name,
                user,
            )

    def _add_attributes(
        self, attributes: Mapping[str, object], name: str, is_new: bool, is_judged: bool = True
    ) -> None:
        """Of a library's class or module, only the functions that the program put there count."""
        if is_new:
            self._watch(attributes, View(attributes.values(), name, attributes.keys()))
        is_class = not isinstance(attributes, dict)
        for key, value in list(attributes.items()):
            if key in _ALL_HOOKS or not (is_judged or walk.functions_in(value, 0)):
                continue
            is_special = key.startswith("__") or (is_class and key.startswith("_"))
            if is_new and isinstance(value, Tensor) and not is_class:
                self._parts.slots.append((attributes, key))
            user = self._users.get(key) or (None if is_special else self._reflects)
            if key in ("_parameters", "_buffers", "_modules"):
                user = True
            if not key.startswith("__") or walk.functions_in(value, 0):
                self._add(value, key, user)
