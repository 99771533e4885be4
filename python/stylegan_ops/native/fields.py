"""The fields of a call, as the library lays them out. Each call is declared once, in its call.h."""

import ctypes
import functools
import struct
from typing import Dict, List, Mapping, NamedTuple, Sequence

from . import library

ADDRESS = "Q"
_NESTED = b"{"
_READER = ctypes.CFUNCTYPE(
    None, ctypes.c_char_p, ctypes.c_int32, ctypes.c_int32, ctypes.c_int32, ctypes.c_char
)


class Field(NamedTuple):
    offset: int
    code: str  # as in `struct`


class Layout:
    """A call's struct. Nested fields have names like `x.height`."""

    def __init__(self, call: str) -> None:
        self.call = call
        self.fields: Dict[str, Field] = {}
        path: List[str] = []

        def read(names: bytes, length: int, depth: int, offset: int, code: bytes) -> None:
            path[depth:] = [names[:length].decode()]
            if code != _NESTED:
                self.fields[".".join(path)] = Field(offset, code.decode())

        self.size: int = library.load()[f"sgo_{call}_fields"](_READER(read))
        self._names = sorted(self.fields, key=self.fields.__getitem__)
        self._struct = self.with_gaps([self.fields[name] for name in self._names], "x")

    def with_gaps(self, fields: Sequence[Field], gap: str) -> struct.Struct:
        """Packs these fields, in order of offset. `gap` is the code for the bytes round them."""
        codes, end = "=", 0
        for offset, code in fields:
            codes += f"{offset - end}{gap}{code}"
            end = offset + struct.calcsize("=" + code)
        return struct.Struct(f"{codes}{self.size - end}{gap}")

    def pack(self, values: Mapping[str, object]) -> bytes:
        """`values` names every field; nested ones by a dict or a dotted name."""
        flat = _flatten(values)
        if flat.keys() != self.fields.keys():
            missing, unknown = self.fields.keys() - flat.keys(), flat.keys() - self.fields.keys()
            raise TypeError(
                f"the call {self.call} lacks the fields {sorted(missing)}, and the library knows "
                f"no {sorted(unknown)}. Build the library from the same source as the Python "
                "package, or reinstall both"
            )
        return self._struct.pack(*map(flat.__getitem__, self._names))


layout_of = functools.lru_cache(maxsize=None)(Layout)


def _flatten(values: Mapping[str, object], prefix: str = "") -> Dict[str, object]:
    flat: Dict[str, object] = {}
    for name, value in values.items():
        if isinstance(value, dict):
            flat.update(_flatten(value, f"{prefix}{name}."))
        else:
            flat[prefix + name] = value
    return flat
