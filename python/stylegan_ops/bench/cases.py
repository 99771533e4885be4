"""What the benchmark times: calls of the operators, described by shapes alone."""

from typing import Any, Dict, Iterator, NamedTuple

from ..ops import registry
from ..ops.registry import Shape

FORWARD, BACKWARD, BOTH = "forward", "backward", "both"
DTYPES = ("float32", "float16", "bfloat16")


class Call(NamedTuple):
    op: str
    label: str
    shape: Shape  # of x
    operands: Dict[str, Shape]  # the shapes of the other tensors
    options: Dict[str, Any]


class Case(NamedTuple):
    suite: str
    call: Call
    dtype: str
    layout: str
    mode: str

    @property
    def name(self) -> str:
        shape = "x".join(map(str, self.call.shape))
        return "/".join([self.suite, self.call.label, shape, self.dtype, self.layout, self.mode])


def bias_act(label: str, shape: Shape, has_bias: bool = True, **options: object) -> Call:
    return Call("bias_act", label, shape, {"b": shape[1:2]} if has_bias else {}, options)


def upfirdn2d(label: str, shape: Shape, f: Shape = (4, 4), **options: object) -> Call:
    return Call("upfirdn2d", label, shape, {"f": f}, options)


def up2(shape: Shape) -> Call:
    return upfirdn2d("up2", shape, up=2, padding=[2, 1, 2, 1], gain=4)


def filtered_lrelu(shape: Shape, up: int, is_radial: bool, before: int, after: int) -> Call:
    label = f"flrelu-up{up}" + "-radial" * is_radial
    operands = {"fu": (6 * up,), "fd": (12, 12) if is_radial else (12,), "b": shape[1:2]}
    options = {"up": up, "down": 2, "padding": [before, after] * 2, "clamp": 256}
    return Call("filtered_lrelu", label, shape, operands, options)


def kernels() -> Iterator[Case]:
    """Large calls, which show what the kernels themselves can do."""
    lrelu = bias_act("bias_act", (8, 128, 256, 256), act="lrelu")
    windows = [
        upfirdn2d("blur", (8, 128, 257, 257), padding=1),
        up2((8, 128, 128, 128)),
        upfirdn2d("down2", (8, 128, 256, 256), down=2, padding=1),
        upfirdn2d("blur-odd", (8, 128, 256, 256), padding=2),
        up2((8, 128, 129, 129))._replace(label="up2-odd"),
        upfirdn2d("down2-odd", (8, 128, 259, 259), down=2, padding=1),
    ]
    separable = [
        upfirdn2d("up2-sep12", (32, 3, 512, 512), (12,), up=2, padding=[6, 5, 6, 5], gain=4),
        upfirdn2d("down2-sep12", (32, 3, 1024, 1024), (12,), down=2, padding=5),
    ]
    for dtype in DTYPES:
        for layout in "nchw", "nhwc":
            yield Case("kernels", lrelu, dtype, layout, BACKWARD)
            for call in [lrelu, *windows]:
                yield Case("kernels", call, dtype, layout, FORWARD)
        for call in separable:
            yield Case("kernels", call, dtype, "nchw", FORWARD)
        for is_radial in False, True:
            for call in (
                filtered_lrelu((4, 128, 534, 534), 2, is_radial, 9, 8),
                filtered_lrelu((4, 128, 278, 278), 4, is_radial, -6, -9),
            ):
                for mode in FORWARD, BOTH:
                    yield Case("kernels", call, dtype, "nchw", mode)


def for_cpu(case: Case) -> Case:
    """A large case with fewer planes. Plain PyTorch would take a minute for some of them."""
    call = case.call
    channels = min(call.shape[1], 8 if call.op == "filtered_lrelu" else 128)
    operands = {
        name: (channels,) if name == "b" else shape for name, shape in call.operands.items()
    }
    shape = (1, channels, *call.shape[2:])
    return case._replace(call=call._replace(shape=shape, operands=operands))


def host() -> Iterator[Case]:
    """Tiny calls, whose time is that of Python, autograd and the launch."""
    for op in registry.OPERATORS:
        sample = registry.samples(op)[0]
        operands = dict(sample.tensors)
        call = Call(op, sample.label, operands.pop("x"), operands, sample.options)
        for mode in FORWARD, BOTH:
            yield Case("host", call, "float32", "nchw", mode)
