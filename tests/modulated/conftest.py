import pytest
from harness.calls import noise
from modulated_kit import KINDS, SHAPE, Layer, Network


@pytest.fixture(params=KINDS)
def layer(request, device):
    return Layer(request.param).to(device)


@pytest.fixture
def network(device):
    return Network().to(device)


@pytest.fixture
def x(device):
    return noise(*SHAPE, device=device)
