"""Turns the drop-in on once a program imports torch, and costs next to nothing until then.

This runs while Python starts: from sitecustomize.py beside it, or as the copy that
`stylegan-ops enable` puts into site-packages. So it stands alone, and imports only what Python
has loaded already; even `typing` would be noticed.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any, Callable, Optional

# NVlabs' scripts import dnnlib before torch, and from Python 3.12 on it needs a mend itself.
_WAKE_BEFORE = ("dnnlib",) if sys.version_info >= (3, 12) else ()
_STEMS = (
    *("fused_act", "bias_act", "upfirdn2d", "filtered_lrelu", "conv2d_resample"),
    *("custom_ops", "gradfix", "non_leaking"),
)


def is_watched(name: str) -> bool:
    """Whether a module is read once it has run. Its content then decides what happens to it."""
    if name.startswith(("torch.", "stylegan_ops.")):
        return False
    stem = name.rpartition(".")[2]
    return stem == "fma" or name.endswith("util.util") or any(map(stem.__contains__, _STEMS))


class _RunAfter:
    """Takes a loader's place for one import, and calls back when the module has run."""

    def __init__(self, spec: "ModuleSpec", callback: "Callable[[ModuleType], None]") -> None:
        self._spec, self._callback = spec, callback
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: "ModuleType") -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        self._callback(module)


def run_after(spec: "ModuleSpec", callback: "Callable[[ModuleType], None]") -> "ModuleSpec":
    """Arrange for `callback` to get the module of `spec` as soon as it has run."""
    if hasattr(spec.loader, "exec_module"):
        loader: Any = _RunAfter(spec, callback)
        spec.loader = loader
    return spec


def find_elsewhere(finder: object, name: str, path: "Any", target: "Any") -> "Optional[ModuleSpec]":
    """Ask the finders that come after `finder`."""
    finders: Any = list(sys.meta_path)
    for other in finders[finders.index(finder) + 1 if finder in finders else 0 :]:
        spec: Optional[ModuleSpec] = None
        if hasattr(other, "find_spec"):
            spec = other.find_spec(name, path, target)
        if spec is not None:
            return spec
    return None


class _Sleeper:
    """A finder that waits for torch."""

    def __init__(self, package: "Optional[str]") -> None:
        self._package = package
        self._awake = False
        self._adapt: Optional[Callable[[ModuleType], None]] = None

    def find_spec(
        self, name: str, path: "Any" = None, target: "Any" = None
    ) -> "Optional[ModuleSpec]":
        if self._awake:
            return None
        if name == "torch":
            spec = find_elsewhere(self, name, path, target)
            return spec and run_after(spec, lambda _: self.wake())
        if name.rpartition(".")[2] in _WAKE_BEFORE:
            self.wake()
        elif is_watched(name):  # It may be the very module that imports torch.
            spec = find_elsewhere(self, name, path, target)
            return spec and run_after(spec, self._follow_up)
        return None

    def _follow_up(self, module: "ModuleType") -> None:
        if self._adapt is not None:
            self._adapt(module)

    def wake(self) -> None:
        # It stays in sys.meta_path: taking it out could make an import under way skip a finder.
        if self._awake:
            return
        self._awake = True
        try:
            if self._provide_package():
                from stylegan_ops.dropin import hooks

                hooks.activate()
                self._adapt = hooks.adapt
        except Exception as error:  # The program may have no use for us, so it must go on.
            sys.stderr.write(
                f"stylegan-ops: the drop-in could not start ({type(error).__name__}: {error}). "
                "Run `stylegan-ops doctor` to see why, or `stylegan-ops disable`.\n"
            )

    def _provide_package(self) -> bool:
        """Lend the parent's package to a Python that lacks it, such as another Jupyter kernel."""
        from importlib import util

        if "stylegan_ops" in sys.modules or util.find_spec("stylegan_ops"):
            return True
        path = self._package and os.path.join(self._package, "__init__.py")
        spec: Any = path and util.spec_from_file_location("stylegan_ops", path)
        if not spec:
            return False
        sys.modules["stylegan_ops"] = util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules["stylegan_ops"])
        except BaseException:
            del sys.modules["stylegan_ops"]
            raise
        return True


def arm(package: "Optional[str]" = None) -> None:
    """Start waiting. `package` is the folder to take stylegan_ops from if this Python has none."""
    if any(isinstance(finder, _Sleeper) for finder in sys.meta_path):
        return
    sleeper = _Sleeper(package)
    sys.meta_path.insert(0, sleeper)
    if "torch" in sys.modules:
        sleeper.wake()
