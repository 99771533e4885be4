"""A stand-in for CUDA graphs on the CPU, with their hazards.

A capture runs the Python but changes no tensor. A replay runs no Python of the call's, only its
kernels, ours among them, on the same memory. It destroys what other graphs left in its pool.
"""

import contextlib
import functools
import types
import weakref

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_map_only

from stylegan_ops.graphs import cuda, tensors, trial, uploads
from stylegan_ops.native import launch
from stylegan_ops.ops import plans, torch_internals
from stylegan_ops.reads import effects

__name__ = "stylegan_ops.graphs.standin"  # So that a trace does not take this for the program's.

aten = torch.ops.aten
_WAITS = (aten._local_scalar_dense.default, aten.nonzero.default, aten.equal.default)
_tapes = []  # The one that is capturing.


def _tensors(nest):
    return [
        each for each in tree_flatten(nest)[0] if isinstance(each, torch.Tensor) and _address(each)
    ]


def _address(tensor):
    return tensors.address(tensor)


def _memory(tensor):
    """The tensor's bytes, without its history or its version counter."""
    if not _address(tensor):
        return tensor.detach()
    view = tensor.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride()
    return torch.empty(0, dtype=tensor.dtype).set_(*view)


def _bytes(tensor):
    return torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage())


class Tape(TorchDispatchMode):
    def __init__(self, pool):
        super().__init__()
        self.steps, self.pool = [], pool
        self.made, self.found = {}, {}  # The bytes at each address; those with a copy.
        self.constant = set()  # Made of no tensor from outside: as if they were on the host.
        pool.add(self)

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # To import it takes seconds.

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        given = _tensors((args, kwargs))
        is_constant = all(_address(tensor) in self.constant for tensor in given)
        if function in _WAITS and not is_constant:
            raise RuntimeError("operation not permitted when stream is capturing")
        if function is aten.lift_fresh.default:
            function, is_constant = aten.clone.default, True
        for tensor in given:
            if _address(tensor) not in self.made and _address(tensor) not in self.found:
                self.found[_address(tensor)] = _bytes(tensor), _bytes(tensor).clone()
        result = function(*args, **(kwargs or {}))
        for tensor in _tensors(result):
            if _address(tensor) not in self.found:
                self.made[_address(tensor)] = _bytes(tensor)
            if is_constant and torch.Tag.nondeterministic_seeded not in function.tags:
                self.constant.add(_address(tensor))
            else:
                self.constant.discard(_address(tensor))
        if not function.is_view and "empty" not in function.__name__:
            memory = tree_map_only(torch.Tensor, _memory, (args, kwargs or {}, result))
            self.steps.append(functools.partial(_repeat, function, *memory))
        return result

    def destroy(self):
        for memory in self.made.values():
            memory.fill_(255)  # NaN.

    def replay(self):
        with torch.inference_mode(False), torch.no_grad(), torch.autocast("cpu", enabled=False):
            for other in self.pool:
                other.destroy()
            for step in self.steps:
                step()


def _repeat(function, args, kwargs, results):
    for old, new in zip(_tensors(results), _tensors(function(*args, **kwargs))):
        if old.data_ptr() != new.data_ptr():
            old.copy_(new)


def _capture(device, pool, work):
    tape = Tape(pool)
    _tapes.append(tape)
    try:
        with torch.random.fork_rng([]), tape:
            work()
    finally:
        _tapes.pop()
        for memory, before in tape.found.values():
            memory.copy_(before)
        tape.found.clear()
        tape.destroy()
    return tape.replay


def _taping(template):
    """Our launches pass no dispatcher, so they are put on the tape here."""

    def make(dry_run, entry, *others, real):
        def taped(packed):
            if _tapes:
                _tapes[-1].steps.append(functools.partial(entry, packed))
            return entry(packed)

        return real(dry_run, taped, *others)

    return lambda *key: functools.partial(make, real=template(*key))


@contextlib.contextmanager
def _noting_waits():
    """Knows of two ways to wait."""
    waits = []

    def wait(name, tensor):
        waits.append(effects.running_line())
        return getattr(torch._C._TensorBase, name)(tensor)

    torch.Tensor.item = lambda tensor: wait("item", tensor)
    torch.Tensor.tolist = lambda tensor: wait("tolist", tensor)
    try:
        yield waits
    finally:
        del torch.Tensor.item, torch.Tensor.tolist


def _modes():
    return torch._C._len_torch_dispatch_stack() - len(_tapes) > 0


def install(patch):
    """`patch` sets an attribute. The card has 1,000 bytes, and none is ever in use.

    To `uploads`, only float32 is on the GPU.
    """
    host_states = trial.host_random_states
    patch(trial, "host_random_states", lambda: host_states()[:2])
    patch(cuda, "place", lambda device: cuda.Place(device, 0, 0))
    patch(cuda, "random_state", lambda device: torch.get_rng_state())
    patch(cuda, "memory", lambda device: cuda.Memory(0, 0, 0, 1000))
    patch(cuda, "unowned", lambda tensor: tensor)
    patch(torch.cuda, "get_allocator_backend", lambda: "native")
    patch(cuda, "beside", lambda device, work: work())
    patch(cuda, "noting_waits", _noting_waits)
    is_on = lambda device, tensor: tensor.dtype == torch.float32  # noqa: E731
    patch(uploads, "cuda", types.SimpleNamespace(is_on=is_on, WAITED=cuda.WAITED))
    patch(cuda, "new_pool", weakref.WeakSet)
    patch(cuda, "capture", _capture)
    patch(launch, "_template", _taping(launch._template))
    patch(torch_internals, "dispatch_modes", _modes)
    plans.forget()
