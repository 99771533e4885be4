"""Bundles what no import statement shows: the library, images, tables, modules loaded by name."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_FILES = [*_PACKAGE.glob("native/built/*"), *_PACKAGE.glob("families/*/*.json")]
_MODULES = [path.relative_to(_PACKAGE.parent).with_suffix("") for path in _PACKAGE.rglob("*.py")]

hiddenimports = [
    ".".join(module.parts).replace(".__init__", "")
    for module in _MODULES
    if not module.parts[1].startswith("__")
]
datas = [(str(file), str(file.parent.relative_to(_PACKAGE.parent))) for file in _FILES]
