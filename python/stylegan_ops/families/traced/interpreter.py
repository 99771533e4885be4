"""Runs a function's syntax for one kind of call, with symbols in the place of tensors.

It knows only what has no effect outside the call. Anything else is a `Refusal`, so that a function
with a counter, a print or a branch on a tensor's values keeps its code.
"""

import ast
import builtins
import inspect
import operator
import os
from types import FunctionType
from typing import Callable, Dict, Iterator, List, NamedTuple, Optional, Sequence

from ...reads import bytecode
from ...reads.redirect import original_of
from ...recognition import candidates
from . import sources
from .graph import Refusal, Value, require
from .objects import Absent
from .semantics import Harmless, Keywords, Local, Semantics
from .values import Guards, Outside, is_ours

_NOT_PLAIN = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_OPERATORS = {
    "Add": "add",
    "Sub": "sub",
    "Mult": "mul",
    "Div": "truediv",
    "FloorDiv": "floordiv",
    "Mod": "mod",
    "Pow": "pow",
    "MatMult": "matmul",
    "LShift": "lshift",
    "RShift": "rshift",
    "BitAnd": "and_",
    "BitOr": "or_",
    "BitXor": "xor",
    "USub": "neg",
    "UAdd": "pos",
}
_ORDERS = {"Lt": operator.lt, "LtE": operator.le, "Gt": operator.gt, "GtE": operator.ge}


class _Jump(NamedTuple):
    """How some statements ended early."""

    statement: ast.stmt
    value: Value = None


def _bind(
    parameters: ast.arguments,
    defaults: Sequence[Value],
    keyword_defaults: Keywords,
    args: Sequence[Value],
    kwargs: Keywords,
) -> Keywords:
    names = [each.arg for each in (*getattr(parameters, "posonlyargs", ()), *parameters.args)]
    keywords = [each.arg for each in parameters.kwonlyargs]
    given = dict(zip(names, args))
    named = {key: each for key, each in kwargs.items() if key in names or key in keywords}
    others = {key: each for key, each in kwargs.items() if key not in named}
    bound = {**dict(zip(names[::-1], defaults[::-1])), **keyword_defaults, **given, **named}
    fits = len(bound) == len(names) + len(keywords) and not set(given) & set(named)
    takes_all = (parameters.vararg or len(args) <= len(names)) and (parameters.kwarg or not others)
    require(fits and takes_all, "it makes a call with the wrong arguments")
    if parameters.vararg:
        bound[parameters.vararg.arg] = tuple(args[len(names) :])
    if parameters.kwarg:
        bound[parameters.kwarg.arg] = others
    return bound


class Interpreter(Semantics):
    """One trace."""

    def __init__(self, guards: Guards) -> None:
        super().__init__(guards)
        #: The file and line of the program's that it has come to.
        self.place = ""

    def _defaults(self, function: FunctionType, name: str) -> Value:
        value = getattr(function, name)
        if not is_ours(function):
            self.guards.require(
                f"{self.guards.constant(function)}.{name} is {self.guards.constant(value)}"
            )
        return value

    def bound(self, function: FunctionType, args: Sequence[Value], kwargs: Keywords) -> Keywords:
        definition = sources.definition_of(function)
        if definition is None:
            raise Refusal(f"the source of {function.__name__} can't be found")
        defaults = self.guards.fixed(self._defaults(function, "__defaults__") or ())
        keywords = self._defaults(function, "__kwdefaults__") or {}
        table = self.guards.constant(keywords)
        read = {key: self.guards.read(f"{table}[{key!r}]", each) for key, each in keywords.items()}
        return _bind(definition.args, defaults, read, args, kwargs)

    def run(self, function: FunctionType, variables: Keywords) -> Value:
        code = original_of(function).__code__
        require(not code.co_flags & _NOT_PLAIN, "it calls a generator")
        require(not bytecode.names_in(code).assigned_globals, "it assigns to a global variable")
        definition, place = sources.definition_of(function), self.place
        assert definition is not None
        try:
            result = _Frame(self, function, variables, None).run(definition)
        except Absent as error:  # The function might have caught it before a `getattr` would.
            raise Refusal(*error.args) from None
        self.place = place
        return result


class _Frame:
    """The variables of one call, of a function or of one that is defined inside it."""

    def __init__(
        self,
        trace: Interpreter,
        function: FunctionType,
        variables: Keywords,
        outer: Optional["_Frame"],
    ) -> None:
        self._trace, self._function, self._variables, self._outer = (
            trace,
            function,
            variables,
            outer,
        )
        self._code = original_of(function).__code__
        self._file = "" if is_ours(function) else os.path.basename(self._code.co_filename)

    def run(self, definition: sources.Definition) -> Value:
        if isinstance(definition, ast.Lambda):
            return self._value(definition.body)
        declarations = (ast.Global, ast.Nonlocal, ast.Yield, ast.YieldFrom)
        if self._outer is not None or self._code.co_freevars:
            require(
                not any(isinstance(n, declarations) for n in ast.walk(definition)),
                "it has shared variables",
            )
        jump = self._execute(definition.body)
        return jump and jump.value

    def _inner(self, variables: Keywords) -> "_Frame":
        return _Frame(self._trace, self._function, variables, self)

    def _look_up(self, name: str) -> Value:
        if name in self._variables:
            return self._variables[name]
        if self._outer is not None:
            return self._outer._look_up(name)
        function, code, guards = self._function, self._code, self._trace.guards
        require(name not in code.co_varnames + code.co_cellvars, f"it reads {name} too early")
        if name in code.co_freevars:
            cell = (function.__closure__ or ())[code.co_freevars.index(name)]
            return guards.read(f"{guards.constant(cell)}.cell_contents", cell.cell_contents)
        variables = function.__globals__
        holder = variables if name in variables else vars(builtins)
        if is_ours(function):
            return guards.fixed(holder[name])
        if holder is not variables:
            guards.require(f"{name!r} not in {guards.constant(variables)}")
        return guards.read(f"{guards.constant(holder)}[{name!r}]", holder[name])

    # Statements

    def _execute(self, statements: Sequence[ast.stmt]) -> Optional[_Jump]:
        for statement in statements:
            if self._file:
                self._trace.place = f"{self._file}:{statement.lineno}"
            reason = candidates.refusal_of(statement)
            if reason is not None:
                raise Refusal(reason)
            jump: Optional[_Jump] = getattr(self, "_do_" + type(statement).__name__)(statement)
            if jump is not None:
                return jump
        return None

    def _do_Pass(self, node: ast.Pass) -> None:
        pass

    def _do_Expr(self, node: ast.Expr) -> None:
        self._value(node.value)

    def _do_Return(self, node: ast.Return) -> _Jump:
        return _Jump(node, node.value and self._value(node.value))

    def _do_Break(self, node: ast.stmt) -> _Jump:
        return _Jump(node)

    _do_Continue = _do_Break

    def _do_Assert(self, node: ast.Assert) -> None:
        require(self._is_true(node.test), "an assertion fails")

    def _do_If(self, node: ast.If) -> Optional[_Jump]:
        return self._execute(node.body if self._is_true(node.test) else node.orelse)

    def _do_For(self, node: ast.For) -> Optional[_Jump]:
        for item in self._trace.iterate(self._value(node.iter)):
            self._assign(node.target, item)
            jump = self._execute(node.body)
            if jump is not None and not isinstance(jump.statement, ast.Continue):
                return None if isinstance(jump.statement, ast.Break) else jump
        return self._execute(node.orelse)

    def _do_With(self, node: ast.With) -> Optional[_Jump]:
        for item in node.items:
            is_harmless = isinstance(self._value(item.context_expr), Harmless)
            require(is_harmless and item.optional_vars is None, "it has a `with` block")
        return self._execute(node.body)

    def _do_Try(self, node: ast.Try) -> Optional[_Jump]:
        """An error ends the trace. But the handlers might be for torch's, which come later."""
        before = self._trace.tensors.node_count
        jump = self._execute(node.body)
        is_plain = before == self._trace.tensors.node_count and not node.finalbody
        require(is_plain, "it has a `try` block")
        return jump or self._execute(node.orelse)

    def _do_FunctionDef(self, node: ast.FunctionDef) -> None:
        require(not node.decorator_list, "it decorates a function")
        self._variables[node.name] = self._of_Lambda(node)

    def _do_Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            assert isinstance(target, ast.Name)
            del self._variables[target.id]

    def _do_Assign(self, node: ast.Assign) -> None:
        value = self._value(node.value)
        for target in node.targets:
            self._assign(target, value)

    def _do_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value is not None:
            self._assign(node.target, self._value(node.value))

    def _do_AugAssign(self, node: ast.AugAssign) -> None:
        require(isinstance(node.target, ast.Name), "it changes an item in place")
        operands = self._value(node.target), self._value(node.value)
        name = _OPERATORS[type(node.op).__name__]
        self._assign(node.target, self._trace.operate(name, operands, is_in_place=True))

    def _assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self._variables[target.id] = value
        elif isinstance(target, ast.Subscript):
            self._trace.set_item(self._value(target.value), self._value(target.slice), value)
        elif isinstance(target, (ast.Tuple, ast.List)):
            items, targets = list(self._trace.iterate(value)), list(target.elts)
            for at, each in enumerate(targets):
                if isinstance(each, ast.Starred):
                    end = max(at, len(items) - (len(targets) - at - 1))
                    items[at:end], targets[at] = [items[at:end]], each.value
            require(len(items) == len(targets), "it unpacks the wrong number of values")
            for each, item in zip(targets, items):
                self._assign(each, item)
        else:
            raise Refusal(candidates.ASSIGNS_ATTRIBUTE)

    # Expressions

    def _value(self, node: ast.AST) -> Value:
        method = getattr(self, "_of_" + type(node).__name__, None)
        if method is None:
            raise Refusal(f"it has an expression of the kind {type(node).__name__}")
        return method(node)

    def _is_true(self, node: ast.expr) -> bool:
        return self._trace.truth(self._value(node))

    def _of_Constant(self, node: ast.expr) -> Value:
        return ast.literal_eval(node)

    # Python 3.6 to 3.8 have more kinds of node.
    _of_Num = _of_Str = _of_NameConstant = _of_Constant

    def _of_Ellipsis(self, node: ast.AST) -> Value:
        return ...

    def _of_Index(self, node: ast.AST) -> Value:
        return self._value(vars(node)["value"])

    def _of_ExtSlice(self, node: ast.AST) -> Value:
        return tuple(map(self._value, vars(node)["dims"]))

    def _of_Name(self, node: ast.Name) -> Value:
        return self._look_up(node.id)

    def _of_Attribute(self, node: ast.Attribute) -> Value:
        is_private = node.attr.startswith("__") and not node.attr.endswith("__")
        require(not is_private, "it reads a private attribute")
        return self._trace.attribute(self._value(node.value), node.attr)

    def _of_Subscript(self, node: ast.Subscript) -> Value:
        return self._trace.item(self._value(node.value), self._value(node.slice))

    def _of_Slice(self, node: ast.Slice) -> Value:
        return slice(*(each and self._value(each) for each in (node.lower, node.upper, node.step)))

    def _values(self, nodes: Sequence[ast.expr]) -> List[Value]:
        items: List[Value] = []
        for node in nodes:
            is_starred = isinstance(node, ast.Starred)
            value = self._value(vars(node)["value"] if is_starred else node)
            items += self._trace.iterate(value) if is_starred else [value]
        return items

    def _of_List(self, node: ast.List) -> Value:
        return self._values(node.elts)

    def _of_Tuple(self, node: ast.Tuple) -> Value:
        return tuple(self._values(node.elts))

    def _of_Set(self, node: ast.Set) -> Value:
        return frozenset(self._values(node.elts))

    def _entries(self, key: Value, node: ast.expr, is_spread: bool) -> Keywords:
        value = self._value(node)
        return self._trace.entries(value) if is_spread else {key: value}

    def _of_Dict(self, node: ast.Dict) -> Value:
        entries = {}
        for key, value in zip(node.keys, node.values):
            entries.update(self._entries(key and self._value(key), value, key is None))
        return entries

    def _of_JoinedStr(self, node: ast.JoinedStr) -> Value:
        return "".join(map(self._value, node.values))

    def _of_FormattedValue(self, node: ast.FormattedValue) -> Value:
        require(node.conversion == -1, "it formats a text")
        return format(
            self._value(node.value), self._value(node.format_spec) if node.format_spec else ""
        )

    def _of_IfExp(self, node: ast.IfExp) -> Value:
        return self._value(node.body if self._is_true(node.test) else node.orelse)

    def _of_BoolOp(self, node: ast.BoolOp) -> Value:
        for each in node.values[:-1]:
            value = self._value(each)
            if self._trace.truth(value) == isinstance(node.op, ast.Or):
                return value
        return self._value(node.values[-1])

    def _of_UnaryOp(self, node: ast.UnaryOp) -> Value:
        if isinstance(node.op, ast.Not):
            return not self._is_true(node.operand)
        return self._trace.operate(_OPERATORS[type(node.op).__name__], [self._value(node.operand)])

    def _of_BinOp(self, node: ast.BinOp) -> Value:
        operands = self._value(node.left), self._value(node.right)
        return self._trace.operate(_OPERATORS[type(node.op).__name__], operands)

    def _of_Compare(self, node: ast.Compare) -> Value:
        trace, left = self._trace, self._value(node.left)
        tests: Dict[str, Callable[[Value, Value], Value]] = {
            **_ORDERS,
            **dict.fromkeys(("Is", "IsNot"), trace.is_same),
            **dict.fromkeys(("Eq", "NotEq"), trace.is_equal),
            **dict.fromkeys(("In", "NotIn"), trace.is_in),
        }
        for relation, operand in zip(node.ops, node.comparators):
            name, right = type(relation).__name__, self._value(operand)
            if bool(tests[name](left, right)) == ("Not" in name):
                return False
            left = right
        return True

    def _of_Call(self, node: ast.Call) -> Value:
        function, args = self._value(node.func), self._values(node.args)
        kwargs: Keywords = {}
        for keyword in node.keywords:
            entries = self._entries(keyword.arg, keyword.value, keyword.arg is None)
            require(not set(entries) & set(kwargs), "it makes a call with the wrong arguments")
            kwargs.update(entries)
        if isinstance(function, Outside) and function.value is super and not args:
            require(self._outer is None, "it calls `super` in an inner function")
            args = [self._look_up("__class__"), self._variables[self._code.co_varnames[0]]]
        return self._trace.call(function, args, kwargs)

    def _of_Lambda(self, node: sources.Definition) -> Value:
        parameters = node.args
        defaults = self._values(parameters.defaults)
        pairs = zip(parameters.kwonlyargs, parameters.kw_defaults)
        keywords = {each.arg: self._value(default) for each, default in pairs if default}

        def call(*args: Value, **kwargs: Value) -> Value:
            return self._inner(_bind(parameters, defaults, keywords, args, kwargs)).run(node)

        return Local(call)

    def _loops(self, loops: Sequence[ast.comprehension], items: Iterator[Value]) -> Iterator[None]:
        """Yields with the variables set for each turn."""
        loop, *others = loops
        for item in items:
            self._assign(loop.target, item)
            if not all(map(self._is_true, loop.ifs)):
                continue
            if others:
                yield from self._loops(others, self._trace.iterate(self._value(others[0].iter)))
            else:
                yield

    def _of_GeneratorExp(self, node: ast.GeneratorExp) -> Value:
        items, frame = self._trace.iterate(self._value(node.generators[0].iter)), self._inner({})
        return (frame._value(node.elt) for _ in frame._loops(node.generators, items))

    def _of_ListComp(self, node: ast.GeneratorExp) -> Value:
        return list(self._of_GeneratorExp(node))
