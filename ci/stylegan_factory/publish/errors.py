"""What stops an upload."""

from stylegan_factory.errors import FactoryError


class UploadFailed(FactoryError):
    """A host could not be asked, or did not take a file. The command can be repeated."""

    exit_code = 9
