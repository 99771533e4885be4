"""The errors that end a command. Each has its own exit status, and says what to do."""


class FactoryError(Exception):
    """A failure that is reported as a cause and a remedy, without a traceback."""

    exit_code = 1

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause}\n  {self.remedy}" if self.remedy else self.cause


class MatrixError(FactoryError):
    """The matrix, the options that stand for it, or VERSION describe nothing that can be built."""

    exit_code = 2


class ToolchainError(FactoryError):
    """A compiler, a container engine or a package index cannot be had."""

    exit_code = 3


class BuildError(FactoryError):
    """A compile or a wheel failed."""

    exit_code = 4


class AuditError(FactoryError):
    """A finished wheel is not what it says."""

    exit_code = 5


class BadManifest(FactoryError):
    """A manifest, a report or a wheel cannot be read."""

    exit_code = 6


class ReleaseRefused(FactoryError):
    """Going on would change what is published, or publish what was not verified."""

    exit_code = 7


class VerifyFailed(FactoryError):
    """A wheel did not pass, or could not be tried."""

    exit_code = 8


class Unavailable(VerifyFailed):
    """The Python, torch or emulator that a wheel needs cannot be had. Nothing was run."""


class UploadFailed(FactoryError):
    """A host could not be asked, or did not take a file. The command can be repeated."""

    exit_code = 9
