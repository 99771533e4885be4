"""Random cases of `modulated_conv2d`. Most are like the networks' layers, on the tuned paths."""

import math

from harness import oracle
from harness.draw import DTYPES, any_filter, any_gain, any_layout, any_padding, any_side
from harness.judge import Case, Input

# Multiplications in the oracle's convolution, which takes most of a case's time.
SMALL_WORK, LARGE_WORK = 2e6, 4e7
CHANNELS = (3, 4, 8, 16, 16, 24, 32, 32, 48, 51, 64, 64, 81, 96, 128)


def _channels(rng):
    return rng.choice([rng.choice(CHANNELS), rng.choice(CHANNELS), rng.randint(3, 132)])


def _like_a_layer(rng, large):
    """The shapes of x, weight and f, and the resampling options."""
    kernel = rng.choice([1, 3, 3, 3])
    up, down = rng.choice([(1, 1)] * 6 + [(2, 1)] * 3 + [(1, 2)])
    padding = rng.choice([kernel // 2] * 3 + [kernel - 1, rng.randint(0, 2)])
    inputs = _channels(rng)
    outputs = rng.choice([3, _channels(rng)]) if kernel == 1 else _channels(rng)
    batch = rng.choice([1, 1, 2, 2, 3, 5])
    pixels = (LARGE_WORK if large else SMALL_WORK) / (batch * inputs * outputs * (kernel * up) ** 2)
    pixels = min(pixels, (12000 if large else 1000) / batch / up**2)
    width = rng.randint(4, max(8, min(300, int(2 * math.sqrt(pixels)))))
    step = rng.choice([8, 8, 8, 4, 4, 2, 1])
    width += -width % step
    height = rng.randint(4, max(4, min(150, int(pixels / width))))
    options = {"up": up, "down": down, "padding": padding}
    options["flip_weight"] = rng.choice([up == 1, up == 1, rng.random() < 0.5])
    f = (4, 4) if up * down > 1 or rng.random() < 0.3 else None
    return (batch, inputs, height, width), (outputs, inputs, kernel, kernel), f, options


def _anything(rng, large):
    up, down = rng.choice([1, 1, 2, 2, 3]), rng.choice([1, 1, 1, 2, 3])
    kernel = rng.choice([(1, 1), (3, 3), (rng.randint(1, 5), rng.randint(1, 5))])
    most = 20 if large else 5
    weight = (rng.randint(1, most), rng.randint(1, most), *kernel)
    x = (rng.randint(1, 3), weight[1], any_side(rng, 9), any_side(rng, 40 if large else 9))
    # One spare sample per factor: with both factors above 1 the two roundings can lose one.
    lacks = [k - 1 + down + up - n * up for k, n in zip(kernel[::-1], x[:1:-1])]
    options = {"up": up, "down": down, "padding": any_padding(rng, lacks)}
    options["flip_weight"] = rng.random() < 0.5
    return x, weight, rng.choice([(4, 4), any_filter(rng)]), options


def _modulation(rng, terms):
    """`terms` is the number of weights of one output channel."""
    if rng.random() < 0.3:
        return {"demodulate": False, "weight_gain": 1 / math.sqrt(terms) if terms > 20 else 1.0}
    normalize = rng.choice([None, None, "max", "rms"])
    # With the tiny gain, the 1e-8 is as large as the sum that it is added to.
    tiny = 3e-4 if normalize == "max" else 1e-4 / math.sqrt(terms)
    gain = rng.choice([1.0] * 5 + [1 / math.sqrt(terms)] * 3 + [-0.7, tiny])
    return {"normalize": normalize, "weight_gain": gain}


def _activation(rng):
    act = rng.choice(["lrelu"] * 5 + ["linear"] * 4 + [rng.choice(list(oracle.ACTIVATIONS))] * 2)
    return {
        "act": act,
        "alpha": rng.choice([None] * 8 + [0.1, 0, 1.7, -0.4]),
        "gain": rng.choice([None] * 4 + [any_gain(rng)]),
        "clamp": rng.choice([None, None, 256, 256, 0.7, 1.3]),
    }


def _result_size(x, weight, options):
    x0, x1, y0, y1 = oracle.sides(options["padding"])
    return tuple(
        (n * options["up"] + padding - k + 1) // options["down"]
        for n, padding, k in zip(x[2:], (y0 + y1, x0 + x1), weight[2:])
    )


def _some(rng, names):
    return tuple(name for name in names if rng.random() < 0.5) or (rng.choice(names),)


def draw(rng, dtype, large=False, impl="cuda"):
    is_tuned = rng.random() < 0.75
    x, weight, f, options = (_like_a_layer if is_tuned else _anything)(rng, large)
    options.update(_modulation(rng, weight[1] * weight[2] * weight[3]), **_activation(rng))
    if impl != "cuda":
        options["impl"] = impl

    batch, channels = x[:2]
    size = _result_size(x, weight, options)
    noises = [size, (1, 1, *size), (batch, 1, *size)]
    shapes = {
        "weight": weight,
        "styles": (batch, channels),
        "f": f,
        "b": rng.choice([weight[:1], weight[:1], None]),
        "noise": rng.choice([None] * 4 + noises * 2 + [rng.choice([size[1:], (batch, 1, 1, 1)])]),
        "input_gain": rng.choice([None] * 8 + [(), (), (channels,), (batch, channels), (batch, 1)]),
    }
    shapes["noise_gain"] = shapes["noise"] and rng.choice([None, (), (1,)])
    if not options.get("demodulate", True) and rng.random() < 0.4:  # a plain convolution
        options["styles"] = shapes["styles"] = shapes["input_gain"] = None

    def layout(name):
        drawn = "contiguous" if is_tuned and rng.random() < 0.75 else any_layout(rng)
        has_ties = drawn == "expanded" and name in ("weight", "styles")
        return "contiguous" if has_ties and options.get("normalize") == "max" else drawn

    inputs = {"x": Input(x, dtype, layout("x"))}
    others = rng.choice([["float32"]] * 4 + [[dtype], ["float32", dtype], DTYPES])
    for name, shape in shapes.items():
        if shape is not None:
            inputs[name] = Input(shape, rng.choice(others), layout(name))

    names = tuple(name for name in inputs if name != "f")
    projected = tuple(name for name in names if name in ("x", "styles", "noise"))
    wanted = rng.choice([names] * 4 + [_some(rng, names)] * 3 + [projected, (), ()])
    penalised = rng.choice([wanted, _some(rng, wanted)]) if wanted else ()
    gradient_layout = rng.choice([inputs["x"].layout] * 2 + [layout("dy")])
    guards, seed = rng.random() < 0.7, rng.getrandbits(31)
    allows_tf32 = dtype == "float32" and rng.random() < 0.5
    how = gradient_layout, guards, seed, wanted, penalised, allows_tf32
    return Case("modulated_conv2d", inputs, options, *how)
