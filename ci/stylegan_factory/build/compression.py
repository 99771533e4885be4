"""Compress a wheel with libdeflate, which is pinned, and makes cubins 6% smaller than zlib does."""

import os
import zipfile
from pathlib import Path

LEVELS = (8, 12)  # The second takes ten times as long, and saves 5%.


def compress(wheel: Path, target: Path, budget: int) -> None:
    """At the first level that keeps it within `budget` bytes, or else at the last."""
    for level in LEVELS:
        _compress(wheel, target, level)
        if target.stat().st_size <= budget:
            return


def _compress(wheel: Path, target: Path, level: int) -> None:
    import deflate

    with (
        zipfile.ZipFile(wheel) as source,
        target.open("wb") as file,
        zipfile.ZipFile(file, "w") as archive,
    ):
        for member in source.infolist():
            content, checksum = source.read(member), member.CRC
            # zipfile takes no other compressor. So it stores the result, and the header is amended.
            archive.writestr(member, deflate.deflate_compress(content, level), zipfile.ZIP_STORED)
            member.compress_type = zipfile.ZIP_DEFLATED
            member.file_size, member.CRC = len(content), checksum
            file.seek(member.header_offset)
            file.write(member.FileHeader())
            file.seek(0, os.SEEK_END)
