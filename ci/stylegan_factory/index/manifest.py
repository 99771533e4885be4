"""The manifest: every wheel of an index, where it lives, and what ran with it."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatchcase
from typing import Any
from urllib.parse import quote, urlsplit

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from stylegan_factory.errors import MatrixError
from stylegan_factory.index.checks import Check
from stylegan_factory.index.errors import BadManifest

FORMAT = 1
PROJECT = "stylegan-ops"
MANIFEST = "manifest.json"
WHEELS = "wheels"  # not the site's root, where `pip -f FOLDER` would see every local version
UNIVERSAL = "universal"


@dataclass(frozen=True)
class Wheel:
    file: str
    url: str  # absolute, or relative to the site's root
    sha256: str
    size: int
    metadata_sha256: str  # of `url` + ".metadata" (PEP 658)
    requires_python: str
    version: str
    tag: str
    platform: str
    torch: str | None
    cuda: str | None
    images: list[str]  # "sm_86", "compute_86"
    audited: bool
    checks: list[Check] = field(default_factory=list)  # none means: audit only
    waiver: str | None = None  # why it was released without a passing check
    yanked: str | None = None  # the reason (PEP 592)

    @property
    def identifier(self) -> str:
        return f"{self.tag}-{self.platform}"

    @property
    def release(self) -> str:
        """The version without its local part."""
        return Version(self.version).public

    @property
    def lives_in_site(self) -> bool:
        return self.url == site_url(self.file)

    def matches(self, patterns: Iterable[str]) -> bool:
        """Whether a glob fits the cell's identifier or the file's name."""
        names = (self.identifier, self.file)
        return any(fnmatchcase(name, pattern) for pattern in patterns for name in names)


Manifest = dict[str, Wheel]  # by file name


def site_url(file: str) -> str:
    return f"{WHEELS}/{quote(file)}"


def select(wheels: Sequence[Wheel], patterns: Sequence[str]) -> list[Wheel]:
    """The wheels that the patterns match, or all if there are none. Each must match one."""
    for pattern in patterns:
        if not any(wheel.matches([pattern]) for wheel in wheels):
            example = f", such as {wheels[0].identifier} or {wheels[0].file}" if wheels else ""
            raise MatrixError(
                f"{pattern!r} matches none of the {len(wheels)} wheels.",
                f"A pattern is a glob for a cell's identifier or a file's name{example}.",
            )
    return [wheel for wheel in wheels if not patterns or wheel.matches(patterns)]


def dumps(manifest: Manifest) -> str:
    wheels = [asdict(manifest[file]) for file in sorted(manifest)]
    return json.dumps({"format": FORMAT, "project": PROJECT, "wheels": wheels}, indent=1) + "\n"


def loads(text: bytes, origin: str) -> Manifest:
    """Parse a manifest. Its names become paths and links, so each is checked here."""
    try:
        data = json.loads(text)
        if data["format"] != FORMAT:
            raise BadManifest(
                f"{origin} has format {data['format']!r}, and this factory reads format {FORMAT}.",
                "Use a checkout at least as new as the one that wrote it.",
            )
        if data["project"] != PROJECT:
            raise ValueError(f"it describes {data['project']!r}")
        wheels = [_wheel(entry) for entry in data["wheels"]]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise BadManifest(
            f"{origin} is not a manifest of {PROJECT}: {error!r}",
            f"Check the address. Each GitHub release holds a copy of its {MANIFEST}.",
        ) from error
    return {wheel.file: wheel for wheel in wheels}


def _wheel(entry: dict[str, Any]) -> Wheel:
    wheel = Wheel(**{**entry, "checks": [Check.from_json(check) for check in entry["checks"]]})
    if not re.fullmatch(r"[\w.+!-]+", wheel.file):
        raise ValueError(f"{wheel.file!r} is not a plain file name")
    _, version, _, _ = parse_wheel_filename(wheel.file)
    if (wheel.version, wheel.tag) != (str(version), version.local or UNIVERSAL):
        raise ValueError(f"the version or tag of {wheel.file} disagrees with its name")
    if not wheel.lives_in_site and urlsplit(wheel.url).scheme not in ("http", "https"):
        raise ValueError(f"{wheel.url!r} is not an address for {wheel.file}")
    if not all(re.fullmatch("[0-9a-f]{64}", h) for h in (wheel.sha256, wheel.metadata_sha256)):
        raise ValueError(f"{wheel.file} has a malformed sha256")
    return wheel
