"""Which image a GPU gets, by NVIDIA's rules of compatibility."""

import pytest

from stylegan_ops.native import build_info, images
from stylegan_ops.native.errors import KernelsUnavailableError


def image(kind, sm, cuda, specific=False):
    return {"kind": kind, "sm": sm, "cuda": cuda, "specific": specific}


HELD = [
    image("cubin", 60, "11.8"),
    image("cubin", 80, "11.8"),
    image("cubin", 86, "11.8"),
    image("ptx", 86, "11.8"),
    image("cubin", 100, "12.8"),
    image("cubin", 100, "12.8", specific=True),
    image("ptx", 120, "12.8"),
]


@pytest.mark.parametrize(
    "sm, driver, labels",
    [
        (61, (11, 0), ["sm_60"]),
        (80, (13, 0), ["sm_80"]),
        (86, (11, 2), ["sm_86", "sm_80"]),
        (89, (11, 8), ["sm_86", "sm_80", "compute_86"]),
        (90, (12, 0), ["compute_86"]),
        (100, (12, 8), ["sm_100a", "sm_100", "compute_86"]),
        (103, (12, 9), ["sm_100", "compute_86"]),
        (130, (14, 0), ["compute_120", "compute_86"]),
    ],
)
def test_the_order_of_candidates(sm, driver, labels):
    assert list(map(images.label, images.candidates(HELD, images.Gpu("A", sm, driver)))) == labels


@pytest.mark.parametrize(
    "sm, labels",
    [
        (87, ["sm_87", "sm_80"]),
        (89, ["sm_80", "sm_87"]),
        (101, ["sm_101", "sm_100"]),
        (103, ["sm_100", "sm_101"]),
    ],
)
def test_a_jetsons_cubin_comes_first_on_that_jetson_alone(sm, labels):
    held = [image("cubin", each, "12.8") for each in (80, 87, 100, 101)]
    found = images.candidates(held, images.Gpu("A", sm, (13, 0)))
    assert list(map(images.label, found)) == labels


UNIVERSAL = "pip install --force-reinstall --no-deps stylegan-ops -f https://example.org/w/"


@pytest.mark.parametrize(
    "tag, sm, driver, cause, remedy",
    [
        ("pt112cu116", 75, (12, 0), "no code for A (sm_75)", UNIVERSAL),
        ("pt112cu116", 90, (11, 4), "CUDA 11.4, but the compute_86 code", UNIVERSAL),
        (
            "universal",
            90,
            (11, 4),
            "needs CUDA 11.8",
            "update the NVIDIA driver to one for CUDA 11.8",
        ),
        ("pt112cu116", 60, (10, 2), "needs CUDA 11.0", "update the NVIDIA driver"),
        ("pt112cu116", 37, (11, 4), "no code for A (sm_37)", "build a wheel for sm_37"),
    ],
)
def test_a_refusal_has_its_cause_and_a_remedy_that_can_help(
    tag, sm, driver, cause, remedy, monkeypatch
):
    monkeypatch.setattr(
        build_info, "read", lambda: {"tag": tag, "index_url": "https://example.org/w"}
    )
    with pytest.raises(KernelsUnavailableError) as raised:
        images.candidates(HELD, images.Gpu("A", sm, driver))
    assert cause in raised.value.cause
    assert raised.value.remedy.startswith(remedy)
