"""`ci/factory plan`, and what the shipped matrix holds."""

import json
from collections import Counter

import pytest

from stylegan_factory import facts, project
from stylegan_factory.cell import version_key
from stylegan_factory.compile import sources
from stylegan_factory.compile.device import Compiled
from stylegan_factory.compile.payload import Compiles, Payload
from stylegan_factory.matrix.load import load

SHIPPED = load()
TAGGED = [cell for cell in SHIPPED.cells if cell.torch]


@pytest.fixture
def plan(factory):
    def plan(*arguments):
        status, output = factory("plan", "--json", *arguments)
        assert status == 0, output
        return json.loads(output)

    return plan


def identifiers(plan):
    return [cell["identifier"] for cell in plan["cells"]]


def test_the_default_is_universal_pure_and_pt112cu116(plan):
    assert identifiers(plan()) == [
        "universal-linux_x86_64",
        "universal-any",
        "pt112cu116-linux_x86_64",
    ]


def test_the_default_runs_the_front_end_once_for_each_class_of_gpus():
    """Each run costs every user up to a minute. compile/variants.py says what keeps GPUs alike."""
    compiles = Compiles(sources.read(project.ROOT / "csrc"))
    steps = {step.cached: step for c in SHIPPED.default for step in Payload(compiles, c).images}
    runs = Counter(step.operator for step in steps.values() if isinstance(step, Compiled))
    assert runs == {"bias_act": 6, "filtered_lrelu": 6, "modulated_conv2d": 6, "upfirdn2d": 6}


def test_newest_names_the_latest_torch_and_cuda(plan):
    newest = max(TAGGED, key=lambda cell: (version_key(cell.torch), version_key(cell.cuda)))
    assert identifiers(plan("--only", "newest")) == [newest.identifier]


def test_the_matrix_skips_no_torch_minor():
    minors = {version_key(cell.torch) for cell in TAGGED}
    last = max(minors)[1]
    assert minors == {(1, n) for n in range(7, 14)} | {(2, n) for n in range(last + 1)}


def test_every_tag_has_linux_and_windows_and_from_cuda_12_6_aarch64():
    for cell in (cell for cell in TAGGED if cell.arch_list == "default"):
        expected = {"linux_x86_64", "win_amd64"}
        expected |= {"linux_aarch64"} if version_key(cell.cuda) >= (12, 6) else set()
        assert {other.platform for other in TAGGED if other.tag == cell.tag} == expected


def test_a_default_list_and_a_universal_wheel_cover_every_desktop_gpu_of_their_cudas():
    embedded = {35, 37, 53, 62, 72, 87, 88, 101, 110}  # Kepler too, which no torch here needs.
    for cell in SHIPPED.cells:
        if cell.platform in ("linux_x86_64", "win_amd64") and cell.arch_list == "default":
            known = {sm for target in cell.targets for sm in facts.cudas()[target.cuda].sms}
            cubins = [target.sm for target in cell.targets if target.kind == "cubin"]
            for gpu in {int(sm.rstrip("a")) for sm in known} - embedded:
                assert any(sm // 10 == gpu // 10 and sm <= gpu for sm in cubins), (cell, gpu)
            (ptx,) = (target.sm for target in cell.targets if target.kind == "ptx")
            assert ptx == max(cubins) if cell.torch else ptx >= 86


def test_cells_share_their_compiles(plan):
    found = plan("--only", "pt112cu116*-linux_x86_64, pt113cu116-win_*")
    slim, *_ = (cell for cell in found["cells"] if cell["tag"] == "pt112cu116.slim")
    assert slim["version"] == f"{project.version()}+pt112cu116.slim"
    assert slim["arch_list"] == "8.0;8.6+PTX"
    assert {each["arch"]: len(each["cells"]) for each in found["compiles"]} == {
        **dict.fromkeys(["sm_50", "sm_60", "sm_70", "sm_75"], 2),
        **dict.fromkeys(["sm_80", "sm_86", "compute_86"], 3),
    }
    assert found["libraries"] == ["linux_x86_64", "win_amd64"]


def test_the_text_lists_every_cell_and_compile(factory, plan):
    everything, (_, text) = plan("--all"), factory("plan", "--all")
    assert {"universal-any", "pt17cu111-win_amd64"} <= set(identifiers(everything))
    assert all(f"  {name} " in text for name in identifiers(everything))
    assert f"Device compiles: {len(everything['compiles'])}," in text


@pytest.mark.parametrize(
    ("arguments", "identifier", "arch_list"),
    [
        ("--torch 1.12.1 --cuda cu116 --arch sm_86", "pt112cu116.sm86-linux_x86_64", "8.6"),
        (
            "--torch 1.12+cu116 --arch Ampere",
            "pt112cu116.sm80.sm86.ptx86-linux_x86_64",
            "8.0;8.6+PTX",
        ),
        (
            "--torch 1.12+cu116 --arch 5.0,6.0,7.0,7.5,Ampere",
            *("pt112cu116-linux_x86_64", "5.0;6.0;7.0;7.5;8.0;8.6+PTX"),
        ),
        ("--arch 8.9 --platform win_amd64", "sm89-win_amd64", "8.9"),
        ("--arch 9.0,compute_120", "sm90.ptx120-linux_x86_64", "9.0a;compute_120"),
        ("--arch 9.0,9.0a,10.0a", "sm90.sm100a-linux_x86_64", "9.0a;10.0a"),
        ("--torch 2.1 --cuda 11.8 --arch 9.0+PTX", "pt21cu118.sm90.ptx90-linux_x86_64", "9.0+PTX"),
        (
            "--torch 2.1 --cuda 12.1 --arch 9.0+PTX",
            "pt21cu121.sm90.ptx90-linux_x86_64",
            "compute_90;9.0a",
        ),
        ("--torch 1.10 --cuda 11.3 --arch slim", "pt110cu113.slim-linux_x86_64", "8.0;8.6+PTX"),
        (
            "--torch 2.10.0+cu130 --platform linux_aarch64",
            *("pt210cu130-linux_aarch64", "7.5;8.0;8.7;9.0a;10.0;11.0;12.0+PTX"),
        ),
    ],
)
def test_options_describe_one_cell(plan, arguments, identifier, arch_list):
    (cell,) = plan(*arguments.split())["cells"]
    assert (cell["identifier"], cell["arch_list"]) == (identifier, arch_list)


def test_a_tag_never_gets_other_gpus_than_the_matrix_gives_it(plan, factory, tmp_path):
    path = tmp_path / "m.yaml"
    path.write_text(
        "torch: {2.0: 11.8}\narch: 8.0\n"
        "include: [{torch: 2.0+cu118, arch: sm86}]\narch-lists: {sm86: 8.6+PTX}"
    )
    cell = ("--matrix", path, "--torch", "2.0+cu118")
    assert identifiers(plan(*cell, "--arch", "8.0")) == ["pt20cu118-linux_x86_64"]
    assert identifiers(plan(*cell))[0].startswith("pt20cu118.sm50.sm60.")
    status, output = factory("plan", *cell, "--arch", "8.6")
    assert status == 2 and "gives the tag pt20cu118.sm86 to a wheel for other GPUs" in output


@pytest.mark.parametrize(
    ("script", "status", "said"),
    [
        ("echo 8.9; echo 6.1; echo 8.9", 0, "sm61.sm89-linux_x86_64  6.1;8.9"),
        ("echo 12.1", 0, "CUDA 12.9: sm_121"),
        ("echo 'Field \"compute_cap\" is not a valid field'; exit 2", 2, "not a valid field"),
        (None, 2, "such as 8.6 for an RTX 3090"),
    ],
)
def test_native_means_this_machine_s_gpus(factory, monkeypatch, tmp_path, script, status, said):
    if script:
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    found, output = factory("plan", "--arch", "native")
    assert found == status and said in output


@pytest.mark.parametrize("command", ["plan", "build"])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--cuda 11.0 --arch 8.6", "--arch: sm_86 needs CUDA 11.1"),
        ("--torch 1.7 --cuda 11.0 --arch 8.6", "--arch: sm_86 needs CUDA 11.1"),
        ("--cuda 11.6", "needs a torch version"),
        ("--torch 1.12,1.13 --cuda 11.6", "several cells"),
        ("--torch 1.12 --cuda 11.6 --all", "--all and --only do not apply"),
        ("--only pt112cu116", "Did you mean `pt112cu116-"),
        ("--only=", "matches nothing"),
        ("--matrix absent.yaml", "absent.yaml: No such file"),
    ],
)
def test_bad_options_are_refused_before_anything_is_fetched_or_written(
    factory, monkeypatch, tmp_path, command, arguments, message
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(project.CACHE_VARIABLE, str(tmp_path / "cache"))
    status, output = factory(command, *arguments.split())
    assert (status, list(tmp_path.iterdir())) == (2, [])
    assert message in output


def test_another_file_without_a_default_means_all_of_it(plan, tmp_path):
    (tmp_path / "m.yaml").write_text("torch: {3.0: 13.2}\nuniversal: {any: {}}")
    found = plan("--matrix", tmp_path / "m.yaml")
    assert identifiers(found) == ["universal-any", "pt30cu132-linux_x86_64"]


def test_a_universal_wheel_takes_old_gpus_from_a_cuda_that_old_drivers_load():
    for cell in (cell for cell in SHIPPED.cells if not cell.torch and cell.targets):
        assert {target.cuda for target in cell.targets if target.sm < 90} <= {"11.6", "11.8"}
        assert "ptx" in {target.kind for target in cell.targets}


@pytest.mark.parametrize(
    ("typed", "version"),
    [("0.3.0-rc1", "0.3.0rc1"), ("v0.3.0\r\n", "0.3.0"), ("\ufeff0.03.0", "0.3.0")],
)
def test_version_is_spelled_as_wheels_spell_it(plan, monkeypatch, tmp_path, typed, version):
    (tmp_path / "VERSION").write_bytes(typed.encode())
    monkeypatch.setattr(project, "ROOT", tmp_path)
    (cell,) = plan("--only", "universal-any")["cells"]
    assert cell["wheel"] == f"stylegan_ops-{version}-py3-none-any.whl"


@pytest.mark.parametrize(
    "typed", ["", "three", "0.3.0+mine", "1!0.3", "0.3\n0.4", pytest.param("9" * 5000, id="long")]
)
def test_a_bad_version_is_refused_before_anything_is_written(factory, monkeypatch, tmp_path, typed):
    (tmp_path / "VERSION").write_text(typed)
    monkeypatch.setattr(project, "ROOT", tmp_path)
    status, output = factory("build", "--out", tmp_path / "dist")
    assert (status, (tmp_path / "dist").exists()) == (2, False)
    assert output.startswith("error: VERSION: ") and len(output) < 300
