"""What stops a release."""

from stylegan_factory.errors import FactoryError


class BadManifest(FactoryError):
    """A manifest, a report or a wheel cannot be read."""

    exit_code = 6


class ReleaseRefused(FactoryError):
    """Going on would change what is published, or publish what was not verified."""

    exit_code = 7
