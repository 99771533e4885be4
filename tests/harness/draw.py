"""Random cases, drawn from a `random.Random`: hypothesis's in the tests, a plain one in the fuzzer.

More than half have the filters and factors of the real networks, which take the tuned kernels.
"""

from harness import oracle
from harness.judge import Case, Input
from harness.memory import LAYOUTS
from stylegan_ops.ops import registry

DTYPES = ("float32", "float16", "bfloat16", "float64")
KERNELS = ("bias_act", "upfirdn2d", "filtered_lrelu")
OPERATORS = (*KERNELS, "filter2d", "upsample2d", "downsample2d", "conv2d_resample")

# (filter, up, down)
TUNED_RESAMPLING = [
    (f, up, down) for f in [(4, 4), (4, 4), (12,)] for up, down in [(1, 1), (2, 1), (1, 2)]
] + [
    ((24,), 4, 1),
    ((24,), 1, 4),
    ((12, 12), 2, 1),
    ((12, 12), 1, 2),
    ((1, 12), 1, 1),
    ((4,), 2, 1),
]
# (fu, fd, up, down)
TUNED_FILTERED_LRELU = [
    (fu, fd, up, 2) for fu, up in [((12,), 2), ((24,), 4)] for fd in [(12,), (12, 12)]
] + [((12, 12), (12,), 2, 2), ((12,), (24,), 2, 4), ((12,), None, 2, 1), (None, None, 1, 1)]


def any_side(rng, longest):
    """Often next to a power of two, where tiles and vectors end."""
    if rng.random() < 0.3:
        return min(longest, max(1, 2 ** rng.randint(1, longest.bit_length()) + rng.randint(-2, 2)))
    return rng.randint(1, longest)


def _image(rng, large, up=1):
    """Large images span several tiles in one direction or both, or have many channels."""
    if not large:
        return rng.randint(1, 2), rng.choice([1, 2, 3, 4, 8]), any_side(rng, 14), any_side(rng, 14)
    channels, height, width = rng.choice(
        [(2, 280, 280), (2, 280, 280), (3, 24, 600), (3, 600, 24), (16, 72, 72), (136, 20, 20)]
    )
    channels = rng.choice([channels, any_side(rng, channels)])
    return rng.choice([1, 1, 2]), channels, any_side(rng, height // up), any_side(rng, width // up)


def any_filter(rng):
    taps = rng.choice([3, 6, 13, 33])
    full = rng.randint(1, min(taps, 13)), rng.randint(1, taps)
    return rng.choice([full, full, (rng.randint(1, taps),), (rng.randint(1, taps),), None])


def _extent(f):
    return (1, 1) if f is None else (f[-1], f[0])


def any_padding(rng, lacks):
    """Padding of either sign, in any spelling, that sums to at least `lacks` (x, y) per axis."""
    padding = []
    for least in lacks:
        before = rng.choice([rng.randint(-4, 14), rng.randint(0, 2)])
        padding += [before, max(rng.randint(-4, 14), least - before + rng.randint(0, 3))]
    x, y = max(padding[:2]), max(padding[2:])
    return rng.choice([padding, padding, padding, [x, y], max(x, y)])


def _factors(rng):
    return rng.choice([1, rng.randint(1, 4), [rng.randint(1, 5), rng.randint(1, 5)]])


def any_gain(rng):
    return rng.choice([1, 1, 2**0.5, 4, 0.3, -1.5])


def _bias_act(rng, large):
    if rng.random() < 0.6:
        x, dim = _image(rng, large), 1
    else:
        x = tuple(any_side(rng, 5) for _ in range(rng.randint(1, 5)))
        x = (*x[:-1][:2], any_side(rng, 3000)) if large else x
        dim = rng.randrange(len(x))
    options = {
        "dim": dim,
        "act": rng.choice(["lrelu", "lrelu", "linear", *list(oracle.ACTIVATIONS)]),
        "alpha": rng.choice([None, None, 0.1, 0, 1.7, -0.4]),
        "gain": rng.choice([None, None, any_gain(rng), any_gain(rng), 0]),
        "clamp": rng.choice([None, None, 256, 0.7, 1.3, 0]),
    }
    return {"x": x, "b": rng.choice([(x[dim],)] * 3 + [None])}, options


def _resampling(op, rng, large):
    f, up, down = any_filter(rng), _factors(rng), _factors(rng)
    if rng.random() < 0.6:
        f, up, down = rng.choice(TUNED_RESAMPLING)
    options = {"flip_filter": rng.random() < 0.5, "gain": any_gain(rng)}
    if op in ("upfirdn2d", "upsample2d"):
        options["up"] = up
    if op in ("upfirdn2d", "downsample2d"):
        options["down"] = down
    ups = oracle.pair(options.get("up", 1))
    x = _image(rng, large, max(ups))
    needs = _extent(f) if op == "upfirdn2d" else oracle.pair(options.get("down", 1))
    lacks = [k - n * u for k, n, u in zip(needs, x[:1:-1], ups)]
    options["padding"] = any_padding(rng, lacks)
    if max(lacks) <= -2 and rng.random() < 0.3:  # as little as the networks pad
        options["padding"] = [rng.randint(-1, 3) for _ in range(4)]
    return {"x": x, "f": f}, options


def _filtered_lrelu(rng, large):
    fu, fd, up, down = any_filter(rng), any_filter(rng), rng.randint(1, 4), rng.randint(1, 4)
    if rng.random() < 0.65:
        fu, fd, up, down = rng.choice(TUNED_FILTERED_LRELU)
    x = _image(rng, large, up)
    lacks = [ku + kd - 1 - n * up for ku, kd, n in zip(_extent(fu), _extent(fd), x[:1:-1])]
    options = {
        "up": up,
        "down": down,
        "padding": any_padding(rng, lacks),
        "gain": rng.choice([2**0.5, any_gain(rng)]),
        "slope": rng.choice([0.2, 0.2, 0.2, 0.1, 0, 1, 1.7, -0.4]),
        "clamp": rng.choice([None, 256, 256, 0.4, 1.1, 0]),
        "flip_filter": rng.random() < 0.5,
    }
    return {"x": x, "fu": fu, "fd": fd, "b": rng.choice([(x[1],)] * 3 + [None])}, options


def _conv2d_resample(rng, large):
    groups, up, down = rng.randint(1, 2), rng.choice([1, 2, 2, 3]), rng.choice([1, 1, 2, 3])
    kernel = rng.choice([(1, 1), (3, 3), (rng.randint(1, 3), rng.randint(1, 4))])
    w = (groups * rng.randint(1, 3), rng.randint(1, 3), *kernel)
    x = (rng.randint(1, 2), groups * w[1], any_side(rng, 9), any_side(rng, 40 if large else 9))
    # One spare sample per factor: with both factors above 1 the two roundings can lose one.
    lacks = [k - 1 + down + up - n * up for k, n in zip(kernel[::-1], x[:1:-1])]
    options = {
        "up": up,
        "down": down,
        "padding": any_padding(rng, lacks),
        "groups": groups,
        "flip_weight": rng.random() < 0.5,
        "flip_filter": rng.random() < 0.5,
    }
    return {"x": x, "w": w, "f": rng.choice([(4, 4), any_filter(rng)])}, options


def any_layout(rng):
    return rng.choice(("contiguous",) * 5 + ("channels_last",) * 2 + LAYOUTS)


def _sample(op, rng, large):
    """An operator with no function of its own here gets its sample calls."""
    sample = rng.choice(registry.samples(op))
    return dict(sample.tensors), dict(sample.options)


def draw(rng, op, dtype, large=False, impl="cuda"):
    special = {
        "bias_act": _bias_act,
        "filtered_lrelu": _filtered_lrelu,
        "conv2d_resample": _conv2d_resample,
    }
    general = _resampling if op in OPERATORS else _sample
    shapes, options = special[op](rng, large) if op in special else general(op, rng, large)
    if impl != "cuda":
        options["impl"] = impl
    inputs = {"x": Input(shapes.pop("x"), dtype, any_layout(rng))}
    for name, shape in shapes.items():
        usual = dtype if name in ("b", "w") else "float32"
        own = usual if name == "w" else rng.choice([usual] * 3 + ["float32", "float32", dtype])
        if shape is not None:
            inputs[name] = Input(shape, own, any_layout(rng))
    if "b" in inputs and inputs["b"].dtype != dtype != "float64" and rng.random() < 0.5:
        # A float32 bias that nearly cancels a 16-bit x shows whether it was rounded first.
        inputs.update(x=inputs["x"]._replace(mean=-100), b=inputs["b"]._replace(mean=100))
    gradient_layout = rng.choice([inputs["x"].layout, inputs["x"].layout, any_layout(rng)])
    # Sanitizers see only accesses outside an allocation, so some cases have no guard zones.
    return Case(op, inputs, options, gradient_layout, rng.random() < 0.7, rng.getrandbits(31))
