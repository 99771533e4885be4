"""Markers, fixtures and hypothesis's settings, for every test folder."""

import os
import sys
from pathlib import Path

import hypothesis
import pytest

sys.path.append(str(Path(__file__).resolve().parents[1] / "ci" / "standin"))

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")

# A fallback to plain PyTorch would pass most tests without running a kernel.
os.environ.setdefault("STYLEGAN_OPS_STRICT", "1")

# Idle OpenMP threads spin, and starve the other workers. Tests of threading ask for their own.
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs an NVIDIA GPU, and skips without one")
    config.addinivalue_line("markers", "slow: takes more than about ten seconds")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs an NVIDIA GPU")
        torch.backends.cudnn.allow_tf32 = False


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(scope="session")
def driver_path(tmp_path_factory):
    """The stand-in driver, for a `standin.StandIn` in an `isolated` test."""
    import torch
    from harness import installs

    if torch.cuda.is_available():
        pytest.skip("the real driver is in use")
    return installs.build_standin(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def package(tmp_path):
    """A copy of the installed package."""
    from harness import installs

    return installs.Copy(tmp_path / "site")
