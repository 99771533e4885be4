"""Compress a wheel with libdeflate, which is pinned, and makes cubins 6% smaller than zlib does."""

import os
import zipfile
from pathlib import Path

LEVEL = 8  # The lowest that keeps the largest cell under 10 MB.


def compress(wheel: Path, target: Path) -> None:
    import deflate

    with (
        zipfile.ZipFile(wheel) as source,
        target.open("wb") as file,
        zipfile.ZipFile(file, "w") as archive,
    ):
        for member in source.infolist():
            content, checksum = source.read(member), member.CRC
            # zipfile takes no other compressor. So it stores the result, and the header is amended.
            archive.writestr(member, deflate.deflate_compress(content, LEVEL), zipfile.ZIP_STORED)
            member.compress_type = zipfile.ZIP_DEFLATED
            member.file_size, member.CRC = len(content), checksum
            file.seek(member.header_offset)
            file.write(member.FileHeader())
            file.seek(0, os.SEEK_END)
