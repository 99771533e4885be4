"""From one call of a function to a program for all calls like it: guards, then plain calls."""

from types import CodeType, FunctionType
from typing import Dict, List, Sequence

import torch

from ...reads import snapshot
from . import activations, convolutions, matrices, movements, operations, replaced, resampling
from .graph import Graph, Node, Refusal, Value, require
from .interpreter import Interpreter
from .program import Program
from .values import Borrowed, Guards, Opaque, Outside, Symbol

_FILE = "<stylegan_ops.families.traced>"
# Each says whether it has changed anything. A later one may take in what an earlier one has made.
_REWRITES = (
    resampling.rewrite_filters,
    resampling.convolve_before_doubling,
    activations.rewrite,
    convolutions.rewrite,
    resampling.rewrite_bilinear,
    matrices.join,
    matrices.fold_gains,
)


class _Writer:
    """Writes the calls of a graph as lines of Python."""

    def __init__(self, guards: Guards) -> None:
        self._guards = guards

    def expression(self, value: Value) -> str:
        if isinstance(value, Node):
            if value.kind == "constant":
                return self._guards.constant(value.details)
            return str(value.details[0]) if value.kind == "input" else f"t{value.number}"
        if isinstance(value, (Outside, Borrowed)):
            return value.name
        if type(value) in (tuple, list) and not _is_data(value):
            items = "".join(f"{self.expression(each)}, " for each in value)
            return f"({items})" if type(value) is tuple else f"[{items}]"
        if type(value) is dict:
            pairs = (f"{self.expression(k)}: {self.expression(v)}" for k, v in value.items())
            return "{" + ", ".join(pairs) + "}"
        return self._guards.constant(value)

    def lines(self, graph: Graph) -> List[str]:
        """Each tensor is freed after its last use."""
        made = [node for node in graph.nodes if node.function is not None]
        last_users = {operand: node for node in made for operand in node.operands()}
        freed: Dict[Node, List[str]] = {node: [] for node in made}
        for node in made:
            if node not in graph.results:
                freed[last_users[node]].append(self.expression(node))
        lines = []
        for node in made:
            keywords = (f"{key}={self.expression(each)}" for key, each in node.kwargs.items())
            passed = ", ".join([*map(self.expression, node.args), *keywords])
            lines.append(
                f"{self.expression(node)} = {self._guards.constant(node.function)}({passed})"
            )
            if freed[node]:
                lines.append("del " + ", ".join(freed[node]))
        return lines


def _is_data(value: Value) -> bool:
    """Whether one object may serve every call."""
    if type(value) in (tuple, torch.Size):
        return all(map(_is_data, value))
    return not isinstance(value, (Node, Opaque, list, dict)) and not hasattr(value, "__next__")


def _result(value: Value, nodes: List[Node]) -> Value:
    """With a node for each symbol. Those are added to `nodes`."""
    if isinstance(value, Symbol):
        nodes.append(value.node)
        return value.node
    if type(value) in (tuple, list):
        return type(value)(_result(each, nodes) for each in value)
    if type(value) is dict:
        return {key: _result(each, nodes) for key, each in value.items()}
    is_known = isinstance(value, (Outside, Borrowed)) or _is_data(value)
    require(is_known, "it returns an object that it has made")
    return value


def _keep_editable(results: Sequence[Node]) -> None:
    """The caller may change a result in place wherever it could before."""
    for node in map(Node.base, results):
        if node.is_newly_saved and node.requires_grad:
            saved = operations.cloned(node)
            saved.become(node)
            node.become(operations.cloned(saved))


def _drop_copies(graph: Graph) -> None:
    """A copy protects a tensor from changes in place, and a program makes none."""
    for node in graph.nodes:
        source = node.inputs[0] if node.function is torch.Tensor.clone else None
        if source is None or graph.is_shared(source):
            continue
        if activations.saves_result(source) and graph.sole_user(source) is node:
            node.become(source)  # A rebound operator's copy. `_keep_editable` may put it back.
            node.is_newly_saved = True
        elif not graph.is_shared(node):
            node.become(movements.same(source))


def _rewritten(results: Sequence[Node], needs_convolution: bool) -> Graph:
    _drop_copies(Graph(results))
    has_gained = [rewrite(Graph(results)) for rewrite in _REWRITES]
    activations.fuse_products(Graph(results))
    _keep_editable(results)
    graph = Graph(results)
    kinds = {node.kind for node in graph.nodes}
    require("modulated" in kinds or not needs_convolution, "it has no modulated convolution")
    uses_ours = "resampling" in kinds or any(map(activations.is_ours, graph.nodes))
    require(any(has_gained) or uses_ours, "it has nothing for our kernels")
    return graph


def _function(
    name: str, parameters: List[str], guards: List[str], body: List[str], file: str
) -> CodeType:
    """A guard may meet anything where the trace found an attribute or an item."""
    tried = [f" {line}" for line in (*guards, "pass")]
    lines = ["try:", *tried, "except (AttributeError, LookupError, TypeError, ValueError): return"]
    text = "".join(f" {line}\n" for line in (*lines, *body))
    return compile(f"def {name}({', '.join(parameters)}):\n{text}", file, "exec")


def trace(
    function: FunctionType, args: Sequence[object], kwargs: Dict[str, object], is_stylegan: bool
) -> Program:
    names = [f"a{position}" for position in range(len(args) + len(kwargs))]
    guards, refusal, kinds = Guards(names), None, []
    interpreter = Interpreter(guards)
    try:
        values = [guards.read(*pair) for pair in zip(names, (*args, *kwargs.values()))]
        named = dict(zip(kwargs, values[len(args) :]))
        returned = interpreter.run(
            function, interpreter.bound(function, values[: len(args)], named)
        )
        results = list(interpreter.tensors.random)
        returned = _result(returned, results)
        # Without StyleGAN's names, only a modulated convolution shows a function to be StyleGAN's.
        needs_convolution = not is_stylegan or replaced.has_convolution(interpreter.replaced_layers)
        graph, writer = _rewritten(results, needs_convolution), _Writer(guards)
        kinds = [node.kind for node in graph.nodes]
        body = [*writer.lines(graph), f"return ({writer.expression(returned)},)"]
    except Exception as error:  # If it is the program's, then its own code will raise it.
        reason = (
            str(error) if isinstance(error, Refusal) else f"it can't be followed: {error!r:.80}"
        )
        refusal = reason + (interpreter.place and f" ({interpreter.place})")
        body = ["return ()"]
    variables: Dict[str, Value] = {**guards.constants, "__name__": __name__}
    # `graphs` asks a `holds` from that file again before each replay.
    exec(_function("holds", [], guards.shared_lines, ["return True"], snapshot.FILE), variables)
    exec(_function("run", names, [*guards.lines, "if not holds(): return"], body, _FILE), variables)
    return Program(variables["run"], refusal, kinds, interpreter.tensors.node_count)
