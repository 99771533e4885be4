"""Run one case and compare its value and two orders of derivatives with the oracle's."""

import contextlib
import inspect
from typing import Any, Dict, NamedTuple, Optional, Tuple

import torch

import stylegan_ops
from harness import bounds, derivatives, memory, modulated_bounds, oracle
from stylegan_ops.ops.registry import FILTERS

BOUNDS = {"modulated_conv2d": modulated_bounds.RandomWalk}


class Input(NamedTuple):
    """A tensor argument."""

    shape: Tuple[int, ...]
    dtype: str
    layout: str
    mean: float = 0


class Case(NamedTuple):
    """Its repr is the Python that reproduces it."""

    op: str
    inputs: Dict[str, Input]
    options: Dict[str, Any]
    gradient_layout: str
    guards: bool
    seed: int
    wanted: Optional[Tuple[str, ...]] = None  # the inputs that require grad; None: all but filters
    penalised: Optional[Tuple[str, ...]] = None  # those whose gradients are differentiated again
    allows_tf32: bool = False


def case(op, dtype="float32", layout="contiguous", guards=True, **arguments):
    """A case written by hand: a tuple stands for a tensor of that shape."""
    inputs = {
        name: value
        if isinstance(value, Input)
        else Input(value, "float32" if name in FILTERS else dtype, layout)
        for name, value in arguments.items()
        if isinstance(value, tuple)
    }
    options = {name: value for name, value in arguments.items() if name not in inputs}
    return Case(op, inputs, options, layout, guards, 0)


def _values(name, spec, generator):
    if name in FILTERS:
        # Lopsided, so that a wrong flip shows; mostly positive, so that the bounds are tight.
        taps = torch.rand(spec.shape, generator=generator, dtype=torch.float64) - 0.15
        return taps / taps.abs().sum()
    values = torch.randn(spec.shape, generator=generator, dtype=torch.float64)
    if name in ("weight", "styles"):
        # Demodulation divides by these, so a row's few values must not all be tiny. Each row has
        # one largest, as a tie has no derivative, and a long row has zeros.
        rows = (values + 0.3 * values.sign()).flatten(1)
        rows[:, 5::7] = 0
        rows[torch.arange(len(rows)), rows.abs().argmax(1)] *= 1.1
        values = rows.reshape(spec.shape)
    return values + spec.mean


def _compare(name, got, want, limit, dtype):
    assert got.shape == want.shape, f"{name} has shape {got.shape}, not {want.shape}"
    assert got.dtype == dtype, f"{name} is {got.dtype}, not {dtype}"
    got, want = oracle.wide(got.detach()), want.detach()
    limit = limit.detach() + bounds.EPSILON[dtype] * want.abs() + bounds.underflow(dtype)
    wrong = ~((got - want).abs() <= limit)
    if wrong.any():
        where = torch.nonzero(wrong, as_tuple=False)
        at = tuple(where[0].tolist())
        worst = ((got - want).abs() / limit).max().item()
        raise AssertionError(
            f"{name}{list(at)} is {got[at].item():.9g}, not {want[at].item():.9g} within "
            f"{limit[at].item():.2g}; {len(where)} of {wrong.numel()} are wrong, by up to "
            f"{worst:.3g} limits, the last at {where[-1].tolist()}"
        )


def _check_memory_format(y, x, layout):
    formats = {"contiguous": torch.contiguous_format, "channels_last": torch.channels_last}
    is_unambiguous = x.dim() == 4 and x.shape[1] > 1 and x.shape[2] * x.shape[3] > 1
    if layout in formats and is_unambiguous:
        assert y.is_contiguous(memory_format=formats[layout]), f"y has strides {y.stride()}"


def _rehearse(function, given, options, wanted, dy, vs):
    """Make the same calls on other memory first, so that the judged ones are repeats."""

    def twin(t):
        span = 1 + sum((n - 1) * step for n, step in zip(t.shape, t.stride()))
        return t.new_ones(span).as_strided(t.shape, t.stride()).data

    twins = {name: twin(tensor) for name, tensor in given.items()}
    leaves = derivatives.leaves(twins, wanted)
    y = function(**twins, **options)
    if wanted:
        derivatives.first_order(y, leaves, twin(dy))
        derivatives.two_orders(y, leaves, twin(dy), {name: twin(v) for name, v in vs.items()})


@contextlib.contextmanager
def _tf32(is_allowed):
    cudnn = torch.backends.cudnn
    before, cudnn.allow_tf32 = getattr(cudnn, "allow_tf32", False), is_allowed
    try:
        yield
    finally:
        cudnn.allow_tf32 = before


def check(case, device, function=None):
    """Raise AssertionError at the first wrong element. Returns the number of fenced tensors."""
    generator = torch.Generator().manual_seed(case.seed)
    exact, given = {}, {}

    def make(name, spec, zeros=None):
        values = _values(name, spec, generator)
        if zeros is not None:
            values *= ~(zeros.any(-1, keepdim=True) if spec.layout == "expanded" else zeros)
        values = values.to(getattr(torch, spec.dtype))
        on_cpu, placed = memory.arrange(values, spec.layout, device, memory.GUARD * case.guards)
        made.append((name, on_cpu.double(), placed))
        return made[-1][1:]

    made = []
    for name, spec in case.inputs.items():
        exact[name], given[name] = make(name, spec)
    definition = getattr(oracle, case.op)
    lacks_filter = "f" in inspect.signature(definition).parameters and "f" not in given
    options = dict({"f": None} if lacks_filter else {}, **case.options)
    exact_options = {name: value for name, value in options.items() if name != "impl"}
    wanted = [name for name in given if name not in FILTERS] if case.wanted is None else case.wanted

    exact_leaves, leaves = derivatives.leaves(exact, wanted), derivatives.leaves(given, wanted)
    y = definition(**exact, **exact_options)
    rounding = BOUNDS.get(case.op, bounds.WorstCase)(case, exact, exact_options)
    doubtful = rounding.doubtful()
    like_y = Input(tuple(y.shape), case.inputs["x"].dtype, case.gradient_layout)
    exact_dy, dy = make("dy", like_y, doubtful)
    exact_vs, vs = {}, {}
    for name in case.penalised or wanted:
        layout = case.gradient_layout if name == "x" else "contiguous"
        exact_vs[name], vs[name] = make("v", case.inputs[name]._replace(layout=layout, mean=0))
    want = derivatives.two_orders(y, exact_leaves, exact_dy, exact_vs) if wanted else {"y": y}
    limits = rounding.limits(wanted or ["x"], exact_dy, exact_vs or {"x": exact["x"]})
    if doubtful is not None:
        limits[derivatives.SECOND + "dy"][doubtful] = float("inf")

    function = function or getattr(stylegan_ops, case.op)
    with contextlib.ExitStack() as stack:
        stack.enter_context(_tf32(case.allows_tf32))
        if case.seed % 2:
            _rehearse(function, given, options, wanted, dy, vs)
        fences = stack.enter_context(memory.guarded_outputs()) if case.guards else []
        y = function(**given, **options)
        assert y.shape == dy.shape, f"y has shape {y.shape}, not {dy.shape}"
        plain = derivatives.first_order(y, leaves, dy) if wanted else {}
        got = derivatives.two_orders(y, leaves, dy, vs) if wanted else {"y": y}

    for name in sorted(want, key=len):
        dtype = given[derivatives.owner(name, leaves)].dtype
        _compare(name, got[name], want[name], limits[name], dtype)
        if name in plain:
            _compare(name + " without a graph", plain[name], want[name], limits[name], dtype)
    if case.op != "conv2d_resample":  # torch chooses that one's
        _check_memory_format(y, given["x"], case.inputs["x"].layout)
    for name, before, tensor in made:
        assert torch.equal(oracle.wide(tensor.detach()), before.detach()), f"{name} was changed"
    for fence in fences:
        assert (fence.cpu() == memory.FENCE).all(), f"a write outside a {fence.dtype} output"
    return len(fences) // 2
