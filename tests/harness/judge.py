"""Run one case and compare its value and two orders of derivatives with the oracle's."""

import collections
import contextlib

import torch

import stylegan_ops
from harness import bounds, memory, oracle

FILTERS = ("f", "fu", "fd")

# A tensor argument. A case's repr is the Python that reproduces it.
Input = collections.namedtuple("Input", "shape dtype layout")
Case = collections.namedtuple("Case", "op inputs options gradient_layout guards seed")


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


def _values(name, shape, generator):
    if name not in FILTERS:
        return torch.randn(shape, generator=generator, dtype=torch.float64)
    # Lopsided, so that a wrong flip shows; mostly positive, so that the bounds are tight.
    taps = torch.rand(shape, generator=generator, dtype=torch.float64) - 0.15
    return taps / taps.abs().sum()


def _derivatives(y, leaves, dy, v):
    """The gradients for `dy`, then the gradients of x's gradient for `v`."""
    first = torch.autograd.grad(y, list(leaves.values()), dy, create_graph=True)
    results = {"d" + name: grad for name, grad in zip(leaves, first)}
    sources = dict(leaves, dy=dy)
    second = torch.autograd.grad(results["dx"], list(sources.values()), v, allow_unused=True)
    for (name, source), grad in zip(sources.items(), second):
        results["second order in " + name] = torch.zeros_like(source) if grad is None else grad
    return dict(results, y=y)


def _plain_gradients(y, leaves, dy):
    """Without a graph, as in most training steps. Some kernels run only then."""
    gradients = torch.autograd.grad(y, list(leaves.values()), dy.detach(), retain_graph=True)
    return {"d" + name: grad for name, grad in zip(leaves, gradients)}


def _leaves(tensors):
    return {name: t.requires_grad_() for name, t in tensors.items() if name not in FILTERS}


def _limits(case, signed, options, dy, v):
    sizes = {name: t.detach().abs() for name, t in signed.items()}
    signed = {name: t.detach() for name, t in signed.items()}
    dtype = getattr(torch, case.inputs["x"].dtype)
    smooth = bounds.bound(case.op, signed, dtype, False, **sizes, **options)
    leaves = _leaves(sizes)
    kinked = bounds.bound(case.op, signed, dtype, True, **sizes, **options)
    limits = _derivatives(kinked, leaves, dy.detach().abs().requires_grad_(), v.abs())
    return dict(limits, y=smooth)


def _compare(name, got, want, limit, dtype):
    assert got.shape == want.shape, f"{name} has shape {got.shape}, not {want.shape}"
    assert got.dtype == dtype, f"{name} is {got.dtype}, not {dtype}"
    got, want = oracle.wide(got.detach()), want.detach()
    limit = limit.detach() + bounds.EPSILON[dtype] * want.abs() + bounds.underflow(dtype)
    wrong = ~((got - want).abs() <= limit)
    if wrong.any():
        where = torch.nonzero(wrong, as_tuple=False)
        at = tuple(where[0].tolist())
        raise AssertionError(
            f"{name}{list(at)} is {got[at].item():.9g}, not {want[at].item():.9g} within "
            f"{limit[at].item():.2g}; {len(where)} of {wrong.numel()} are wrong, "
            f"the last at {where[-1].tolist()}"
        )


def _rehearse(function, given, options, dy, v):
    """Make the same calls on other memory first, so that the judged ones are replays."""

    def twin(t):
        span = 1 + sum((n - 1) * step for n, step in zip(t.shape, t.stride()))
        return t.new_ones(span).as_strided(t.shape, t.stride()).data

    twins = {name: twin(tensor) for name, tensor in given.items()}
    leaves = _leaves(twins)
    y = function(**twins, **options)
    _plain_gradients(y, leaves, twin(dy))
    _derivatives(y, leaves, twin(dy).requires_grad_(), twin(v))


def check(case, device, function=None):
    """Raise AssertionError at the first wrong element. Returns the number of fenced tensors."""
    generator = torch.Generator().manual_seed(case.seed)

    def make(name, spec):
        values = _values(name, spec.shape, generator).to(getattr(torch, spec.dtype))
        on_cpu, placed = memory.arrange(values, spec.layout, device, memory.GUARD * case.guards)
        return on_cpu.double(), placed

    exact, given = {}, {}
    for name, spec in case.inputs.items():
        exact[name], given[name] = make(name, spec)
    absent = {} if case.op in ("bias_act", "filtered_lrelu") or "f" in given else {"f": None}
    options = {name: value for name, value in case.options.items() if name != "impl"}

    exact_leaves, leaves = _leaves(exact), _leaves(given)
    y = getattr(oracle, case.op)(**exact, **absent, **options)
    like_x = case.inputs["x"]._replace(layout=case.gradient_layout)
    exact_dy, dy = make("dy", like_x._replace(shape=tuple(y.shape)))
    exact_v, v = make("v", like_x)
    want = _derivatives(y, exact_leaves, exact_dy.requires_grad_(), exact_v)
    limits = _limits(case, exact, options, exact_dy, exact_v)

    function = function or getattr(stylegan_ops, case.op)
    if case.seed % 2:
        _rehearse(function, given, dict(absent, **case.options), dy, v)
    with contextlib.ExitStack() as stack:
        fences = stack.enter_context(memory.guarded_outputs()) if case.guards else []
        y = function(**given, **absent, **case.options)
        assert y.shape == dy.shape, f"y has shape {y.shape}, not {dy.shape}"
        plain = _plain_gradients(y, leaves, dy)
        got = _derivatives(y, leaves, dy.requires_grad_(), v)

    owners = {prefix + name: name for name in leaves for prefix in ("d", "second order in ")}
    for name in sorted(want, key=len):
        dtype = given[owners.get(name, "x")].dtype
        _compare(name, got[name], want[name], limits[name], dtype)
        if name in plain:
            _compare(name + " without a graph", plain[name], want[name], limits[name], dtype)
    for name, tensor in dict(given, dy=dy, v=v).items():
        before = dict(exact, dy=exact_dy, v=exact_v)[name]
        assert torch.equal(oracle.wide(tensor.detach()), before.detach()), f"{name} was changed"
    for fence in fences:
        assert (fence.cpu() == memory.FENCE).all(), f"a write outside a {fence.dtype} output"
    return len(fences) // 2
