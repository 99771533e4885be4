"""Lets `torch.load` read harmless checkpoints that it has come to refuse, with its protection on.

torch 2.16 refuses both formats from before torch 1.6, and torch 2.6 the older of them. Such a file
is checked, rewritten in memory in today's format, and given again to torch's restricted unpickler.
"""

import contextlib
import os
import re
import sys
from types import ModuleType
from typing import BinaryIO, Callable, Iterator

from .... import settings
from ... import patching
from .. import lookups, removed

_MEND = "old-checkpoints"
_REFUSES_THE_FORMAT = r"Cannot use .*(zipfile|\.tar)"
_REFUSES_A_PROGRAM = "TorchScript archives are no longer supported"
_, _JIT = removed.MOVED["torch.jit.load"]
_ALWAYS_PROTECT = "TORCH_FORCE_WEIGHTS_ONLY_LOAD"


@contextlib.contextmanager
def _opened(f: object) -> Iterator[BinaryIO]:
    if isinstance(f, (str, os.PathLike)):
        with open(f, "rb") as file:
            yield file
    else:
        yield f  # type: ignore[misc]


def _load_program(f: object, map_location: object = None, *_: object, **__: object) -> object:
    """`torch.load` once passed such an archive on, if its caller had turned protection off."""
    settings.report("mended 'torchscript' in torch.load")
    with _opened(f) as file:
        file.seek(0)
        return lookups.equivalent(_JIT)(file, map_location)


def _load(original: Callable[..., object], f: object, *args: object, **kwargs: object) -> object:
    import pickle

    try:
        return original(f, *args, **kwargs)
    except (pickle.UnpicklingError, RuntimeError) as refusal:
        caller = sys._getframe(2)  # The frame between is the wrapper's.
        is_trusted = kwargs.get("weights_only") is False and not settings.is_on(_ALWAYS_PROTECT)
        if is_trusted and str(refusal).startswith(_REFUSES_A_PROGRAM) and lookups.equivalent(_JIT):
            if not lookups.may_mend("torchscript", "torch.load", caller, type(refusal)):
                raise
            return _load_program(f, *args, **kwargs)
        if not re.match(_REFUSES_THE_FORMAT, str(refusal)):
            raise
        from . import formats

        with _opened(f) as file:
            name = getattr(file, "name", "the file")
            if isinstance(refusal, RuntimeError):  # An older torch has read into a tar archive.
                file.seek(0)
            try:
                convert = formats.converter(file)
            except formats.OtherKindError as error:  # The refusal is the same for any file.
                raise refusal from formats.OtherKindError(f"{name} {error}")
            is_insistent = kwargs.get("weights_only") is not None
            if is_insistent or not lookups.may_mend(_MEND, "torch.load", caller, type(refusal)):
                raise
            try:
                archive = convert(file, str(kwargs.pop("encoding", "utf-8")))
            except pickle.UnpicklingError as error:
                raise pickle.UnpicklingError(f"{name} {error}") from None
    settings.report(f"mended '{_MEND}' in {caller.f_code.co_filename}")
    return original(archive, *args, **kwargs)


def mend(torch: ModuleType) -> None:
    if not hasattr(torch.serialization, "add_safe_globals"):  # It refuses nothing by default.
        return
    import argparse

    # rosinality's checkpoints hold their options, in an object that has no code to run.
    if argparse.Namespace not in torch.serialization.get_safe_globals():
        torch.serialization.add_safe_globals([argparse.Namespace])
    for holder in (torch, torch.serialization):
        patching.wrap(holder, "load", _load)
