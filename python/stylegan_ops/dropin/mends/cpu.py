"""``--device cpu``: whatever a program asks of CUDA is done on the CPU.

torch's functions are wrapped where they take a device. A torch function mode would be shorter, but
it holds for one thread only, slows every call, and is missing from older releases. Tensors stay
ordinary CPU tensors, so the operators run their CPU kernels.
"""

import atexit
import contextlib
import importlib
import inspect
import linecache
import re
import sys
import time
from types import SimpleNamespace
from typing import Any, Callable, Dict, Optional

import torch

from ... import settings
from .. import patching

Function = Callable[..., Any]

_FACTORIES = """
    arange as_tensor asarray bartlett_window blackman_window empty empty_like empty_strided eye full
    full_like hamming_window hann_window kaiser_window linspace logspace normal ones ones_like rand
    rand_like randint randint_like randn randn_like randperm range scalar_tensor sparse_coo_tensor
    tensor tril_indices triu_indices zeros zeros_like fft.fftfreq fft.rfftfreq
"""
_NEW_METHODS = "new new_empty new_empty_strided new_full new_ones new_tensor new_zeros"
_TYPES = "BFloat16 Bool Byte Char Double Float Half Int Long Short"
_NOTHING_TO_DO = """
    empty_cache init ipc_collect reset_accumulated_memory_stats reset_max_memory_allocated
    reset_max_memory_cached reset_peak_memory_stats set_device set_per_process_memory_fraction
    set_stream synchronize
"""
_ZEROS = """
    current_device max_memory_allocated max_memory_cached max_memory_reserved memory_allocated
    memory_cached memory_reserved
"""
_BEFORE_TORCHS_CUDA_LOADER = 15  # Among the priorities of `register_package`; torch's own is 20.
_GLOO_SECONDS = 0.2

_is_active = False


def _on_cpu(device: object) -> Any:
    """The CPU in place of a CUDA device or tensor type. Anything else is returned as it is."""
    if isinstance(device, torch.device):
        return torch.device("cpu") if device.type == "cuda" else device
    if isinstance(device, str):
        return "cpu" if device.startswith("cuda") else device.replace("torch.cuda.", "torch.")
    return "cpu" if type(device) is int else device  # An index; `get_device` gives -1 here.


def _wrap(owner: object, name: str, rewrite: Callable[[Any, Dict[str, Any]], Any]) -> None:
    """Let `rewrite` edit each call's keywords in place, and give its positional arguments."""

    def around(original: Function, *args: object, **kwargs: object) -> object:
        args = rewrite(args, kwargs)
        return original(*args, **kwargs)

    # TorchScript knows torch's own functions by their identity.
    builtins = importlib.import_module("torch.jit._builtins")
    operator = builtins._find_builtin(getattr(owner, name, None))
    if patching.wrap(owner, name, around) and operator:
        builtins._register_builtin(getattr(owner, name), operator)


def _device_at(position: Optional[int], keyword: str = "device") -> Function:
    """The rewriting of a call that names its device at a position or by a keyword."""

    def rewrite(args: Any, kwargs: Dict[str, Any]) -> object:
        kwargs.pop("pin_memory", None)
        if keyword in kwargs:
            kwargs[keyword] = _on_cpu(kwargs[keyword])
        if position is None or len(args) <= position:
            return args
        return (*args[:position], _on_cpu(args[position]), *args[position + 1 :])

    return rewrite


def _constant(value: object) -> Function:
    return lambda *args, **kwargs: value


def _tensors() -> None:
    with contextlib.suppress(ImportError):  # `with torch.device(...)` came with torch 2.0.
        default_device = importlib.import_module("torch.utils._device")
        default_device._device_constructors()  # It must remember the unwrapped functions.
        _wrap(default_device.DeviceContext, "__init__", _device_at(1))
    for path in _FACTORIES.split():
        module, _, name = path.rpartition(".")
        _wrap(getattr(torch, module) if module else torch, name, _device_at(None))
    for name in _NEW_METHODS.split():
        _wrap(torch.Tensor, name, _device_at(None))
    _wrap(torch.Tensor, "to", _device_at(1))
    _wrap(torch.nn.Module, "to", _device_at(1))
    _wrap(torch.Tensor, "type", _device_at(1, "dtype"))
    _wrap(torch, "set_default_tensor_type", _device_at(0, "t"))

    def cuda(self: Any, device: Any = None, non_blocking: bool = False, **options: Any) -> Any:
        return self.to("cpu", **options)

    tensor: Any = torch.Tensor
    tensor.cuda = cuda
    tensor.pin_memory = lambda self, device=None: self.clone()
    tensor.record_stream = _constant(None)
    for name in _TYPES.split():
        setattr(torch.cuda, f"{name}Tensor", getattr(torch, f"{name}Tensor"))


def _checkpoints() -> None:
    def restore(storage: object, location: str) -> Any:
        return storage if location.startswith("cuda") else None

    torch.serialization.register_package(_BEFORE_TORCHS_CUDA_LOADER, _constant(None), restore)
    for name in ("_StorageBase", "TypedStorage"):  # For `map_location=lambda s, _: s.cuda()`.
        if hasattr(torch.storage, name):
            getattr(torch.storage, name).cuda = lambda self, *args, **kwargs: self

    def rewrite(args: Any, kwargs: Dict[str, Any]) -> object:
        if len(args) < 2 and kwargs.get("map_location") is None:
            kwargs["map_location"] = "cpu"  # Or each tensor goes where it was when it was saved.
        return _device_at(1, "map_location")(args, kwargs)

    for holder in (torch.jit, getattr(torch.jit, "_serialization", None)):
        _wrap(holder, "load", rewrite)


def _generators() -> None:
    original: Any = torch.Generator

    class Meta(type(original)):  # type: ignore[misc]
        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, original)

    class Generator(original, metaclass=Meta):  # type: ignore[misc]
        def __new__(cls, device: Any = "cpu") -> Any:
            return original.__new__(original if cls is Generator else cls, _on_cpu(device))

    Generator.__module__, Generator.__qualname__ = "torch", "Generator"
    vars(torch)["Generator"] = Generator

    def manual_seed(seed: int) -> None:
        torch.default_generator.manual_seed(int(seed))

    # What is drawn "on the GPU" now comes from the CPU's generator, so that is the one to seed.
    vars(torch.cuda).update(
        manual_seed=manual_seed,
        manual_seed_all=manual_seed,
        initial_seed=torch.initial_seed,
        get_rng_state=lambda device=None: torch.get_rng_state(),
        get_rng_state_all=lambda: [torch.get_rng_state()],
        set_rng_state=lambda new_state, device=None: torch.set_rng_state(new_state),
        set_rng_state_all=lambda new_states: torch.set_rng_state(next(iter(new_states))),
    )


class _Event:
    """Work on the CPU is done when its call returns, so an event is a reading of the clock."""

    seconds = 0.0
    wait = synchronize = _constant(None)
    query = _constant(True)

    def record(self, stream: object = None) -> None:
        self.seconds = time.perf_counter()

    def elapsed_time(self, end_event: "_Event") -> float:
        return 1000 * (end_event.seconds - self.seconds)


class _Stream:
    """Also stands for the context managers that choose a stream or a device."""

    device = torch.device("cpu")
    synchronize = wait_event = wait_stream = __exit__ = _constant(None)
    query = _constant(True)

    def __enter__(self) -> "_Stream":
        return self

    def record_event(self, event: Optional[_Event] = None) -> _Event:
        event = event or _Event()
        event.record()
        return event


def _is_available() -> bool:
    """No, so that torch and the program take their own ways for the CPU, even beside a real GPU.

    Only a line that asserts it, and so has no such way, is told yes.
    """
    caller = sys._getframe(1)
    line = linecache.getline(caller.f_code.co_filename, caller.f_lineno)
    return bool(re.match(r"\s*assert[ (]+(torch\.)?cuda\.is_available", line))


def _runtime() -> None:
    cuda = vars(torch.cuda)
    stream = _Stream()
    cuda.update({name: _constant(None) for name in _NOTHING_TO_DO.split()})
    cuda.update({name: _constant(0) for name in _ZEROS.split()})
    cuda.update(
        {name: _constant(stream) for name in ("current_stream", "default_stream", "stream")}
    )
    cuda.update(
        is_available=_is_available,
        device_count=_constant(1),  # A program may divide its work by it.
        memory_summary=_constant(""),
        get_device_name=_constant("CPU"),
        get_device_capability=_constant((0, 0)),
        get_device_properties=_constant(
            SimpleNamespace(name="CPU", major=0, minor=0, total_memory=0, multi_processor_count=0)
        ),
    )
    # The classes themselves stay, since other parts of torch check what they derive from.
    cuda["Event"].__new__ = lambda *args, **kwargs: _Event()
    for name in ("Stream", "device"):
        cuda[name].__new__ = _constant(stream)


def _let_gloo_finish() -> None:
    """Its threads need the GIL to free their last tensors, and abort if Python has gone by then.

    torch has no way to wait for them, and `destroy_process_group` makes the abort more likely.
    """
    if torch.distributed.is_initialized():
        time.sleep(_GLOO_SECONDS)


def _distributed() -> None:
    def without_gpus(owner: Any, name: str) -> None:
        signature = inspect.signature(getattr(owner, name))

        def rewrite(args: Any, kwargs: Dict[str, Any]) -> object:
            call = signature.bind(*args, **kwargs)
            for parameter, value in call.arguments.items():
                if parameter in ("device_id", "device_ids", "output_device"):
                    call.arguments[parameter] = None
                elif parameter == "backend" and "nccl" in str(value).lower():
                    call.arguments[parameter] = "gloo"
            kwargs.clear()
            kwargs.update(call.kwargs)
            return call.args

        _wrap(owner, name, rewrite)

    for name in ("init_process_group", "new_group", "barrier"):
        without_gpus(torch.distributed, name)
    without_gpus(torch.nn.parallel.DistributedDataParallel, "__init__")
    atexit.register(_let_gloo_finish)


def activate() -> None:
    """Redirect CUDA to the CPU for the rest of this process. Doing it again changes nothing."""
    global _is_active
    if _is_active:
        return
    _is_active = True
    _tensors()
    _checkpoints()
    _generators()
    _runtime()
    if torch.distributed.is_available():
        _distributed()
    settings.report("what names CUDA runs on the CPU")
