"""A wheel, read into memory."""

import json
import zipfile
from email.message import Message
from email.parser import BytesParser
from pathlib import Path
from typing import Any

from packaging.utils import parse_wheel_filename

from stylegan_factory import project

BUILD_RECORD = f"{project.BUILT}/record.json"


class Contents:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.name, self.version, _, self.tags = parse_wheel_filename(path.name)
        with zipfile.ZipFile(path) as wheel:
            self.files = {name: wheel.read(name) for name in wheel.namelist() if name[-1] != "/"}
        folders = sorted({name.split("/")[0] for name in self.files if ".dist-info/" in name})
        if len(folders) != 1:
            raise ValueError(f"it has {len(folders)} .dist-info folders")
        self.dist_info = folders[0]
        if BUILD_RECORD not in self.files:
            raise ValueError(f"it lacks {BUILD_RECORD}")
        self.record: dict[str, Any] = json.loads(self.files[BUILD_RECORD])

    def headers(self, name: str) -> Message:
        return BytesParser().parsebytes(self.files[f"{self.dist_info}/{name}"])

    def built(self, entry: dict[str, Any]) -> bytes:
        """The file that an entry of the build info names."""
        return self.files[f"{project.BUILT}/{entry['file']}"]

    def entries(self) -> list[dict[str, Any]]:
        return [*filter(None, [self.record["library"]]), *self.record["images"]]
