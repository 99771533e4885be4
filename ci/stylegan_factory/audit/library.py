"""The host library stands alone: the system's C library is all that it imports."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import repeat

from stylegan_factory import facts
from stylegan_factory.audit.contents import Contents
from stylegan_factory.cell import PURE

_FOREIGN = {
    "torch": re.compile(r"(_Z[A-Z]*(3c10|2at|5torch|6caffe2)|aoti_torch|.*@(c10|at|torch)@@).*"),
    "Python": re.compile(r"_?Py.*"),
    "CUDA": re.compile(r"(_*cuda|cu|nvrtc)[A-Z].*"),
    "the C++ library": re.compile(r"_Z.*|__gxx_.*|__cxa_(?!finalize|atexit).*"),
}
_MACHINES = {"EM_X86_64": "x86_64", "EM_AARCH64": "aarch64", 0x8664: "x86_64", 0xAA64: "aarch64"}


@dataclass(frozen=True)
class Linkage:
    machine: str
    needed: list[str]
    imports: dict[str, bool]  # Each symbol, and whether a needed library is known to supply it.
    exports: list[str]
    search_paths: list[str]


def check(wheel: Contents) -> Iterator[str]:
    entry, name = wheel.record["library"], wheel.record["platform"]
    if name == PURE or entry is None:
        if name != PURE or entry is not None:
            yield f"a wheel for {name} {'has' if entry else 'lacks'} a host library"
        return
    platform = facts.platforms()[name]
    if entry["file"] != platform.library:
        yield f"it is named {entry['file']}, not {platform.library}"
    linkage = (_pe if "windows" in platform.target else _elf)(wheel.built(entry))
    if not platform.target.startswith(linkage.machine):
        yield f"it is built for {linkage.machine}, not for {name}"
    for needed in linkage.needed:
        if not any(fnmatchcase(needed.lower(), allowed) for allowed in platform.imports):
            yield f"it needs {needed}"
    for symbol, supplied in linkage.imports.items():
        owner = next((key for key, pattern in _FOREIGN.items() if pattern.fullmatch(symbol)), None)
        if owner or not supplied:
            yield f"it imports {symbol} from {owner or 'an unknown library'}"
    yield from (f"it exports {each}" for each in linkage.exports if not each.startswith("sgo_"))
    yield from (f"it has the RPATH {path}" for path in linkage.search_paths)


def _elf(data: bytes) -> Linkage:
    from elftools.elf.elffile import ELFFile

    elf = ELFFile(io.BytesIO(data))
    tags = list(elf.get_section_by_name(".dynamic").iter_tags())
    table = elf.get_section_by_name(".gnu.version")
    versions = (entry["ndx"] for entry in table.iter_symbols()) if table else repeat(None)
    imports, exports = {}, []
    symbols = elf.get_section_by_name(".dynsym").iter_symbols()
    for symbol, version in zip(symbols, versions, strict=False):
        binding = symbol["st_info"]["bind"]
        if binding != "STB_LOCAL" and symbol["st_shndx"] == "SHN_UNDEF":
            # glibc gives each of its symbols a version; a weak one need not be supplied at all.
            imports[symbol.name] = isinstance(version, int) or binding == "STB_WEAK"
        elif binding != "STB_LOCAL":
            exports.append(symbol.name)
    return Linkage(
        _MACHINES.get(elf["e_machine"], elf["e_machine"]),
        [tag.needed for tag in tags if hasattr(tag, "needed")],
        imports,
        exports,
        [getattr(tag, kind) for tag in tags for kind in ("rpath", "runpath") if hasattr(tag, kind)],
    )


def _pe(data: bytes) -> Linkage:
    import pefile

    pe = pefile.PE(data=data, fast_load=True)
    kinds = ("IMPORT", "DELAY_IMPORT", "EXPORT")
    pe.parse_data_directories([pefile.DIRECTORY_ENTRY[f"IMAGE_DIRECTORY_ENTRY_{k}"] for k in kinds])
    dlls = [dll for kind in kinds[:2] for dll in getattr(pe, f"DIRECTORY_ENTRY_{kind}", ())]
    exported = pe.DIRECTORY_ENTRY_EXPORT.symbols if hasattr(pe, "DIRECTORY_ENTRY_EXPORT") else ()
    return Linkage(
        _MACHINES.get(pe.FILE_HEADER.Machine, hex(pe.FILE_HEADER.Machine)),
        [dll.dll.decode() for dll in dlls],
        {each.name.decode(): True for dll in dlls for each in dll.imports if each.name},
        [each.name.decode() for each in exported if each.name],
        [],
    )
