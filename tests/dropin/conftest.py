"""Each test gets copies of the small repositories, which it may edit."""

import shutil

import pytest
from dropin_kit import REPOSITORIES

collect_ignore = ["repositories"]


def _copy_of(name):
    @pytest.fixture(name=name)
    def fixture(tmp_path):
        shutil.copytree(str(REPOSITORIES / name), str(tmp_path / name))
        return tmp_path / name

    return fixture


eager, lazy, prebuilt = map(_copy_of, ["eager", "lazy", "prebuilt"])
