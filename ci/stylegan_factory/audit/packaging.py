"""Checks of the wheel as a package: its names, its file lists and its metadata."""

import contextlib
import hashlib
import io
import logging
import re
from collections.abc import Iterator

from installer.records import parse_record_file
from installer.sources import WheelFile

from stylegan_factory import project
from stylegan_factory.audit.contents import BUILD_RECORD, Contents
from stylegan_factory.cell import DEFAULT_ARCH_LIST, PURE, Cell

_BINARY = (b"\x7fELF", b"MZ\x90\0", b"MZx\0")


def names(wheel: Contents) -> Iterator[str]:
    """The file name, METADATA, WHEEL and the build info tell one story."""
    record, metadata, info = wheel.record, wheel.headers("METADATA"), wheel.headers("WHEEL")
    arch_list = re.sub(r"^(universal|source|pt\d+cu\d+\.?)", "", record["tag"])
    cell = Cell(
        record["platform"],
        torch=record["torch"],
        cuda=record["cuda"],
        arch_list=arch_list or DEFAULT_ARCH_LIST,
        source=record["tag"] == "source",
    )
    version = str(wheel.version)
    comparisons = {
        "the project in the file name": (wheel.name, "stylegan-ops"),
        "Name in METADATA": (metadata["Name"], "stylegan-ops"),
        "Version in METADATA": (metadata["Version"], version),
        "Requires-Dist in METADATA": (metadata.get_all("Requires-Dist"), ["torch>=1.6"]),
        "the .dist-info folder": (wheel.dist_info, f"{project.DISTRIBUTION}-{version}.dist-info"),
        "Tag in WHEEL": (sorted(info.get_all("Tag", [])), sorted(map(str, wheel.tags))),
        "Root-Is-Purelib in WHEEL": (info["Root-Is-Purelib"], str(cell.platform == PURE).lower()),
        "the build info's version": (record["version"], version),
        "the build info's tag": (record["tag"], cell.tag),
        "the local version": (wheel.version.local, cell.local_version),
        "the file name's ending": (wheel.path.name.split("-")[2:], cell.wheel_name.split("-")[2:]),
    }
    for what, (found, expected) in comparisons.items():
        if found != expected:
            yield f"{what} is {found}, where {expected} is expected"


def record(wheel: Contents) -> Iterator[str]:
    """RECORD lists every file once, with its size and hash."""
    with WheelFile.open(wheel.path) as source:
        listed = [row[0] for row in parse_record_file(source.read_dist_info("RECORD").splitlines())]
        try:
            source.validate_record()
        except source.validation_error as error:
            yield from (issue.removeprefix(f"In {wheel.path}, ") for issue in error.issues)
    yield from (f"{name} is listed but absent" for name in listed if name not in wheel.files)


def build_record(wheel: Contents) -> Iterator[str]:
    """The build info vouches for every binary, as the runtime will check it."""
    listed = {f"{project.BUILT}/{entry['file']}": entry for entry in wheel.entries()}
    for name, entry in listed.items():
        data = wheel.files.get(name)
        if data is None:
            yield f"{name} is listed but absent"
        elif (len(data), hashlib.sha256(data).hexdigest()) != (entry["size"], entry["sha256"]):
            yield f"{name} has another hash or size than is listed"
    for name, data in wheel.files.items():
        built = name.startswith(f"{project.BUILT}/") or data.startswith(_BINARY)
        if built and name not in listed and name != BUILD_RECORD:
            yield f"{name} is not listed"


def twine(wheel: Contents) -> Iterator[str]:
    """`twine check --strict`."""
    from twine.commands.check import check

    said = io.StringIO()
    handler = logging.StreamHandler(said)
    logging.getLogger("twine").addHandler(handler)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            failed = check([str(wheel.path)], strict=True)
    finally:
        logging.getLogger("twine").removeHandler(handler)
    if failed:
        yield " ".join(said.getvalue().split())
