"""Our own versions of what the source in NVlabs' pickles imports from its repository.

None of them is entered in `sys.modules` under the repository's names.
"""

import builtins
import contextlib
import importlib.util
import warnings
from types import ModuleType
from typing import Callable, Dict, Hashable, Iterator, Optional, Sequence

import torch
from torch import Tensor

from ...compat import nvlabs
from ...families.common.assumptions import OURS
from ...families.nvlabs import FAMILY
from ...ops import torch_internals

_constants: Dict[Hashable, Tensor] = {}


class EasyDict(Dict[str, object]):
    """A dict whose keys are also attributes."""

    def __getattr__(self, name: str) -> object:
        if name not in self:
            raise AttributeError(name)
        return self[name]

    __setattr__ = dict.__setitem__
    __delattr__ = dict.__delitem__


def assert_shape(tensor: Tensor, shape: Sequence[Optional[int]]) -> None:
    """None stands for any size."""
    if torch_internals.is_tracing():
        return
    sizes = list(tensor.shape)
    if len(sizes) != len(shape) or any(b is not None and a != b for a, b in zip(sizes, shape)):
        raise AssertionError(f"expected a tensor of shape {list(shape)}, got {sizes}")


def constant(
    value: object,
    shape: Optional[Sequence[int]] = None,
    dtype: Optional[torch.dtype] = None,
    device: Optional[torch.device] = None,
    memory_format: Optional[torch.memory_format] = None,
) -> Tensor:
    """A tensor that is made only once, so that no call waits for a copy to the GPU."""
    plain = value.tolist() if hasattr(value, "tolist") else value
    dtype = dtype or torch.get_default_dtype()
    key = repr(plain), shape is None or tuple(shape), dtype, device, memory_format
    if key not in _constants:
        tensor = torch.tensor(plain, dtype=dtype, device=device)
        tensor = tensor if shape is None else tensor.expand(shape)
        _constants[key] = tensor.contiguous(memory_format=memory_format or torch.contiguous_format)
    return _constants[key]


@contextlib.contextmanager
def suppress_tracer_warnings() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if torch_internals.is_tracing():
            stack.enter_context(warnings.catch_warnings())
            warnings.simplefilter("ignore", torch.jit.TracerWarning)  # type: ignore[attr-defined]
        yield


class _Support(ModuleType):
    def __init__(self, name: str, **members: object) -> None:
        super().__init__(name)
        vars(self).update(members)


class _Uninstalled(ModuleType):
    """SciPy, which the source imports but needs only to design a new network's filters."""

    def __getattr__(self, name: str) -> object:
        if name.startswith("__"):
            raise AttributeError(name)
        raise ModuleNotFoundError(f"this needs scipy.{name}: pip install scipy", name="scipy")


def _unchanged(function: Callable[..., object]) -> Callable[..., object]:
    return function


class Modules:
    """Ours for `torch_utils` and `dnnlib`."""

    def __init__(self, persistent_class: Callable[[type], type]) -> None:
        operators = {name: getattr(nvlabs, name) for name in nvlabs.__all__}
        misc = _Support(
            "torch_utils.misc",
            assert_shape=assert_shape,
            constant=constant,
            profiled_function=_unchanged,
            suppress_tracer_warnings=suppress_tracer_warnings,
        )
        for meaning in FAMILY.replacements:  # The layers ask what they would call.
            for module in (misc, *operators.values()):
                if meaning.target in vars(module):
                    OURS[vars(module)[meaning.target]] = meaning
        torch_utils = _Support(
            "torch_utils",
            misc=misc,
            ops=_Support("torch_utils.ops", **operators),
            persistence=_Support("torch_utils.persistence", persistent_class=persistent_class),
        )
        util = _Support("dnnlib.util", EasyDict=EasyDict)
        dnnlib = _Support("dnnlib", EasyDict=EasyDict, util=util)
        self._roots: Dict[str, ModuleType] = {"torch_utils": torch_utils, "dnnlib": dnnlib}

    def find(self, name: str) -> Optional[ModuleType]:
        """Our module for a dotted name of the repository's, if we have one."""
        first, *others = name.split(".")
        module = self._roots.get(first)
        for part in others:
            module = getattr(module, part, None)
        return module

    def import_(
        self,
        name: str,
        globals: Optional[Dict[str, object]] = None,
        locals: Optional[Dict[str, object]] = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> Optional[ModuleType]:
        """`__import__` for a pickle's source. What we lack must come from the repository itself."""
        root, ours = name.partition(".")[0], self.find(name)
        if ours is not None and all(each == "*" or hasattr(ours, each) for each in fromlist or ()):
            return ours if fromlist else self.find(root)
        if root == "scipy" and not fromlist and importlib.util.find_spec(root) is None:
            return _Uninstalled(root)
        return builtins.__import__(name, globals, locals, fromlist, level)
