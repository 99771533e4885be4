"""What an operator gets from its line in the registry: its sample calls meet its oracle."""

from pathlib import Path

import pytest
from harness import draw, judge

from stylegan_ops.ops import registry


def test_the_registry_names_every_folder_of_kernels():
    csrc = Path(__file__).resolve().parents[2] / "csrc"
    assert sorted(path.parent.name for path in csrc.glob("*/kernels.cu")) == sorted(
        registry.OPERATORS
    )


@pytest.mark.parametrize("dtype", draw.DTYPES)
@pytest.mark.parametrize("op", registry.OPERATORS)
def test_each_sample_and_its_repeat(op, dtype, device):
    for sample in registry.samples(op):
        case = judge.case(op, dtype, **sample.tensors, **sample.options)
        judge.check(case, device)
        judge.check(case._replace(seed=1), device)
