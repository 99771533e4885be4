"""What the device images say of themselves, against what the wheel promises."""

import io
import re
from collections import Counter
from collections.abc import Iterator

from elftools.elf.elffile import ELFFile

from stylegan_factory.audit.contents import Contents
from stylegan_factory.cell import Target
from stylegan_factory.matrix import arches

_RELEASE = re.compile(rb"Cuda compilation tools, release (\d+\.\d+)")
_SPECIFIC_AT_ABI_7 = 0x800


def check(wheel: Contents) -> Iterator[str]:
    record = wheel.record
    found: Counter[tuple[str, str]] = Counter()
    for entry in record["images"]:
        name = entry["file"]
        try:
            actual = identify(wheel.built(entry))
        except ValueError as error:
            yield f"{name} {error}"
            continue
        found[entry["operator"], actual.arch] += 1
        listed = Target(entry["cuda"], entry["sm"], entry["specific"], entry["kind"])
        if actual != listed or name != actual.file_name(entry["operator"]):
            yield (
                f"{name} is {actual.arch} from CUDA {actual.cuda}, "
                f"but is listed as {listed.arch} from CUDA {listed.cuda}"
            )
        if record["cuda"] not in (None, actual.cuda):
            yield f"{name} is from CUDA {actual.cuda}, but the tag says {record['cuda']}"

    asked = (each for word in record["arch_list"].split(";") for each in arches.meaning(word))
    wanted = [f"{'sm' if kind == 'cubin' else 'compute'}_{sm}" for sm, kind in asked]
    promised = Counter((name, arch) for name in record["operators"] for arch in wanted)
    yield from (f"{name} lacks the promised {arch}" for name, arch in promised - found)
    yield from (f"{name} has {arch} beyond the promise" for name, arch in found - promised)


def identify(image: bytes) -> Target:
    """Read a cubin's header and notes, or the directives of PTX."""
    if not image.startswith(b"\x7fELF"):
        target, release = re.search(rb"^\.target sm_(\d+)(a?)", image, re.M), _RELEASE.search(image)
        if not target or not release:
            raise ValueError("is neither a cubin nor PTX")
        return Target(release[1].decode(), int(target[1]), bool(target[2]), "ptx")
    elf = ELFFile(io.BytesIO(image))
    if elf["e_machine"] != "EM_CUDA":
        raise ValueError("is not device code")
    abi, flags = elf["e_ident"]["EI_ABIVERSION"], elf["e_flags"]
    if abi == 7:
        major, minor = divmod(elf["e_version"], 10)
        return Target(f"{major}.{minor}", flags & 0xFF, bool(flags & _SPECIFIC_AT_ABI_7))
    sections = (each for each in elf.iter_sections() if each.name == ".note.nv.tkinfo")
    note = next((section.data() for section in sections), b"")
    if abi != 8 or not (release := _RELEASE.search(note)):
        raise ValueError(f"is a cubin of an unknown kind (ABI version {abi})")
    return Target(release[1].decode(), flags >> 8 & 0xFF, bool(re.search(rb"-arch sm_\d+a", note)))
