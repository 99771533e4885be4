"""Read a wheel file into its manifest entry."""

import hashlib
import json
import zipfile
from email.parser import BytesHeaderParser
from pathlib import Path

from packaging.utils import parse_wheel_filename

from stylegan_factory import project
from stylegan_factory.index.errors import BadManifest
from stylegan_factory.index.manifest import UNIVERSAL, Wheel, site_url


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def metadata_of(path: Path) -> bytes:
    with zipfile.ZipFile(path) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith(".dist-info/METADATA"))
        return archive.read(name)


def describe(path: Path) -> Wheel:
    """The entry of a wheel that has passed the audit."""
    try:
        _, version, _, _ = parse_wheel_filename(path.name)
        metadata = metadata_of(path)
        with zipfile.ZipFile(path) as archive:
            record = json.loads(archive.read(f"{project.BUILT}/record.json"))
        targets = {(i["kind"] == "ptx", i["sm"], i["specific"]) for i in record["images"]}
        return Wheel(
            file=path.name,
            url=site_url(path.name),
            sha256=sha256_of(path),
            size=path.stat().st_size,
            metadata_sha256=hashlib.sha256(metadata).hexdigest(),
            requires_python=BytesHeaderParser().parsebytes(metadata).get("Requires-Python", ""),
            version=str(version),
            tag=version.local or UNIVERSAL,
            platform=record["platform"],
            torch=record["torch"],
            cuda=record["cuda"],
            images=[
                f"{'compute' if ptx else 'sm'}_{sm}{'a' if specific else ''}"
                for ptx, sm, specific in sorted(targets)
            ],
            audited=True,
        )
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise BadManifest(
            f"{path} is not a wheel from this factory: {error!r}",
            "Build it again with `ci/factory build`.",
        ) from error
