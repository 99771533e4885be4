"""Bundles the files that no import statement shows: the library, the images, the fingerprints."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
_FILES = [*_PACKAGE.glob("native/built/*"), *_PACKAGE.glob("dropin/*.json")]

datas = [(str(file), str(file.parent.relative_to(_PACKAGE.parent))) for file in _FILES]
