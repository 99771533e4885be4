"""What makes `verify` fail."""

from stylegan_factory.errors import FactoryError


class VerifyFailed(FactoryError):
    """A wheel did not pass, or could not be tried."""

    exit_code = 8


class Unavailable(VerifyFailed):
    """The Python, torch or emulator that a wheel needs cannot be had. Nothing was run."""
