"""Which functions are worth a trace, from the names in their code. Only a trace proves anything.

The same rules serve a running program, and `doctor`, which reads the text.
"""

import ast
import enum
from typing import AbstractSet, Collection, Dict, Iterable, Mapping, Optional, Set

_OPERATORS = (
    *("upfirdn2d", "upfirdn_2d", "bias_act", "fused_bias_act", "fused_bias_leakyrelu"),
    *("fused_leaky_relu", "fused_leakyrelu", "fusedleaky_relu", "fusedleakyrelu"),
)
# As parts of names, in any case.
_STYLEGANS = (
    *(*_OPERATORS, "conv2d_resample", "modulated_conv", "modulatedconv"),
    *("styled_conv", "styledconv", "style_conv", "styleconv"),
)
_CONVOLUTIONS = {"conv2d", "conv_transpose2d", "conv2d_resample"}

_FOLLOWED = (
    *(ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Return, ast.Pass, ast.Delete),
    *(ast.If, ast.For, ast.Break, ast.Continue, ast.With, ast.Try, ast.Assert, ast.FunctionDef),
)
ASSIGNS_ATTRIBUTE = "it assigns to an attribute"


class Evidence(enum.IntEnum):
    NONE = 0
    #: It holds a layer of the next kind.
    HOLDS_ONE = 1
    #: It convolves and divides by a norm. So does other code, which must stay as it is.
    LOOKS_MODULATED = 2
    #: It names one of StyleGAN's operators or layers, or holds a layer that does.
    STYLEGAN = 3

    def of_holder(self) -> "Evidence":
        return self if self is Evidence.STYLEGAN else Evidence(self is Evidence.LOOKS_MODULATED)


def _names_stylegans(text: str) -> bool:
    return any(map(text.lower().__contains__, _STYLEGANS))


def _looks_modulated(names: AbstractSet[str]) -> bool:
    has_norm = "sum" in names and ("rsqrt" in names or {"sqrt", "groups"} <= names)
    return has_norm and not names.isdisjoint(_CONVOLUTIONS)


def of_class(names: AbstractSet[str]) -> Evidence:
    """From its name, and the variables, attributes and keywords in its code and its helpers'."""
    if _names_stylegans(" ".join(names)):
        return Evidence.STYLEGAN
    return Evidence.LOOKS_MODULATED if _looks_modulated(names) else Evidence.NONE


def is_operator(name: str) -> bool:
    """Not the helpers of an operator, of which one may be its reference."""
    return name in _OPERATORS


def of_function(name: str, names: AbstractSet[str]) -> Evidence:
    """One that only uses the layers, as a script's `main` does, is not traced."""
    if is_operator(name) or name.startswith("modulated_conv2d"):
        return Evidence.STYLEGAN
    return of_class({name, *names}) if _looks_modulated(names) else Evidence.NONE


def refusal_of(statement: ast.stmt) -> Optional[str]:
    """Why no trace can pass this statement, as far as its syntax tells."""
    if isinstance(statement, ast.Raise):
        return "it raises an error"
    if isinstance(statement, (ast.Global, ast.Nonlocal)):
        return "it assigns to a shared variable"
    if not isinstance(statement, _FOLLOWED):
        return f"it has a statement of the kind {type(statement).__name__}"
    targets = getattr(statement, "targets", [getattr(statement, "target", None)])
    return ASSIGNS_ATTRIBUTE if any(isinstance(each, ast.Attribute) for each in targets) else None


def still_kept(kept: Mapping[str, str], traced: Collection[str]) -> Dict[str, str]:
    """Of the functions that no family has taken, those that no trace serves either. A traced layer
    takes in the others of its file."""
    has_layers = any("." in target for target in traced)
    return {
        target: reason
        for target, reason in kept.items()
        if target not in traced and not (has_layers and "." in target)
    }


def _names_in(node: ast.AST) -> Set[str]:
    fields = {ast.Name: "id", ast.Attribute: "attr", ast.keyword: "arg"}
    found = (getattr(each, fields[type(each)]) for each in ast.walk(node) if type(each) in fields)
    return set(filter(None, found))


def _first_refusal(function: ast.FunctionDef) -> Optional[str]:
    """Of the statements that every call runs."""
    for statement in function.body:
        reason = refusal_of(statement)
        if reason is not None or any(isinstance(n, ast.Return) for n in ast.walk(statement)):
            return reason
    return None


def may_be_in(text: str) -> bool:
    """Whether a file is worth parsing."""
    return _names_stylegans(text) or ("sqrt" in text and "conv" in text)


def in_module(
    tree: ast.Module, ops_only: bool, has_plugin: bool, whole_layers: Iterable[str]
) -> Dict[str, Optional[str]]:
    """Each function or "Class.forward" that will be traced, and why that must fail, if it must.

    whole_layers  the classes that a family replaces, and whose holders are left alone
    """
    found: Dict[str, Optional[str]] = {}
    functions = {each.name: each for each in tree.body if isinstance(each, ast.FunctionDef)}
    for name, function in () if has_plugin else functions.items():  # No trace enters a plugin.
        if is_operator(name) or (not ops_only and of_function(name, _names_in(function))):
            found[name] = _first_refusal(function)
    classes = [] if ops_only else [each for each in tree.body if isinstance(each, ast.ClassDef)]
    evidence: Dict[str, Evidence] = {}
    left = set(whole_layers)
    for kind in classes * 2:  # One may hold a later one.
        names = _names_in(kind)
        names = names.union(*(_names_in(functions[each]) for each in names & set(functions)))
        held = (evidence[each].of_holder() for each in names & set(evidence) - {kind.name})
        evidence[kind.name] = max([of_class({kind.name, *names}), *held])
        if not left.isdisjoint(names):
            left.add(kind.name)
    for kind in classes:
        methods = {each.name: each for each in kind.body if isinstance(each, ast.FunctionDef)}
        is_layer = "forward" in methods and "backward" not in methods
        if is_layer and evidence[kind.name] and kind.name not in left:
            found[f"{kind.name}.forward"] = _first_refusal(methods["forward"])
    return found
