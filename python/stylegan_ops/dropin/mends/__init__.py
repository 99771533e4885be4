"""What else stops StyleGAN repositories on a current Python and torch, mended in memory.

Every mend is a row of `MENDS`. It leaves alone whatever works without it.
"""

import functools
import re
from types import ModuleType
from typing import Any, List, NamedTuple, Optional

from .. import settings
from . import imports, libraries


class Mend(NamedTuple):
    """One fault and its remedy. Exactly one of the last two fields is set."""

    name: str
    #: Matches the source of a file that carries the fault. None if that file is torch's own.
    sign: Optional[str]
    #: Changes a library's module.
    in_library: Optional[libraries.Patch] = None
    #: Answers imports of a module that is gone.
    in_import: Optional[imports.Offers] = None

    def announce(self, where: str) -> None:
        settings.report(f"mended '{self.name}' in {where}")


MENDS = (
    Mend("pkg-resources", r"from pkg_resources import", in_import=imports.PKG_RESOURCES),
    Mend("distutils", r"from distutils\.(util|version) import", in_import=imports.DISTUTILS),
    Mend("setuptools", None, in_import=imports.SETUPTOOLS),
    Mend("functional-tensor", r"\.functional_tensor import", in_import=imports.FUNCTIONAL_TENSOR),
    Mend("sampler", r"super\(.*\)\.__init__\(dataset\)", in_library=libraries.SAMPLER),
    Mend("adam-betas", r"betas\s*=\s*[\[(]\s*0\s*,", in_library=libraries.ADAM),
    Mend("image-range", r"\brange\s*=\s*\(-1", in_library=libraries.IMAGE_RANGE),
)

LIBRARY_MODULES = frozenset(mend.in_library.module for mend in MENDS if mend.in_library)

_APPLIED = "_stylegan_ops_mends"


def signs_in(text: str) -> List[Mend]:
    """The mends whose fault a source file seems to carry."""
    return [mend for mend in MENDS if mend.sign and re.search(mend.sign, text)]


def _is_new(module: Any, mend: Mend) -> bool:
    """True once for each time that the module has run: a reload gives it a new spec."""
    applied = vars(module).setdefault(_APPLIED, {})
    if mend.name in applied and applied[mend.name] is module.__spec__:
        return False
    applied[mend.name] = module.__spec__
    return True


def mend_library(module: ModuleType) -> None:
    for mend in MENDS:
        patch = mend.in_library
        if patch and patch.module == module.__name__ and _is_new(module, mend):
            patch.apply(module, functools.partial(mend.announce, module.__name__))


def start() -> None:
    """Called whenever the drop-in is turned on, perhaps before torch has been imported."""


def stand_in(name: str) -> Optional[ModuleType]:
    """A stand-in for a module that no finder has, if the import under way is one that we answer."""
    for mend in MENDS:
        module = mend.in_import and imports.stand_in(name, mend.in_import, mend.announce)
        if module:
            return module
    return None
