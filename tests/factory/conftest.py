import shutil

import pytest
from factory_kit import Checkout

from stylegan_factory import cli


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """A checkout after `build --all`. Tests only read it."""
    checkout = Checkout(tmp_path_factory.mktemp("built"))
    checkout.output = checkout.build("--all")
    return checkout


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path)


@pytest.fixture
def warm(checkout, built):
    """A checkout whose compiles are finished, and which has no wheel yet."""
    for name in ("images", "host"):
        shutil.copytree(built.cache / name, checkout.cache / name)
    return checkout


@pytest.fixture
def factory(capsys):
    """Runs a command in this process; gives its status and all that it printed."""

    def run(*arguments):
        status = cli.main([str(argument) for argument in arguments])
        return status, "".join(capsys.readouterr())

    return run
