"""`ci/factory outdated`, against package indexes on loopback."""

import json
import re

import pytest
import yaml

from stylegan_factory import facts
from stylegan_factory.matrix.load import load
from stylegan_factory.verify.server import serving

MATRIX = "torch:\n  1.10: [11.3]\n  2.9: [12.8]\n  2.10: [12.8]\n"
PINS = [each.nvrtc for each in facts.cudas().values() if each.nvrtc and not each.nvrtc.build]
X86, ARM = "manylinux_2_28_x86_64", "manylinux2014_aarch64"


class Index:
    def __init__(self, folder, url):
        self.folder = folder
        self.url = url

    def add(self, name, version, platform=X86, sha256="a" * 64, link="", requires=""):
        file = f"{name.replace('-', '_')}-{version}-py3-none-{platform}.whl"
        (self.folder / name).mkdir(exist_ok=True)
        (self.folder / name / f"{file}.metadata").write_text(f"Requires-Dist: {requires}\n")
        with (self.folder / name / "index.html").open("a") as page:
            page.write(f'<a href="{file}#sha256={sha256}" {link}>{file}</a>\n')


@pytest.fixture
def index(tmp_path):
    """It starts with what the pins and MATRIX have."""
    (tmp_path / "m.yaml").write_text(MATRIX)
    with serving(tmp_path) as url:
        index = Index(tmp_path, url)
        for pin in PINS:
            index.add(pin.name, pin.version)
        for version in ("1.10.2+cu113", "2.9.1+cu128", "2.10.0+cu128"):
            index.add("torch", version)
        yield index


@pytest.fixture
def edits(factory, index):
    """The YAML of each finding, by its id."""

    def edits(*more):
        options = ("--matrix", index.folder / "m.yaml", "--index-url", index.url, *more)
        status, output = factory("outdated", "--json", *options)
        assert status == 0, output
        found = json.loads(output)["findings"]
        text = factory("outdated", *options)[1]
        assert all(each["title"] in text and each["body"] in text for each in found)
        return {each["id"]: re.search("```yaml\n(.*)```", each["body"], re.S)[1] for each in found}

    return edits


def test_what_needs_no_wheel_is_no_finding(index, edits):
    for version in (
        "1.9.1+cu111",
        "1.10.2+cu102",
        "2.11.0rc1+cu130",
        "2.10.0+rocm7.0",
        "2.9.1+cpu",
    ):
        index.add("torch", version)
    index.add("torch", "2.10.1+cu130", link="data-yanked")
    index.add("nvidia-cuda-nvrtc", "0.0.1")
    index.add("nvidia-cuda-nvrtc-cu12", "12.5.82")  # No torch uses it.
    index.add("nvidia-cuda-nvrtc-cu12", "12.8.99", "win_amd64")
    assert edits("--torch-index", index.url) == {}


def test_the_printed_lines_give_each_torch_build_its_cell(index, edits):
    for version in ("2.10.0+cu130", "2.10.0+cu126", "2.11.0+cu130"):
        index.add("torch", version)
    found = edits("--torch-index", index.url)
    assert found == {
        "torch-2.10-12.6-13.0": "  2.10: [12.6, 12.8, 13.0]\n",
        "torch-2.11-13.0": "  2.11: [13.0]\n",
    }
    path = index.folder / "m.yaml"
    path.write_text(MATRIX.replace("  2.10: [12.8]\n", "".join(found.values())))
    assert len(load(path).cells) == 6 and edits("--torch-index", index.url) == {}


def test_without_torch_s_own_index_a_wheel_s_requirements_tell_its_cuda(index, edits):
    index.add("torch", "2.9.2", requires="nvidia-cuda-nvrtc-cu12==12.9.86; sys_platform == 'linux'")
    index.add("torch", "2.11.0", requires="cuda-toolkit[cublas,nvrtc]==13.0.2")
    index.add("torch", "2.12.0")
    next(index.folder.glob("torch/torch-2.12.0-*.metadata")).unlink()
    assert list(edits()) == ["torch-2.9-12.9", "torch-2.11-13.0", "torch-2.12"]


def test_a_later_patch_a_new_cuda_and_one_that_torch_uses_each_give_their_pin(index, edits):
    index.add("torch", "2.9.1+cu125")
    index.add("nvidia-cuda-nvrtc-cu12", "12.5.82")
    for patch in (101, 99):
        index.add("nvidia-cuda-nvrtc-cu12", f"12.8.{patch}")
    index.add("nvidia-cuda-nvrtc", "20.0.5", X86, "b" * 64)
    index.add("nvidia-cuda-nvrtc", "20.0.5", ARM, "c" * 64)
    found = edits("--torch-index", index.url)
    assert list(found) == ["torch-2.9-12.5", "nvrtc-12.5.82", "nvrtc-12.8.101", "nvrtc-20.0.5"]
    assert yaml.load(found["nvrtc-20.0.5"], facts.LOADER) == {
        "20.0": {
            "sm": " ".join(list(facts.cudas().values())[-1].sms),
            "nvrtc": {
                "pypi": "nvidia-cuda-nvrtc",
                "version": "20.0.5",
                "sha256": {"x86_64": "b" * 64, "aarch64": "c" * 64},
            },
        }
    }


@pytest.mark.parametrize(
    ("page", "cause"),
    [
        (None, "cannot be read"),
        ("<p>Sign in</p>", "no wheel of torch"),
        ('<a href="x">torch-2.9.0-py3-none-any.whl</a>', "no torch with a version such as"),
    ],
)
def test_an_index_that_says_nothing_is_not_taken_for_up_to_date(factory, index, page, cause):
    if page:
        (index.folder / "other/torch").mkdir(parents=True)
        (index.folder / "other/torch/index.html").write_text(page)
    options = ("--index-url", index.url, "--torch-index", f"{index.url}/other")
    status, output = factory("outdated", *options)
    assert status == 3 and cause in output
