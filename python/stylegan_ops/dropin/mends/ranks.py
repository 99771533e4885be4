"""Gives the ranks equal buffers where a repository insists on them.

`DistributedDataParallel(broadcast_buffers=False)` once sent rank 0's buffers to the others at its
start, and no longer does. NVlabs' training loop and its forks rely on that, and assert it at each
snapshot. Other programs now work with buffers of their own, so the buffers are sent only when that
assertion is about to fail. The first snapshot follows the first step.
"""

import re
import sys
import traceback
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Callable, Dict, Iterator, List, cast

import torch
from torch import Tensor, distributed

from ... import settings
from .. import patching

_CHECK = "check_ddp_consistency"

#: The buffers that differed at the start, by `id`, in an order that is the same on all ranks.
_unsent: Dict[int, Tensor] = {}


def _checked(module: object, ignore_regex: object = None, *_: object) -> Iterator[Tensor]:
    """The buffers that a check with these arguments compares. MAT gives a list of patterns."""
    patterns = ignore_regex if isinstance(ignore_regex, (list, tuple)) else [ignore_regex]
    for name, buffer in module.named_buffers() if isinstance(module, torch.nn.Module) else ():
        name = f"{type(module).__name__}.{name}"
        if not any(re.fullmatch(cast(str, each), name) for each in patterns if each):
            yield buffer


def _differs_on_any_rank(buffer: Tensor) -> bool:
    first = buffer.detach().clone()
    distributed.broadcast(first, src=0)
    differences = ((buffer != first) & ((buffer == buffer) | (first == first))).sum()  # Not NaN.
    distributed.all_reduce(differences)
    return bool(differences)


def _check(original: Callable[..., object], *args: object, **kwargs: object) -> object:
    known = {name: kwargs[name] for name in ("module", "ignore_regex") if name in kwargs}
    if _unsent and any(
        _differs_on_any_rank(b) for b in _checked(*args, **known) if id(b) in _unsent
    ):
        for buffer in _unsent.values():
            distributed.broadcast(buffer.detach(), src=0)
        _unsent.clear()
        settings.report("mended 'rank-buffers'")
    return original(*args, **kwargs)


def _namespaces_with_the_check() -> List[Dict[str, object]]:
    """Those of the callers too, since a spawned script does not run in its module's."""
    found = [vars(each) for each in list(sys.modules.values()) if type(each) is ModuleType]
    found += [frame.f_globals for frame, _ in traceback.walk_stack(sys._getframe())]
    return [each for each in found if isinstance(each.get(_CHECK), FunctionType)]


def note(ddp: "torch.nn.parallel.DistributedDataParallel", init_sync: bool) -> None:
    """Follow up on the construction of one."""
    namespaces = _namespaces_with_the_check()
    if not namespaces or ddp.broadcast_buffers or not init_sync:
        return
    if distributed.get_world_size(ddp.process_group) == distributed.get_world_size():
        _unsent.update((id(b), b) for b in ddp.module.buffers() if _differs_on_any_rank(b))
        for namespace in namespaces:
            holder = SimpleNamespace(**{_CHECK: namespace[_CHECK]})
            patching.wrap(holder, _CHECK, _check)
            namespace.update(vars(holder))
