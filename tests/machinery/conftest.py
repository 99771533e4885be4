import pytest
from harness.networks import NETWORKS


@pytest.fixture(params=NETWORKS)
def network(request, device):
    return NETWORKS[request.param]().to(device)
