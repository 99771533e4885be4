import pytest

from stylegan_ops.families.common import fusing


@pytest.fixture
def fused_calls(monkeypatch):
    """The operands of each call of the operator by a replacement."""
    calls, apply = [], fusing.apply
    monkeypatch.setattr(fusing, "apply", lambda *a: calls.append(a[0]) or apply(*a))
    return calls
