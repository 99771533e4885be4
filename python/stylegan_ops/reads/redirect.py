"""Takes over the calls of a program's function, which stays the same object.

Only its code changes, to one line that chooses between ours and a copy of the original. So it keeps
its signature, defaults, decorators and name in pickles, and earlier imports of it are served too.
IPython's `%autoreload`, which moves code from one function to another, finds nothing out of place.
"""

import inspect
import itertools
from types import CodeType, FunctionType, SimpleNamespace
from typing import Callable, Dict, List, Optional, Tuple

_numbers = itertools.count()
_by_code: Dict[int, "Redirect"] = {}  # By identity: to hash a code object is slow.


def _parameters(code: CodeType) -> Tuple[List[str], List[str]]:
    """Its parameters as a `def` lists them, and as a call passes them on."""
    names = iter(code.co_varnames)
    passed = list(itertools.islice(names, code.co_argcount))
    keywords = list(itertools.islice(names, code.co_kwonlyargcount))
    many = ["*" + next(names)] if code.co_flags & inspect.CO_VARARGS else []
    options = ["**" + next(names)] if code.co_flags & inspect.CO_VARKEYWORDS else []
    listed = [*passed, *(many or ["*"] * bool(keywords)), *keywords, *options]
    if getattr(code, "co_posonlyargcount", 0):
        listed.insert(code.co_posonlyargcount, "/")
    return listed, [*passed, *many, *(f"{name}={name}" for name in keywords), *options]


def copy_of(function: FunctionType) -> FunctionType:
    """Another function with the code that this one has now."""
    copy = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__, copy.__qualname__ = function.__kwdefaults__, function.__qualname__
    return copy


class Redirect:
    """Sends each call of `function` to `ours` if `applies()`, and else to `original`.

    Both get every parameter, by position where it has one. For a method, `applies` gets the class
    of `self`.
    """

    def __init__(
        self,
        function: FunctionType,
        original: FunctionType,
        ours: Callable[..., object],
        applies: Callable[..., bool],
        is_method: bool,
    ) -> None:
        self.original, self.ours, self.applies = original, ours, applies
        code, name = function.__code__, f"_stylegan_ops_redirect_{next(_numbers)}"
        listed, passed = _parameters(code)
        kind = f"{passed[0]}.__class__" if is_method else ""
        choice = f"{name}.ours if {name}.applies({kind}) else {name}.original"
        # New code must have as many free variables as the function has cells.
        cells = ", ".join(code.co_freevars)
        unreached = f"; {cells}" if cells else ""
        line = f" def {code.co_name}({', '.join(listed)}): return ({choice})({', '.join(passed)})"
        # It starts on the original's line, so that `inspect` and tracebacks show that source.
        text = "\n" * (code.co_firstlineno - 2) + f"def outer({cells}):\n{line}{unreached}"
        self.code = _only_code_in(_only_code_in(compile(text, code.co_filename, "exec")))
        _by_code[id(self.code)] = function.__globals__[name] = self
        function.__code__ = self.code

    def __deepcopy__(self, memo: Dict[int, object]) -> "Redirect":
        return self

    def __reduce__(self) -> Tuple[object, ...]:
        """cloudpickle and dill store a script's functions whole, which then run their own code."""
        return (
            SimpleNamespace,
            (),
            {"ours": self.original, "original": self.original, "applies": bool},
        )


def _only_code_in(code: CodeType) -> CodeType:
    (inner,) = (each for each in code.co_consts if isinstance(each, CodeType))
    return inner


def redirect_of(function: FunctionType) -> Optional[Redirect]:
    return _by_code.get(id(function.__code__))


def original_of(function: FunctionType) -> FunctionType:
    """The function with the program's own code."""
    redirect = redirect_of(function)
    return function if redirect is None else redirect.original
