"""What built a wheel. It goes into the manifest: the wheel is the same whatever built it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Builder:
    engine: str  # "host", "docker" or "podman".
    image: str | None = None  # As the matrix names it.
    image_id: str | None = None  # "sha256:...". A name can move to another image, and this cannot.
    image_digest: str | None = None  # "registry/name@sha256:...", by which it can be pulled again.
