"""`ci/factory build`, with the real compilers on tiny kernels."""

import ctypes
import io
import math
import os
import re
import shlex
import shutil
import signal
import struct
import subprocess
import sys
import zipfile
import zlib
from collections import Counter

import pytest
from factory_kit import ONE_CELL, ONE_WHEEL, Checkout, build_record, mount_namespace, steps

from stylegan_factory import project
from stylegan_factory.compile import sources

pytestmark = pytest.mark.slow

LINUX = "manylinux2014_x86_64.manylinux_2_17_x86_64"


def test_each_cell_gives_its_wheel(built):
    assert set(built.wheels()) == {
        f"stylegan_ops-{project.version()}{ending}.whl"
        for ending in (
            f"-py3-none-{LINUX}",
            "-py3-none-manylinux2014_aarch64.manylinux_2_17_aarch64",
            "-py3-none-any",
            f"+pt20cu118-py3-none-{LINUX}",
            "+pt20cu118-py3-none-win_amd64",
        )
    }
    record = build_record(built.wheel("*+pt20cu118-*win_amd64"))
    assert record["index_url"] == "https://wheels.example.org/ops"
    assert (record["tag"], record["torch"], record["cuda"]) == ("pt20cu118", "2.0", "11.8")
    assert [image["file"] for image in record["images"] if image["operator"] == "scale"] == [
        "scale.sm_80.cubin",
        "scale.sm_86.cubin",
        "scale.compute_86.ptx",
    ]
    metadata = next(built.out.glob("wheels/*-any.whl.metadata")).read_text()
    assert "Project-URL: Homepage, https://wheels.example.org/ops/\n" in metadata
    pure = build_record(built.wheel("*-any"))
    assert (pure["library"], pure["images"]) == (None, [])


def test_a_shared_compile_runs_once(built):
    counts = Counter(steps(built.output))
    assert counts["compile scale for sm_80 with CUDA 11.8"] == 1  # Four cells hold it.
    assert max(counts.values()) == 1
    assert not [step for step in counts if "compute_86" in step]  # It comes with sm_86.


def test_a_later_gpu_that_sees_the_same_source_is_assembled_and_a_condition_ends_that(warm, built):
    assert "assemble scale for sm_100 with CUDA 12.8" in steps(built.output)
    with (warm.root / "csrc/shift/kernels.cu").open("a") as file:
        file.write('#if __CUDA_ARCH__ >= 900\nextern "C" __global__ void from_sm_90() {}\n#endif\n')
    done = steps(warm.build("--arch", "8.0 8.9 9.0"))
    assert sorted(step.split(" with ")[0] for step in done if "shift" in step) == [
        "assemble shift for sm_89",
        "compile shift for sm_80",
        "compile shift for sm_90",
    ]
    with zipfile.ZipFile(warm.wheel("*+sm80.sm89.sm90-*")) as wheel:
        cubins = {sm: wheel.read(f"{project.BUILT}/shift.sm_{sm}.cubin") for sm in (80, 89, 90)}
    assert [sm for sm, cubin in cubins.items() if b"from_sm_90" in cubin] == [90]

    assert "compile scale for sm_90 with CUDA 11.8" in steps(warm.build("--arch", "9.0"))
    assembled, compiled = warm.cache.glob("images/scale-11.8-sm_90-*/*.cubin")
    assert assembled.read_bytes() == compiled.read_bytes()


def test_a_list_of_one_s_own_lies_beside_the_matrix_s_wheel(warm, built):
    shutil.copytree(built.out, warm.out)
    assert "/pt20cu118.sm80/index.html" in warm.build(*ONE_CELL)
    assert built.wheels().items() < warm.wheels().items()

    (warm.root / "other.yaml").write_text("torch: {2.0: 11.8}\narch: 8.0")
    output = warm.build("--matrix", warm.root / "other.yaml")
    assert "replaced a wheel for other GPUs (sm_80, sm_86, compute_86)" in output


def test_each_member_unpacks_by_its_own_header(built):
    """As uv reads a wheel. zipfile, and so the audit, goes by the central directory."""
    for wheel, content in built.wheels().items():
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for member in archive.infolist():
                header = struct.unpack_from("<8xH4x3I2H", content, member.header_offset)
                method, crc, packed, size, name, extra = header
                start = member.header_offset + 30 + name + extra
                data = zlib.decompress(content[start : start + packed], wbits=-15)
                assert data == archive.read(member), wheel
                assert (method, crc, size) == (zipfile.ZIP_DEFLATED, zlib.crc32(data), len(data))


def test_the_printed_command_installs_a_library_that_runs(built, tmp_path):
    (command,) = re.findall(r"pip install .*pt20cu118.*", built.output)
    options = ["--no-deps", "--no-index", "--target", tmp_path]
    subprocess.run([sys.executable, "-m", *shlex.split(command), *options], check=True)
    assert (tmp_path / f"stylegan_ops-{project.version()}+pt20cu118.dist-info").is_dir()
    library = ctypes.CDLL(tmp_path / project.BUILT / "libstylegan_ops.so")
    library.sgo_scale.restype = ctypes.c_float
    assert library.sgo_scale(ctypes.c_float(0.5)) == pytest.approx(2 * math.tanh(0.5))
    assert hasattr(library, "sgo_scale_avx2")


def test_another_folder_umask_and_zone_and_an_empty_cache_give_the_same_bytes(built, tmp_path):
    other = Checkout(tmp_path / "a $pace and é")
    other.environment |= {"TZ": "Asia/Tokyo", "SOURCE_DATE_EPOCH": "1700000000"}
    leftovers = {f"python/{project.BUILT}/old.cubin": b"", "python/stylegan_ops/a.py~": b""}
    sources.write(leftovers, other.root)
    other.build("--all", umask=0o077)
    assert other.wheels() == built.wheels()


def test_an_edit_redoes_what_includes_it_and_no_edit_redoes_only_the_audit(warm):
    assert steps(warm.build(*ONE_CELL)) == ["build and audit pt20cu118.sm80-linux_x86_64"]
    assert steps(warm.build(*ONE_CELL)) == ["audit pt20cu118.sm80-linux_x86_64"]
    before = warm.wheels()
    (warm.root / "csrc/common/factor.h").write_text("constexpr float kFactor = 3.0f;\n")
    assert sorted(steps(warm.build(*ONE_CELL))) == [
        "build and audit pt20cu118.sm80-linux_x86_64",
        "compile scale for sm_80 with CUDA 11.8",
        "compile scale/cpu.cpp for linux_x86_64",
        "compile scale/cpu.cpp for linux_x86_64 with AVX2",
        "link libstylegan_ops.so for linux_x86_64",
    ]
    assert warm.wheels().keys() == before.keys() and warm.wheels() != before


def test_a_failed_cell_stops_no_other_and_the_summary_gives_its_log(warm):
    with (warm.root / "csrc/shift/kernels.cu").open("a") as file:
        file.write("#if __CUDA_ARCH__ == 860\n#error not for this GPU\n#endif\n")
    output = warm.build("--only", "pt20cu118-win_amd64 universal-linux_aarch64", status=4)
    assert "1 built and 1 failed" in output
    (log,) = re.findall(r"pt20cu118-win_amd64 +FAILED to compile shift for .*; log: (.*)", output)
    with open(log) as file:
        assert "not for this GPU" in file.read()
    assert [name.endswith("aarch64.whl") for name in warm.wheels()] == [True]


def test_a_wheel_that_fails_its_audit_never_reaches_the_index(warm):
    (warm.root / "csrc/stray.cpp").write_text(
        "namespace c10 { void warn(); }\n"
        'extern "C" __attribute__((visibility("default"))) void sgo_stray() { c10::warn(); }\n'
    )
    assert "imports _ZN3c104warnEv from torch" in warm.build(*ONE_CELL, status=4)
    assert warm.wheels() == {}


def test_a_wheel_names_the_state_of_its_code_and_of_nothing_else(warm, built):
    (state,) = {build_record(wheel)["source"] for wheel in built.out.glob("wheels/*.whl")}

    def after_editing(*names):
        for name in names:
            with (warm.root / name).open("a") as file:
                file.write("\n")
        warm.build("--only", "universal-any")
        return build_record(warm.wheel("*-any"))["source"]

    assert after_editing("README.md", "matrix.yaml", "ci/stylegan_factory/data/cuda.yaml") == state
    assert len({state, after_editing("csrc/shift/kernels.cu"), after_editing("setup.py")}) == 3


def test_a_cell_rebuilt_after_an_edit_is_pointed_out_and_cannot_be_released(warm, built, factory):
    shutil.copytree(built.out, warm.out)
    (warm.root / "python/stylegan_ops/new.py").touch()
    assert "4 more of this folder's wheels" in warm.build("--only", "universal-any")
    options = ("--out", warm.root / "site", "--previous", warm.root / "none", "--first-release")
    status, output = factory("index", warm.out, "--matrix", warm.root / "matrix.yaml", *options)
    assert status == 7 and "source" in output


def test_another_s_folder_is_refused_before_the_first_compile(checkout):
    sources.write({"index.html": b"<p>Mine</p>"}, checkout.out)
    assert "index.html" in checkout.build("--all", status=7)
    assert os.listdir(checkout.out) == ["index.html"] and not checkout.cache.exists()


@pytest.mark.parametrize(("how", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_stopped_run_resumes(checkout, built, how, status):
    cell = ("--only", "pt20cu118-linux_x86_64")
    with checkout.start(*cell, start_new_session=True) as process:
        first = next(step for line in process.stdout for step in steps(line) if " sm_" in step)
        os.killpg(process.pid, how)
        process.communicate()
    assert (process.returncode, checkout.wheels()) == (status, {})
    output = checkout.build(*cell)
    assert first not in steps(output)
    assert re.search(r"The cache holds 0 of them, and [1-9] of the 5 compiles", output)
    assert checkout.wheel(ONE_WHEEL).read_bytes() == built.wheel("*cu118*x86_64").read_bytes()


@pytest.mark.parametrize("full", ["cache", "out"])
def test_a_full_disk_is_named_and_the_next_run_resumes(checkout, built, full):
    """Two runs on a tiny file system, which grows between them."""
    disk = getattr(checkout, full)
    disk.mkdir()
    script = """
        disk=$1 out=$2; shift 2
        mount -t tmpfs -o size=8k none "$disk"
        "$@"; echo "first: $? $(ls "$out"/wheels/*.whl 2>/dev/null)."
        mount -o remount,size=200m "$disk"
        "$@" && cp "$out"/wheels/*.whl "$out/.."
    """
    wrapper = [*mount_namespace(), "sh", "-c", script, "sh", disk, checkout.out]
    output = checkout.build("--only", "pt20cu118-linux_x86_64", wrapper=wrapper)
    assert re.search(r"first: [14] \.", output)
    assert "No space left on device" in output and "Traceback" not in output
    (wheel,) = checkout.out.parent.glob("*.whl")
    assert wheel.read_bytes() == built.wheels()[wheel.name]


def test_two_runs_at_once_corrupt_nothing(checkout, built):
    runs = [checkout.start("--only", f"pt20cu118-linux* {more}") for more in ("*-any", "*-win*")]
    for run in runs:
        output = run.communicate()[0]
        assert run.returncode == 0, output
    assert len(checkout.wheels()) == 3 and checkout.wheels().items() <= built.wheels().items()
    manifest = (checkout.out / "manifest.json").read_text()
    assert all(name in manifest for name in checkout.wheels())


def test_a_wheel_holds_the_package_and_nothing_of_the_factory(built):
    with zipfile.ZipFile(built.wheel("*-any")) as wheel:
        assert [name for name in wheel.namelist() if ".dist-info/" not in name] == [
            "stylegan_ops/__init__.py",
            "stylegan_ops/native/__init__.py",
            "stylegan_ops/native/built/record.json",
        ]
