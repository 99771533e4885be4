"""The functions of the running program that were compiled from a text that we know."""

import ast
import warnings
from types import CodeType, FunctionType
from typing import Dict, Hashable, Iterable, Optional, Set

from ...reads import bytecode, libraries
from ...reads.redirect import copy_of, original_of, redirect_of
from ...recognition.reading import Reading
from ...recognition.replacement import Replacement

Variables = Dict[str, object]


def _outline(code: CodeType) -> Hashable:
    """Not its instructions: a file that another build of Python cached may have others."""
    constants = frozenset(each for each in code.co_consts if type(each) in (int, float, str))
    return code.co_name, code.co_firstlineno, code.co_varnames, code.co_names, constants


def _lines(nodes: Iterable[Optional[ast.AST]]) -> Set[int]:
    return {getattr(each, "lineno", 0) for node in nodes if node for each in ast.walk(node)}


def decorated(value: object, name: str) -> object:
    """The function of this name that a decorator's closure holds, or else the value itself."""
    for cell in getattr(value, "__closure__", None) or ():
        inner = cell.cell_contents
        if isinstance(inner, FunctionType) and inner.__code__.co_name == name:
            return inner
    return list(libraries.unwrapped(value))[-1]


class Known:
    """A function with a meaning that we know, as long as nothing that it reads changes."""

    def __init__(
        self, home: "Home", meaning: Replacement, function: FunctionType, owner: Optional[type]
    ) -> None:
        self.home, self.meaning, self.function = home, meaning, function
        #: The class that defines it, if it is a method.
        self.owner = owner
        #: A function that keeps the repository's code, whatever becomes of `function`.
        self.original = copy_of(original_of(function))
        self.remember()

    def remember(self) -> None:
        """Have `known_as` find it by the code that it has now."""
        self._code = self.function.__code__
        _by_code[id(self._code)] = self

    @property
    def is_served(self) -> bool:
        """Whether a call of it takes the arguments that ours does, such as None for a bias."""
        return self.meaning.is_helper or redirect_of(self.function) is not None


class Home:
    """A module that has run, with what we know of its text."""

    def __init__(self, variables: Variables, reading: Reading) -> None:
        self.variables, self.reading = variables, reading
        #: Its variables, and its functions' defaults, as the import left them.
        self.at_import = dict(variables)
        self.defaults = {
            each: each.__defaults__ for each in variables.values() if type(each) is FunctionType
        }
        self._covered = self._covered_code()
        #: By function or "Class.method".
        self.known: Dict[str, Known] = {}
        for meaning in reading.matches:
            if meaning.target not in self.known:
                self._find(meaning)
        _homes[id(variables)] = self

    def covers(self, code: CodeType) -> bool:
        """Whether this was compiled from a part of the text that a known digest covers."""
        return _outline(code) in self._covered

    def _covered_code(self) -> Set[Hashable]:
        lines = _lines(each for found in self.reading.matches.values() for each in found.statements)
        if not lines:
            return set()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Importing it has given them already.
            module = compile(self.reading.source.tree, "<known>", "exec", dont_inherit=True)
        return {_outline(code) for code in bytecode.nested(module) if code.co_firstlineno in lines}

    def _find(self, meaning: Replacement) -> None:
        """NVlabs' decorator puts a subclass under the name of a class."""
        kind, _, name = meaning.target.rpartition(".")
        classes = getattr(self.variables.get(kind), "__mro__", ())
        owner = next((each for each in classes if name in vars(each)), None)
        function = (vars(owner) if owner else {} if kind else self.variables).get(name)
        definition = self.reading.source.definition(meaning.target)
        if definition and definition.decorator_list:
            function = decorated(function, name)
        if isinstance(function, FunctionType) and function.__globals__ is self.variables:
            code = original_of(function).__code__
            if self.covers(code) and code.co_firstlineno in _lines([definition]):
                self.known[meaning.target] = Known(self, meaning, function, owner)


# Both are by identity, and each value keeps its key's object alive.
_by_code: Dict[int, Known] = {}
_homes: Dict[int, Home] = {}


def known_as(value: object) -> Optional[Known]:
    """What we know of a function, by the code that it has now."""
    return _by_code.get(id(getattr(value, "__code__", None)))


def home_of(variables: object) -> Optional[Home]:
    return _homes.get(id(variables))
