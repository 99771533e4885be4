"""The whole audit of one wheel."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from stylegan_factory import project
from stylegan_factory.audit import images, library, manylinux, packaging
from stylegan_factory.audit.contents import BUILD_RECORD, Contents
from stylegan_factory.cell import Cell, Target

# Where builds happen, on any machine. A binary of ours has no reason to name such a place.
_PLACES = re.compile(
    rb"/(?:home|root|tmp|Users|project|cache|build|work|workspace|src|opt|mnt|var|__w)/[\w./+-]{3,}"
)


def build_paths(wheel: Contents) -> Iterator[str]:
    folders = (project.ROOT, project.cache_root(), project.build_cache())
    own = [bytes(folder) + b"/" for folder in folders if len(folder.parts) > 2]
    for name, data in wheel.files.items():
        if name == BUILD_RECORD:  # Its index URL may well be a folder of this machine.
            continue
        found = [path for path in own if path in data]
        if name.startswith(f"{project.BUILT}/"):
            found = _PLACES.findall(data) or found
        if found:
            yield f"{name} holds {found[0].decode(errors='replace')}"


CHECKS: dict[str, Callable[[Contents], Iterator[str]]] = {
    "names": packaging.names,
    "RECORD": packaging.record,
    "build info": packaging.build_record,
    "images": images.check,
    "library": library.check,
    "build paths": build_paths,
    "manylinux": manylinux.check,
    "twine": packaging.twine,
}


def audit(path: Path, cell: Cell | None = None) -> list[str]:
    """The wheel's problems, each after its check's name. With a cell, it must be that cell's."""
    # Any exception counts as a finding: each parser fails in its own way on a damaged file.
    try:
        wheel = Contents(path)
    except Exception as error:
        return [f"file: not a wheel of the factory: {error}"]
    problems: list[str] = []
    for name, check in (CHECKS | ({"cell": partial(_is_cell, cell)} if cell else {})).items():
        try:
            problems.extend(f"{name}: {problem}" for problem in check(wheel))
        except Exception as error:
            problems.append(f"{name}: cannot be checked: {type(error).__name__}: {error}")
    return problems


def _is_cell(cell: Cell, wheel: Contents) -> Iterator[str]:
    listed = wheel.record["images"]
    held = {Target(each["cuda"], each["sm"], each["specific"], each["kind"]) for each in listed}
    for target in sorted(held ^ set(cell.targets)):
        yield f"the wheel and the matrix differ in {target.arch} from CUDA {target.cuda}"
