"""The libraries' functions and classes that are known to be pure. All others count as impure.

Pure here means that a call does nothing but compute from its arguments, or change them. Drawing
from torch's default generators counts as pure, since their state can be compared.
"""

from types import ModuleType
from typing import FrozenSet

import torch

from .. import libraries


def _words(text: str) -> FrozenSet[str]:
    return frozenset(text.split())


_WHOLE_MODULES = _words(
    "math cmath operator _operator itertools typing numbers collections.abc enum abc "
    "torch.nn.functional torch.functional torch.linalg torch.fft torch.special torch._C._nn "
    "torch._C._linalg torch._C._fft torch._C._special torch.nn.parameter torch.autograd.grad_mode "
    "torch.amp.autocast_mode torch.cuda.amp.autocast_mode torch.nn.utils.parametrize "
    "torch.nn.utils.parametrizations numpy.linalg"
)
_NAMES = {
    "builtins": "abs all any bool bytes callable chr complex delattr dict divmod enumerate filter "
    "float format frozenset getattr hasattr int isinstance issubclass iter len list map max min "
    "next object ord pow range repr reversed round set setattr slice sorted str sum super tuple "
    "type vars zip",
    "argparse": "Namespace _AttributeHolder",
    "collections": "OrderedDict defaultdict deque",
    "contextlib": "ExitStack nullcontext suppress",
    "functools": "partial",
    "_functools": "reduce",
    "types": "SimpleNamespace",
    "warnings": "catch_warnings simplefilter filterwarnings",
    "_py_warnings": "catch_warnings simplefilter filterwarnings",
    "numpy": "all allclose amax amin any arange argmax argmin argsort around array array_equal "
    "asarray ascontiguousarray broadcast_to clip concatenate cumprod cumsum diag dot dtype "
    "expand_dims eye finfo flip full hstack iinfo isclose isscalar linspace max mean meshgrid min "
    "ndarray ndim ones ones_like outer pad prod repeat reshape roll round shape sort squeeze stack "
    "std sum tile transpose vstack where zeros zeros_like",
    "torch": "Size Tensor FloatTensor LongTensor _assert device dtype finfo iinfo is_tensor "
    "get_default_dtype is_autocast_enabled is_grad_enabled is_inference_mode_enabled",
    "torch._C": "_FunctionBase",
    "torch._jit_internal": "is_scripting",
    "torch.autograd.function": "Function FunctionCtx _SingleLevelFunction _HookMixin",
    "torch.autograd.profiler": "record_function",
    "torch.compiler": "is_compiling",
    "torch.cuda": "is_available",
    "torch.jit._trace": "is_tracing",
}
_FUNCTIONS = frozenset((home, name) for home, names in _NAMES.items() for name in names.split())

#: The homes of decorators that add no effect to what they wrap.
WRAPPERS = (
    *("contextlib", "torch.utils._contextlib", "torch.autograd.grad_mode", "torch.amp."),
    *("torch.cuda.amp.", "torch.autograd.function", libraries.OURS),
)
#: Code that reaches beyond the process or defers work, even when only torch's own layers call it.
IMPURE_CODE = ("torch.distributed", "torch.nn.parallel", "torch._dynamo", "torch.utils.checkpoint")
#: Through these, a tensor, a module or an array has effects or facts that nothing compares.
IMPURE_ATTRIBUTES = _words(
    "backward grad _grad grad_fn is_leaf retain_grad zero_grad register_hook "
    "register_post_accumulate_grad_hook _version _base data_ptr storage storage_offset "
    "untyped_storage pin_memory record_stream share_memory_ resize_ resize_as_ set_ ctypes dump "
    "tofile __globals__ __closure__ __self__ __subclasses__ __traceback__ gi_frame"
)
#: With one of these, code may reach any attribute, and not only those that it names.
REFLECTION = _words("getattr vars attrgetter methodcaller __dict__ __getattr__ __getattribute__")
#: These change by themselves without changing a result, or are among torch's settings.
UNWATCHED = frozenset(
    [("warnings", "filters")]
    + [("torch.backends.cudnn", name) for name in ("enabled", "benchmark", "deterministic")]
)

_SCALARS = (bool, int, float, complex, str, bytes, range, type(None), type(...))
_TORCH_CONSTANTS = (torch.dtype, torch.device, torch.layout, torch.memory_format)


def _is_numpy(kind: type, *names: str) -> bool:
    return any(base.__module__ == "numpy" and base.__name__ in names for base in kind.__mro__)


def is_constant_type(kind: type) -> bool:
    is_scalar = issubclass(kind, _SCALARS + _TORCH_CONSTANTS)
    return is_scalar or _is_numpy(kind, "number", "bool", "bool_", "dtype", "ufunc")


def is_array(value: object) -> bool:
    return type(value).__name__ == "ndarray" and _is_numpy(type(value), "ndarray")


def holds_data(kind: type) -> bool:
    """Whether instances of this library class keep all their state in their attributes."""
    return issubclass(kind, torch.nn.Module) or kind.__name__ in ("Namespace", "SimpleNamespace")


def is_pure(value: object) -> bool:
    """Of a library's function, class or module. Any other object of its is pure if it is ours."""
    if isinstance(value, ModuleType):
        return value.__name__ in _WHOLE_MODULES
    home, name = str(getattr(value, "__module__", None)), str(getattr(value, "__name__", None))
    if libraries.package_of(libraries.home_of(value)) == libraries.OURS:
        return not name.startswith(("load", "install"))
    if not (callable(value) and hasattr(value, "__name__")):
        return False
    if isinstance(value, type) and (issubclass(value, BaseException) or is_constant_type(value)):
        return not _is_numpy(value, "datetime64")
    if getattr(torch._C._VariableFunctions, name, None) is value:  # torch's operators.
        return name != "from_file" and not name.startswith("_")
    is_listed = home in _WHOLE_MODULES or (home, name) in _FUNCTIONS
    return is_listed or home.startswith("torch.nn.modules.")
