"""The build info: what the factory put into this wheel, and checked access to those files."""

import functools
import hashlib
import json
import os
from typing import Any, Dict, Optional

from .errors import KernelsUnavailableError

Json = Dict[str, Any]

FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "built")
PLACEHOLDER_URL = "https://<index-url>"


@functools.lru_cache(maxsize=None)
def read() -> Optional[Json]:
    """The info, or None in a source tree or a damaged installation."""
    try:
        with open(os.path.join(FOLDER, "record.json"), encoding="utf-8") as file:
            info: Json = json.load(file)
    except (OSError, ValueError):
        return None
    return info


def version() -> str:
    info = read()
    return str(info["version"]) if info else "0+unbuilt"


def reinstall_command(universal: bool = False) -> str:
    """The command that installs this wheel again, or the universal one, and leaves torch alone.

    An installed wheel satisfies a plain `pip install`, and `--force-reinstall` without `--no-deps`
    would replace torch too.
    """
    info = read() or {}
    page = info.get("index_url", PLACEHOLDER_URL).rstrip("/") + "/"
    if not universal and info.get("tag", "universal") not in ("universal", "source"):
        page += info["tag"] + "/"
    return f"pip install --force-reinstall --no-deps stylegan-ops -f {page}"


def path(listed: Json) -> str:
    return os.path.join(FOLDER, listed["file"])


def checked_bytes(listed: Json) -> bytes:
    """The content of a file that the info lists. Loading a cut one would crash the process."""
    try:
        with open(path(listed), "rb") as file:
            content = file.read()
    except OSError as error:
        fault = f"can't be read ({error.strerror})"
    else:
        if len(content) != listed["size"]:
            fault = f"is damaged: it has {len(content)} bytes instead of {listed['size']}"
        elif hashlib.sha256(content).hexdigest() != listed["sha256"]:
            fault = "is damaged: its checksum is wrong"
        else:
            return content
    raise KernelsUnavailableError(f"{path(listed)} {fault}", reinstall_command())
