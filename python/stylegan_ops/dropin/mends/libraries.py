"""Lets torch and torchvision accept again the few calls of old repositories that they refuse."""

import functools
import inspect
from types import ModuleType
from typing import Any, Callable, NamedTuple

Announce = Callable[[], None]


class Patch(NamedTuple):
    module: str
    apply: Callable[[ModuleType, Announce], None]


def _sampler(module: ModuleType, announce: Announce) -> None:
    sampler = module.Sampler
    if "__init__" in vars(sampler):
        return  # It still takes the data set.

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        following = super(sampler, self).__init__
        # Arguments may be meant for a later base class. Only `object` is sure to refuse them.
        is_last = getattr(following, "__objclass__", None) is object
        if is_last and (len(args), list(kwargs)) in ((1, []), (0, ["data_source"])):
            announce()
            args, kwargs = (), {}
        following(*args, **kwargs)

    sampler.__init__ = __init__


def _adam(module: ModuleType, announce: Announce) -> None:
    original = module.Adam.__init__
    signature = inspect.signature(original)

    @functools.wraps(original)
    def __init__(*args: Any, **kwargs: Any) -> None:
        try:
            return original(*args, **kwargs)  # type: ignore[no-any-return]
        except ValueError as error:
            # torch checks the betas before it touches the parameters, which may be a generator.
            call = signature.bind(*args, **kwargs)
            betas = call.arguments.get("betas", ())
            if "betas" not in str(error) or not any(isinstance(beta, int) for beta in betas):
                raise
        call.arguments["betas"] = tuple(float(b) if isinstance(b, int) else b for b in betas)
        original(*call.args, **call.kwargs)
        announce()

    module.Adam.__init__ = __init__


def _image_range(module: ModuleType, announce: Announce) -> None:
    original = module.make_grid  # `save_image` hands its keywords to it.
    if {"range", "kwargs"} & set(inspect.signature(original).parameters):
        return

    @functools.wraps(original)
    def make_grid(*args: Any, **kwargs: Any) -> Any:
        if "range" in kwargs and "value_range" not in kwargs:
            announce()
            kwargs["value_range"] = kwargs.pop("range")
        return original(*args, **kwargs)

    vars(make_grid)["__prepare_scriptable__"] = lambda: original  # What torch.jit.script compiles.
    vars(module)["make_grid"] = make_grid


SAMPLER = Patch("torch.utils.data.sampler", _sampler)
ADAM = Patch("torch.optim.adam", _adam)
IMAGE_RANGE = Patch("torchvision.utils", _image_range)
