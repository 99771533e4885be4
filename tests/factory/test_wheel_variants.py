"""Which GPUs share a run of the compiler's front end."""

import pytest

from stylegan_factory.cell import Target
from stylegan_factory.compile import variants

SMS = (50, 70, 75, 80, 86, 90, 100, 120)


def origins(source, targets):
    found = variants.origins(targets, {"kernels.cu": source.replace("@", "__CUDA_ARCH__").encode()})
    return {target.arch: origin.arch for target, origin in found.items() if origin != target}


@pytest.mark.parametrize(
    ("source", "compiled"),
    [
        ("// Nothing asks for @.\n", [50]),
        ("#if @ >= 800\n#elif @ > 700  // Turing\n#endif", [50, 75, 80]),
        ("#if defined(RTC) && \\\n    @ < 750 && (A || B)\n", [50, 75]),
        ("constexpr bool kBig =\n    @ == 800 || @ == 900 ||\n @ / 100 == 10;", [50, 80]),
        ("int n = @ != 860 ? 1 : 2;", [50, 86]),
        ("if (small && @ == 800 || @ == 900) f();", [50, 80, 90]),
        ("if (@ == 800 || @ == 900 && small) f();", [50, 80, 90]),
        ("constexpr int kSm = @ / 10;", SMS),
        ("#if @ >= kAmpere\n", SMS),
        ("#if @ >= 800 + 60\n", SMS),
        ("#if 100 + @ >= 900\n", SMS),
        ("#ifdef __CUDA_ARCH_FEAT_SM90_ALL\n", [50]),
        ("#ifdef __CUDA_ARCH_SPECIFIC__\n", SMS),
    ],
)
def test_a_gpu_is_compiled_for_if_it_may_see_another_source(source, compiled):
    assembled = origins(source, [Target("12.8", sm) for sm in SMS])
    assert [sm for sm in SMS if f"sm_{sm}" not in assembled] == list(compiled)


def test_ptx_goes_only_to_a_later_gpu_and_a_cuda_that_is_not_older():
    targets = [Target("12.8", 75), Target("11.8", 80), Target("11.8", 90), Target("12.8", 100)]
    assert origins("", targets) == {"sm_90": "sm_80", "sm_100": "sm_75"}


def test_shipped_ptx_and_the_oldest_cudas_are_compiled():
    assert origins("", [Target("11.3", 50), Target("11.3", 60)]) == {}
    targets = [Target("12.8", 80), Target("12.8", 120, kind="ptx"), Target("12.8", 120)]
    assert origins("", targets) == {}


def test_a_specific_target_is_compiled_if_the_source_asks_for_its_features():
    targets = [Target("12.8", 80), Target("12.8", 90, True)]
    assert origins("", targets) == {"sm_90a": "sm_80"}
    assert origins("#ifdef __CUDA_ARCH_FEAT_SM90_ALL\n", targets) == {}
    assert origins("", [Target("12.8", 90, True), Target("12.8", 100)]) == {}
