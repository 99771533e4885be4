"""Objects that are pickled together with the source of their module, as NVlabs' networks are."""

import builtins
import copy
import functools
import hashlib
import sys
from types import ModuleType
from typing import Any, Dict, Tuple

from .. import rebinding
from . import support

_VERSION = 6  # Of NVlabs' format. They have published no other.


@functools.lru_cache(maxsize=None)
def _module_from(source: str) -> ModuleType:
    """Run a pickle's source. Its imports get our support modules, and nobody else's do."""
    digest = hashlib.sha256(source.encode("utf-8")).hexdigest()[:16]
    module = ModuleType(f"_stylegan_ops_pickled_{digest}")
    vars(module).update(__builtins__={**vars(builtins), "__import__": MODULES.import_})
    vars(module).update(_stylegan_ops_source=source)
    sys.modules[module.__name__] = module
    exec(compile(source, f"<{module.__name__}>", "exec"), vars(module))
    rebinding.rebind([(module, rebinding.read(None, source))])
    return module


def persistent_class(original: type) -> type:
    """The decorator that the source puts on its classes."""
    source = vars(sys.modules[original.__module__])["_stylegan_ops_source"]

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        super(persistent, self).__init__(*args, **kwargs)
        self._init_args, self._init_kwargs = copy.deepcopy((args, kwargs))

    def __reduce__(self: Any) -> Tuple[Any, ...]:
        description = {"type": "class", "version": _VERSION, "class_name": original.__name__}
        return reconstruct, ({**description, "module_src": source, "state": vars(self)},)

    members = {
        "__module__": original.__module__,
        "__init__": __init__,
        "__reduce__": __reduce__,
        "init_args": property(lambda self: copy.deepcopy(self._init_args)),
        "init_kwargs": property(lambda self: support.EasyDict(copy.deepcopy(self._init_kwargs))),
    }
    persistent: Any = type(original.__name__, (original,), members)
    return persistent  # type: ignore[no-any-return]


MODULES = support.Modules(persistent_class)


def reconstruct(description: Dict[str, Any]) -> Any:
    """The object that a pickle describes. Pickles of loaded networks name this function."""
    if description["version"] != _VERSION:
        raise ValueError(
            f"the file has version {description['version']} of NVlabs' format, and only {_VERSION} "
            "is known here. Open it with the repository that made it."
        )
    kind = vars(_module_from(description["module_src"]))[description["class_name"]]
    instance = kind.__new__(kind)
    restore = getattr(instance, "__setstate__", vars(instance).update)
    restore(description["state"])
    return instance
