"""Read a wheel file into its manifest entry."""

import hashlib
import json
import zipfile
from pathlib import Path

from packaging.metadata import parse_email
from packaging.utils import parse_wheel_filename

from stylegan_factory import project, seal
from stylegan_factory.builder import Builder
from stylegan_factory.cell import Target
from stylegan_factory.errors import BadManifest
from stylegan_factory.index.manifest import UNIVERSAL, Wheel, now, site_url


def metadata_of(path: Path) -> bytes:
    with zipfile.ZipFile(path) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith(".dist-info/METADATA"))
        return archive.read(name)


def describe(path: Path, builder: Builder | None = None) -> Wheel:
    """The entry of a wheel that has passed the audit."""
    try:
        _, version, _, _ = parse_wheel_filename(path.name)
        metadata = metadata_of(path)
        fields, _ = parse_email(metadata)
        with zipfile.ZipFile(path) as archive:
            record = json.loads(archive.read(f"{project.BUILT}/record.json"))
        images = sorted(record["images"], key=lambda it: (it["kind"], it["sm"], it["specific"]))
        targets = (Target(it["cuda"], it["sm"], it["specific"], it["kind"]) for it in images)
        cudas = {target.arch: target.cuda for target in targets}
        return Wheel(
            file=path.name,
            url=site_url(path.name),
            sha256=seal.sha256(path),
            size=path.stat().st_size,
            metadata_sha256=hashlib.sha256(metadata).hexdigest(),
            requires_python=fields.get("requires_python", ""),
            version=str(version),
            tag=version.local or UNIVERSAL,
            platform=record["platform"],
            torch=record["torch"],
            cuda=record["cuda"],
            images=list(cudas),
            image_cudas=cudas,
            audited=True,
            source=record.get("source"),
            builder=builder,
            repository=fields.get("project_urls", {}).get("Repository", "").rstrip("/") or None,
            uploaded=now(),
        )
    except (zipfile.BadZipFile, KeyError, ValueError) as error:
        raise BadManifest(
            f"{path} is not a wheel from this factory: {error!r}",
            "Build it again with `ci/factory build`.",
        ) from error
