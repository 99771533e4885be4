"""The manifest: every wheel of an index, where it lives, and what ran with it."""

import json
import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatchcase
from typing import Annotated, Final, Literal
from urllib.parse import quote, unquote

from packaging.utils import parse_wheel_filename
from packaging.version import Version
from pydantic import FailFast, Field

from stylegan_factory.builder import Builder
from stylegan_factory.errors import BadManifest, MatrixError
from stylegan_factory.index import reading
from stylegan_factory.index.checks import Check

PROJECT: Final = "stylegan-ops"
MANIFEST = "manifest.json"
WHEELS = "wheels"  # not the site's root, where `pip -f FOLDER` would see every local version
UNIVERSAL = "universal"


# These become paths, links and numbers, so a manifest is refused unless they have this form.
FileName = Annotated[str, Field(pattern=r"^stylegan_ops-[A-Za-z0-9_.+!-]{1,200}$")]
Tag = Annotated[str, Field(pattern=r"^(universal|(pt[0-9]+cu|sm|ptx)[0-9][a-z0-9.]*)$")]
Minor = Annotated[str, Field(pattern=r"^[0-9]{1,4}\.[0-9]{1,4}$")]
Image = Annotated[str, Field(pattern=r"^(sm|compute)_[0-9]{2,4}a?$")]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Address = Annotated[str, Field(pattern=r"^https?://[^\s#?]+$")]
Time = Annotated[str, Field(pattern=r"^[0-9]{4}(-[0-9]{2}){2}T[0-9]{2}(:[0-9]{2}){2}Z$")]
Count = Annotated[int, Field(ge=0, lt=2**31)]


@dataclass(frozen=True)
class Wheel:
    file: FileName
    url: str  # absolute, or relative to the site's root
    sha256: Sha256
    size: Count
    metadata_sha256: Sha256  # of `url` + ".metadata" (PEP 658)
    requires_python: str
    version: str
    tag: Tag
    platform: str
    torch: Minor | None
    cuda: Minor | None
    images: Annotated[list[Image], FailFast()]  # "sm_86", "compute_86"
    audited: bool
    checks: Annotated[list[Check], FailFast()] = field(default_factory=list)  # none: audit only
    waiver: str | None = None  # why it was released without a passing check
    yanked: str | None = None  # the reason (PEP 592)

    # An earlier manifest may lack these.
    yank_revision: Count = 0  # how often `yanked` was set: of two copies, the higher is the later
    image_cudas: dict[Image, Minor] = field(default_factory=dict)  # what compiled each image
    source: str | None = None  # a digest of the code that it was built from
    builder: Builder | None = None
    repository: Address | None = None  # where its docs are
    uploaded: Time | None = None  # when it entered the index
    released: bool = False  # `index` took it, so its bytes and its address are final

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


@dataclass(frozen=True)
class _Document:
    format: Literal[1]
    project: Literal["stylegan-ops"]
    wheels: Annotated[list[Wheel], FailFast()]


def site_url(file: str) -> str:
    return f"{WHEELS}/{quote(file)}"


def now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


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
    document = _Document(1, PROJECT, [manifest[file] for file in sorted(manifest)])
    return json.dumps(asdict(document), indent=1) + "\n"


def loads(text: bytes, origin: str) -> Manifest:
    manifest: Manifest = {}
    try:
        for wheel in reading.parse(_Document, text).wheels:
            _require_consistent(wheel)
            if manifest.setdefault(wheel.file, wheel) is not wheel:
                raise ValueError(f"it lists {wheel.file} twice")
    except ValueError as error:
        raise BadManifest(
            f"{origin} is not a manifest of {PROJECT} that this factory can read: {error}",
            "Check the address, and use a checkout at least as new as the one that wrote it. "
            f"Each GitHub release holds a copy of its {MANIFEST}.",
        ) from error
    return manifest


def _require_consistent(wheel: Wheel) -> None:
    _, version, _, _ = parse_wheel_filename(wheel.file)
    if (wheel.version, wheel.tag) != (str(version), version.local or UNIVERSAL):
        raise ValueError(f"the version or tag of {wheel.file} disagrees with its name")
    if not bool(re.match(r"pt\d", wheel.tag)) == bool(wheel.torch) == bool(wheel.cuda):
        raise ValueError(f"the torch or CUDA of {wheel.file} disagrees with its tag")
    elsewhere = re.fullmatch(r"https?://[^\s#?]+/([^\s#?/]+)", wheel.url)
    if not (wheel.lives_in_site or (elsewhere and unquote(elsewhere[1]) == wheel.file)):
        raise ValueError(f"{wheel.url!r:.200} is not an address for {wheel.file}")
