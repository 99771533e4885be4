"""The equivalents in removed.py that are more than another name for something that exists."""

import collections
import functools
import importlib
import inspect
import re
from typing import Any, Callable, List, Optional, Tuple, Union

Function = Callable[..., Any]

# What stands in for a removed name

string_classes = (str, bytes)


def strtobool(val: str) -> int:
    for value, words in enumerate(("n no f false off 0", "y yes t true on 1")):
        if val.lower() in words.split():
            return value
    raise ValueError(f"invalid truth value {val.lower()!r}")


@functools.total_ordering
class LooseVersion:
    """A version as a list of numbers and words, which compares as that list does."""

    component_re = re.compile(r"(\d+|[a-z]+|\.)")

    def __init__(self, vstring: Optional[str] = None) -> None:
        if vstring:
            self.parse(vstring)

    def parse(self, vstring: str) -> None:
        parts = [part for part in self.component_re.split(vstring) if part not in ("", ".")]
        self.vstring = vstring
        self.version: List[Union[int, str]] = [int(p) if p.isdecimal() else p for p in parts]

    def __str__(self) -> str:
        return self.vstring

    def __repr__(self) -> str:
        return f"LooseVersion ('{self}')"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, (str, LooseVersion)):
            return NotImplemented
        return self.version == LooseVersion(str(other)).version

    def __lt__(self, other: object) -> bool:
        if not isinstance(other, (str, LooseVersion)):
            return NotImplemented
        return self.version < LooseVersion(str(other)).version


class NeedsSetuptools:
    """A base class for torch's `BuildExtension`, which can then be defined but not used."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise ModuleNotFoundError("No module named 'setuptools'", name="setuptools")


ArgSpec = collections.namedtuple("ArgSpec", "args varargs keywords defaults")


def getargspec(func: Function) -> ArgSpec:
    full = inspect.getfullargspec(func)
    if full.kwonlyargs or full.annotations:
        raise ValueError("getargspec can't describe annotations or keyword-only parameters")
    return ArgSpec(full.args, full.varargs, full.varkw, full.defaults)


def getsize(
    font: Any,
    text: str,
    direction: Any = None,
    features: Any = None,
    language: Any = None,
    stroke_width: int = 0,
) -> Tuple[int, int]:
    """The height was measured from the top of the line, and the width from the first ink."""
    left, _, right, bottom = font.getbbox(text, "L", direction, features, language)
    return right - left + 2 * stroke_width, bottom + 2 * stroke_width


def compare_ssim(
    X: Any,
    Y: Any,
    win_size: Optional[int] = None,
    gradient: bool = False,
    data_range: Optional[float] = None,
    multichannel: bool = False,
    gaussian_weights: bool = False,
    full: bool = False,
    **constants: Any,
) -> object:
    if data_range is None and X.dtype.kind == "f":
        data_range = 2  # Float images were taken to span -1 to 1.
    return importlib.import_module("skimage.metrics").structural_similarity(
        X,
        Y,
        win_size=win_size,
        gradient=gradient,
        data_range=data_range,
        channel_axis=-1 if multichannel else None,
        gaussian_weights=gaussian_weights,
        full=full,
        **constants,
    )


def compare_psnr(im_true: object, im_test: object, data_range: Optional[float] = None) -> object:
    metrics = importlib.import_module("skimage.metrics")
    return metrics.peak_signal_noise_ratio(im_true, im_test, data_range=data_range)


# How a refused call is made again. Each takes the function, and then the call's arguments.


def with_method(function: Function, *args: object, interpolation: str, **kwargs: object) -> object:
    return function(*args, method=interpolation, **kwargs)


def with_value_range(function: Function, *args: object, range: object, **kwargs: object) -> object:
    return function(*args, value_range=range, **kwargs)


def with_use_device(function: Function, *args: object, use_cuda: bool, **kwargs: object) -> object:
    return function(*args, use_device="cuda" if use_cuda else None, **kwargs)


def with_channel_axis(function: Function, *args: object, **kwargs: object) -> object:
    if kwargs.pop("multichannel", False):
        kwargs["channel_axis"] = -1
    return function(*args, **kwargs)


def with_error_estimate(sqrtm: Function, A: object, disp: bool, blocksize: object = None) -> object:
    """Without `disp`, the root came with its squared residual over the norm of the matrix."""
    root = sqrtm(A)
    if disp:
        return root
    norm = importlib.import_module("numpy.linalg").norm
    return root, norm(root @ root - A) ** 2 / norm(A)


def from_bytes(
    _: Function, string: object, dtype: object = float, count: int = -1, sep: str = ""
) -> object:
    data = string.encode() if isinstance(string, str) else string
    return importlib.import_module("numpy").frombuffer(data, dtype, count).copy()


def without_data_source(init: Function, self: object, data_source: object) -> None:
    init(self)


def with_float_betas(init: Function, *args: object, **kwargs: object) -> None:
    # torch checks the betas before it touches the parameters, which may be a generator.
    call = inspect.signature(init).bind(*args, **kwargs)
    betas = call.arguments["betas"]
    call.arguments["betas"] = tuple(float(b) if isinstance(b, int) else b for b in betas)
    init(*call.args, **call.kwargs)
