"""The drop-in's import hook. It costs next to nothing in a program that has no use for it.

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
    from typing import Any, Callable, Optional, Set

# Under `enable`, the rest of the drop-in is loaded before the first import of one of these.
_WAKE_BEFORE = (
    *("torch", "torchvision", "numpy", "PIL", "scipy", "skimage", "matplotlib"),
    *("pkg_resources", "distutils", "imp", "dnnlib", "mmcv"),
)
# Of an installed package, only the modules with one of these in their dotted name are read.
_INSTALLED = (
    *("gan", "networks", "torch_utils", "fused_", "bias_act", "upfirdn2d", "filtered_lrelu"),
    *("conv2d_resample", "custom_ops", "gradfix", "non_leaking"),
)
_NO_REPOSITORY = ("torch.", "numpy.", "stylegan_ops.", "_stylegan_ops_startup.")
_STANDARD_LIBRARY = os.path.dirname(getattr(os, "__file__", None) or os.devnull) + os.sep


def is_no_repository(module: str) -> bool:
    return (module + ".").startswith(_NO_REPOSITORY)


def text_of(name: str, path: object) -> str:
    """The text to look for words in, if this module may be a repository's."""
    if not isinstance(path, str) or not path.endswith(".py") or is_no_repository(name):
        return ""
    is_installed = "-packages" + os.sep in path or path.startswith(_STANDARD_LIBRARY)
    if is_installed and not any(map(name.lower().__contains__, _INSTALLED)):
        return ""
    try:
        with open(path, encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:  # It comes from an archive.
        return ""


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


def _ask(finder: "Any", name: str, path: "Any", target: "Any") -> "Any":
    if hasattr(finder, "find_spec"):
        return finder.find_spec(name, path, target)
    loader = finder.find_module(name, path) if sys.version_info < (3, 12) else None
    return loader and sys.modules["_frozen_importlib"].spec_from_loader(name, loader)


class StyleganFinder:
    """The first finder. It lets the others look for a module, and follows up on what they say.

    A child process may have another release, which takes a finder of this name for its own. So the
    name must change whenever this asks something new of `hooks`.
    """

    def __init__(self, package: "Optional[str]") -> None:
        self.hooks: Any = None  # The module `dropin.hooks`, once it is active.
        self._package = package
        self._has_woken = False
        self._searching: Set[str] = set()  # Another finder may ask all the others too.

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        is_of_no_interest = name.startswith(_NO_REPOSITORY) and not (
            self.hooks and name in self.hooks.FOLLOWED
        )
        if is_of_no_interest or name in self._searching or self not in sys.meta_path:
            return None
        if name in _WAKE_BEFORE or (name == "argparse" and "LOCAL_RANK" in os.environ):
            self.wake()
        self._searching.add(name)
        try:
            spec = None
            for other in sys.meta_path[sys.meta_path.index(self) + 1 :]:
                spec = spec or _ask(other, name, path, target)
        finally:
            self._searching.discard(name)
        text = "" if spec is None else text_of(name, spec.origin)
        if "torch" in text or "dnnlib" in text:  # Its own import of them would come too late.
            self.wake()
        if spec and text and self.hooks and self.hooks.concerns(text):
            return run_after(spec, self.hooks.adapt)
        return self.hooks.answer(name, spec) if self.hooks else spec

    def wake(self) -> None:
        """Load the rest of the drop-in, once."""
        if self._has_woken or self.hooks:
            return
        self._has_woken = True
        try:
            if self._provide_package():
                __import__("stylegan_ops.dropin.hooks", fromlist=["activate"]).activate()
        except Exception as error:  # The program may have no use for us, so it must go on.
            self.hooks = None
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


def arm(package: "Optional[str]" = None) -> "Any":
    """Put the finder in place, if it is not, and return it.

    `package` is the folder to take stylegan_ops from if this Python has none.
    """
    for finder in sys.meta_path:  # By name, since this file may have been loaded twice.
        if type(finder).__name__ == StyleganFinder.__name__:
            return finder
    sys.meta_path.insert(0, StyleganFinder(package))
    return sys.meta_path[0]
